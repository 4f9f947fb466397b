/* Beam search over a batch, on the host. It knows nothing of the model: it lists the hypotheses to extend,
 * and is told each one's likeliest next tokens. A beam of one is greedy search.
 *
 * A row's beam narrows by one with each hypothesis that ends. The row's result is the ended hypothesis with
 * the highest log-probability over (its steps to the power `length_penalty`). Only some rows are open at a
 * time, and one that is done gives its place to the next. */
#ifndef ET_MODEL_SEARCH_H
#define ET_MODEL_SEARCH_H

#include "model/output.h"

/* The last token of a hypothesis. Each has a slot of its own, until its row is done. */
typedef struct {
    int32_t token, position;
    int32_t parent; /* the slot of the token before, or -1 - row for the start */
    int32_t row;
    float log_probability; /* of all the tokens */
} et_hypothesis;

typedef struct {
    const et_output *output;
    float *predictions; /* [rows] of et_token_row */
    int32_t rows, next_row;
    struct et_beam *beams;
    int beam_count;
    et_hypothesis *slots;
    int32_t slot_count;
    int32_t *live; /* the slots of the hypotheses to extend; the search is over when there are none */
    int live_count, most_live;
    int32_t *ranked; /* [beam_width], for one beam at a time */
    float *ranked_scores;
} et_search;

et_status et_search_start(et_search *search, const et_output *output, size_t rows, float *predictions,
                          et_pool *pool, et_error *err);

/* Takes [live_count, beam_width] tokens and their log-probabilities, as et_op_best_tokens gives them. */
void et_search_advance(et_search *search, const int32_t *tokens, const float *log_probabilities);

#endif
