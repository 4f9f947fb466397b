/* Output features: their config and decoders. */
#ifndef ET_MODEL_DECODERS_H
#define ET_MODEL_DECODERS_H

#include "model/masks.h"
#include "model/token_outputs.h"

/* An item of `output_features`, with a variant for each type. */
extern const et_schema et_output_schema;
/* Each type's `decoder` section. */
extern const et_schema et_number_decoder_schema, et_binary_decoder_schema, et_category_decoder_schema,
    et_vector_decoder_schema, et_set_decoder_schema, et_timeseries_decoder_schema;

static inline bool et_has_classes(const et_feature *feature) {
    return feature->type == ET_BINARY || feature->type == ET_CATEGORY;
}

/* Reads a resolved output feature. */
et_status et_output_describe(et_output *out, const json_t *config, const et_features *features, int index,
                             et_pool *pool, et_error *err);
/* Lists the outputs so that each follows its `dependencies`. */
et_status et_order_outputs(const et_model *model, int *order, et_error *err);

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

/* One row of a number, vector or series output's predictions, in the data's units and clipped as configured.
 */
void et_output_values(const et_output *output, const float *predictions, double *values);
/* The class that one row of a binary or category output's probabilities predicts. */
int et_output_class(const et_output *output, const float *probabilities);

#endif
