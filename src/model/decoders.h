/* Decoders: from the combiner's result to an output's scores and predictions. */
#ifndef ET_MODEL_DECODERS_H
#define ET_MODEL_DECODERS_H

#include "model/masks.h"
#include "model/token_outputs.h"

/* Each type's `decoder` section. */
extern const et_schema et_number_decoder_schema, et_binary_decoder_schema, et_category_decoder_schema,
    et_vector_decoder_schema, et_set_decoder_schema, et_timeseries_decoder_schema;

/* What reaches a decoder's own layers. Only a sequence or text output has states, or may have no vector. */
typedef struct {
    et_value vector;
    et_sequence states;
} et_digested;

/* Joins the combiner's `hidden`, which may be none, to whatever else the output reads, and applies the
 * decoder's dense layers. `last_hidden` has an entry for each output: this reads those of its dependencies,
 * and sets its own. The decoder becomes the present layer. */
et_digested et_build_decoder_inputs(et_builder *builder, const et_output *output, et_value hidden,
                                    et_value *last_hidden);
et_decoded et_build_decoder(et_builder *builder, const et_output *output, et_digested inputs);
/* For a sequence or text output, these are its marks. */
et_value et_build_predictions(et_builder *builder, const et_output *output, et_decoded decoded);

#endif
