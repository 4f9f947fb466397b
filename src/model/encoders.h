/* Input features: their config, and the encoders that turn them into one tensor. inputs.c says which
 * encoder each feature gets, and encoders.c what each encoder does. */
#ifndef ET_MODEL_ENCODERS_H
#define ET_MODEL_ENCODERS_H

#include "model/builder.h"

/* An item of `input_features`, with a variant for each type. */
extern const et_schema et_input_schema;
/* Each type's `encoder` section. */
extern const et_schema et_number_encoder_schema, et_binary_encoder_schema, et_category_encoder_schema,
    et_vector_encoder_schema, et_date_encoder_schema, et_set_encoder_schema, et_bag_encoder_schema,
    et_timeseries_encoder_schema, et_sequence_encoder_schema, et_text_encoder_schema;
/* The keys that inputs and outputs share. */
extern const et_schema et_feature_schema;

/* The bins that a resolved input feature's encoder needs, or 0. */
int et_encoder_bins(const json_t *feature);

/* Whether the encoder of this config takes many features at once. */
bool et_encoder_groups(const json_t *config, const et_feature *feature);
/* Fills the group's `builder->encoded`, and gives its vector or none. */
et_value et_build_encoder(et_builder *builder, const json_t *config, et_group group);

/* [rows, width]: every input's vector, or none if no input has one. Features whose encoders agree are encoded
 * together, and such groups are joined in the order of their first features. */
et_value et_build_inputs(et_builder *builder);

#endif
