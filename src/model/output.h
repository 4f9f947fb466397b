/* An output feature as the model sees it. */
#ifndef ET_MODEL_OUTPUT_H
#define ET_MODEL_OUTPUT_H

#include "graph/ops.h"
#include "model/packing.h"

typedef struct {
    const et_feature *feature;
    const json_t *config;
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

#endif
