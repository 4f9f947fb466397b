/* The decoders of sequence and text outputs: generators, which write a row token by token, and a tagger,
 * which gives a token to each step of an input. */
#ifndef ET_MODEL_TOKEN_DECODERS_H
#define ET_MODEL_TOKEN_DECODERS_H

#include "model/decoding.h"

extern const et_schema et_sequence_decoder_schema, et_text_decoder_schema;

/* What a generator reads of the inputs. It is computed once for each row. */
typedef struct {
    et_value *values;
    int count;
    const et_packing *packing; /* of those among them that have steps, the memory; or NULL */
} et_context;

/* Both functions build under the present layer. */
typedef struct {
    /* From the inputs' vector or none, and an input's states or none. */
    et_context (*prepare)(et_builder *builder, const et_output *output, et_value vector, et_sequence states);
    /* The scores of the token that follows each at the cursor. */
    et_value (*advance)(et_builder *builder, const et_output *output, const et_context *context,
                        et_token_cursor at);
    bool starts_from_vector;
} et_generator;

/* It has no values if memory ran out. */
et_context et_new_context(et_builder *builder, int count, const et_packing *packing);
/* All that the inputs say, as steps: the states with LAYER.vector of the vector added, or either alone. */
et_sequence et_merge_inputs(et_builder *builder, et_value vector, et_sequence states, et_initializer map);

/* NULL for a tagger. */
const et_generator *et_generator_of(const et_output *output);

/* The scores of each step's tag. */
et_value et_build_tagger(et_builder *builder, const et_output *output, et_value vector, et_sequence states);

#endif
