/* Everything besides tensors that decides how a run goes on. Row order and random draws follow from it. */
#ifndef ET_TRAIN_STATE_H
#define ET_TRAIN_STATE_H

#include "train/plateau.h"

typedef struct {
    int64_t epoch, row; /* whole epochs done, and rows done of the next */
    int64_t step, rows_seen;
    int64_t batch_size, next_batch_size; /* of this epoch and the next, before accumulation */
    double epoch_loss;                   /* the sum over this epoch's rows */
    double recent_loss;                  /* the same since the last evaluation, over `recent_rows` */
    int64_t recent_rows;

    int64_t evaluated_step; /* 0 before the first evaluation, like `best_step` */
    int64_t best_step, best_epoch, stale_evaluations;
    double score, best_score; /* NaN while there is none */
    et_plateau rate_cuts, batch_growth;
} et_train_state;

et_train_state et_first_state(int64_t batch_size);

/* The caller owns the result, which is NULL when memory runs out. */
json_t *et_state_to_json(const et_train_state *state);
/* `rows` is the length of an epoch. */
et_status et_state_from_json(et_train_state *state, const json_t *json, size_t rows, et_error *err);

#endif
