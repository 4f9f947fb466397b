/* The encoder and the combiners that are stacks of transformer blocks: over a sequence's steps, or over a
 * token for each input feature. */
#ifndef ET_MODEL_TRANSFORMERS_H
#define ET_MODEL_TRANSFORMERS_H

#include "model/sequences.h"

extern const et_schema et_transformer_schema;
et_sequence_layers et_build_transformer;

/* These read `builder->encoded`, and give [rows, width]. */
extern const et_schema et_transformer_combiner_schema, et_ft_transformer_schema;
et_value et_build_transformer_combiner(et_builder *builder, const json_t *config);
et_value et_build_ft_transformer(et_builder *builder, const json_t *config);

#endif
