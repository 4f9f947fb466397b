/* A sequence or text output in each mode of a model's graph. */
#ifndef ET_MODEL_TOKEN_OUTPUTS_H
#define ET_MODEL_TOKEN_OUTPUTS_H

#include "model/token_decoders.h"

/* Sets the search's settings and the width, in an output that has its feature and config. */
void et_token_output_describe(et_output *output, const et_features *features);

/* The scores where each step reads the true tokens before it. Either of `vector` and `states` may be none. */
et_decoded et_build_forced(et_builder *builder, const et_output *output, et_value vector, et_sequence states);
/* Gives the shard's weighted loss, and seeds the backward pass. */
et_value et_build_token_loss(et_builder *builder, const et_output *output, et_decoded forced);
/* [rows, ET_MARKS] */
et_value et_build_marks(et_builder *builder, const et_output *output, et_decoded forced);

/* What generation starts from: a generator's context, or each step's tag and its log-probability. */
et_context et_build_handover(et_builder *builder, const et_output *output, et_value vector,
                             et_sequence states);

/* Refuses a row where a tagger's targets and its input's steps differ in number. */
et_status et_check_tags(const et_model *model, const et_source *source, et_rows rows, et_error *err);

#endif
