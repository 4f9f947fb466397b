/* The training loop: epochs, evaluations, early stopping and the best model. */
#ifndef ET_TRAIN_LOOP_H
#define ET_TRAIN_LOOP_H

#include "data/split.h"
#include "train/callbacks.h"
#include "train/evaluator.h"

typedef struct {
    const et_config *config; /* resolved, with no `auto` left in `trainer` */
    et_dataset splits[ET_SPLIT_COUNT];
    et_executor *executor;
    const et_callbacks *callbacks;
    const et_notices *notices;
    et_ledger *ledger;
    const atomic_bool *cancelled;
} et_training;

typedef enum {
    ET_COMPLETED,
    ET_STOPPED_EARLY,
    ET_INTERRUPTED,
    ET_DIVERGED
} et_ending;

typedef struct {
    et_ending ending;
    et_progress progress; /* where it ended */
    bool has_model;       /* then the executor holds the best weights, and `metrics` their scores */
    json_t *metrics;      /* SPLIT.OUTPUT.METRIC; the caller's to free, also on failure */
    size_t planned_bytes; /* the process's peak, as expected before the first step */
} et_trained;

const char *et_split_name(et_split split);

/* Being interrupted and diverging are endings, not failures. */
et_status et_train(const et_training *training, et_trained *out, et_error *err);

#endif
