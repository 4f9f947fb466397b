/* Input features: their config, and which encoder each gets. */
#ifndef ET_MODEL_INPUTS_H
#define ET_MODEL_INPUTS_H

#include "model/builder.h"

/* An item of `input_features`, with a variant for each type. */
extern const et_schema et_input_schema;
/* The keys that inputs and outputs share. */
extern const et_schema et_feature_schema;

/* The bins that a resolved input feature's encoder needs, or 0. */
int et_encoder_bins(const json_t *feature);

/* Fills `builder->encoded`, and gives [rows, width]: every input's vector, or none if no input has one.
 * Features whose encoders agree are encoded together, and such groups are joined in the order of their first
 * features. */
et_value et_build_inputs(et_builder *builder);

#endif
