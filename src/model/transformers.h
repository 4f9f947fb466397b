/* The encoder and the combiners that are stacks of transformer blocks: over a sequence's steps, or over a
 * token for each input feature. */
#ifndef ET_MODEL_TRANSFORMERS_H
#define ET_MODEL_TRANSFORMERS_H

#include "model/combiners.h"
#include "model/sequences.h"

extern const et_schema et_transformer_schema;
et_sequence_layers et_build_transformer;

/* These take each feature's vector from `builder->encoded`. */
extern const et_combiner et_transformer_combiner, et_ft_transformer;

#endif
