/* Encoders, which turn an input feature into a vector or into states. */
#ifndef ET_MODEL_ENCODERS_H
#define ET_MODEL_ENCODERS_H

#include "model/builder.h"

/* A variant of an `encoder` section. */
typedef struct {
    et_schema schema;
    /* Gives [rows, width], or none if it leaves only states in `builder->encoded`. */
    et_value (*encode)(et_builder *builder, const json_t *config, et_group group);
    /* For one that takes many features at once: a feature's columns of the result. Otherwise NULL, and a
     * group has one feature. */
    int64_t (*width_in_group)(const json_t *config, const et_feature *feature);
} et_encoder;

/* Each type's `encoder` section. Every variant is the `schema` of an et_encoder. */

/* table_encoders.c */
extern const et_schema et_number_encoder_schema, et_binary_encoder_schema, et_category_encoder_schema,
    et_vector_encoder_schema, et_date_encoder_schema, et_set_encoder_schema, et_bag_encoder_schema;
extern const et_encoder et_passthrough_encoder, et_dense_encoder; /* which take series too */
/* sequence_encoders.c */
extern const et_schema et_timeseries_encoder_schema, et_sequence_encoder_schema, et_text_encoder_schema;
/* image_encoders.c */
extern const et_schema et_image_encoder_schema;

#endif
