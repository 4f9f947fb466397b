/* Output features: their config, and what their predictions mean. */
#ifndef ET_MODEL_OUTPUT_H
#define ET_MODEL_OUTPUT_H

#include "config/config.h"
#include "graph/ops/loss.h"
#include "model/packing.h"

typedef struct {
    const et_feature *feature;
    const json_t *config;
    int *dependencies; /* other outputs, by index */
    int dependency_count;
    et_loss_attrs loss;
    double loss_weight;
    const float *class_weights; /* [classes], or NULL */
    int64_t width; /* of a prediction: the probability of each class, the values, or an et_token_row */

    /* Sequences and texts: */
    int most_tokens; /* in a prediction */
    int beam_width;
    double length_penalty;
    const et_feature *tagged; /* the input whose steps a tagger labels; NULL for a generator */
} et_output;

/* What a decoder gives: logits, or normalised values. */
typedef struct {
    et_value scores;
    /* A sequence's or a text's are for each step of the true tokens: */
    et_value targets;
    const et_packing *packing;
} et_decoded;

/* One row of a sequence or text output's predictions. */
typedef struct {
    /* From et_executor_score, where each step reads the true tokens before it: */
    float loss;           /* the cross-entropy without smoothing, summed over the targets */
    float right, targets; /* counts of tokens, the end included; an unknown token is never right */
    /* From et_executor_predict: */
    float log_probability; /* of all of `ids` */
    int32_t length;
    int32_t ids[]; /* without the start and the end */
} et_token_row;

static inline et_token_row *et_token_row_at(const et_output *output, float *predictions, size_t row) {
    return (et_token_row *)(predictions + row * (size_t)output->width);
}

/* An item of `output_features`, with a variant for each type. */
extern const et_schema et_output_schema;

/* Reads a resolved output feature. */
et_status et_output_describe(et_output *out, const json_t *config, const et_features *features, int index,
                             et_pool *pool, et_error *err);
/* Lists the outputs so that each follows its `dependencies`. */
et_status et_order_outputs(const et_output *outputs, int output_count, int *order, et_error *err);

/* One row of a number, vector or series output's predictions, in the data's units and clipped as configured.
 */
void et_output_values(const et_output *output, const float *predictions, double *values);
/* The class that one row of a binary or category output's probabilities predicts. */
int et_output_class(const et_output *output, const float *probabilities);

/* The first of the likeliest classes. */
static inline size_t et_likeliest(const float *probabilities, size_t classes) {
    size_t best = 0;
    for (size_t i = 1; i < classes; i++) best = probabilities[i] > probabilities[best] ? i : best;
    return best;
}

#endif
