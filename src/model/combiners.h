/* Combiners: the body of a model, between its encoders and its decoders. */
#ifndef ET_MODEL_COMBINERS_H
#define ET_MODEL_COMBINERS_H

#include "model/builder.h"

/* A variant of the `combiner` section. */
typedef struct {
    et_schema schema;
    et_value (*combine)(et_builder *builder, const json_t *config, et_value inputs);
} et_combiner;

extern const et_schema et_combiner_schema;

/* From [rows, width] to [rows, hidden], or for an ensemble [rows, members, hidden]. None if no encoder gave a
 * vector. */
et_value et_build_combiner(et_builder *builder, et_value inputs);

#endif
