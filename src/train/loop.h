/* The training loop: steps, evaluations, checkpoints and the best model. */
#ifndef ET_TRAIN_LOOP_H
#define ET_TRAIN_LOOP_H

#include "comm/comm.h"
#include "data/split.h"
#include "train/callbacks.h"
#include "train/checkpoint.h"
#include "train/evaluator.h"
#include "train/mistakes.h"

typedef struct {
    const et_config *config; /* resolved, with no `auto` left in `trainer` */
    et_dataset splits[ET_SPLIT_COUNT];
    et_rows epoch_rows;           /* the training rows, after any balancing */
    const double *sample_weights; /* by row number, or NULL */
    et_executor *executor;        /* holds the first weights */
    /* The workers that share the run, or NULL. Only the coordinator saves, or has a checkpoint's buffers. */
    et_comm *comm;

    const char *checkpoint_path;
    const json_t *identity; /* stored in each checkpoint, for the caller of a resume to read */
    et_checkpoint *resumed; /* NULL for a new run; closed once it is read */
    const char *debug_path; /* NULL, or where to write each tensor's health */
    double deadline;        /* by et_now; INFINITY for none */
    const atomic_bool *cancelled;
    atomic_bool *checkpoint_requested;
    atomic_bool *stop_requested; /* may be NULL; cleared when the run stops early for it */
    /* For a trial of a search: the epoch after which it pauses. However a trial ends, it leaves only its
     * checkpoint, and does not wait for the disk, since it can be trained again. 0 for any other run. */
    int64_t pause_epoch;

    const et_callbacks *callbacks;
    const et_notices *notices;
    et_ledger *ledger;
    et_mistakes *mistakes; /* NULL, or filled by the closing evaluation */
} et_training;

typedef enum {
    ET_RUNNING,
    ET_COMPLETED,
    ET_STOPPED_EARLY,
    ET_OUT_OF_TIME,
    ET_INTERRUPTED,
    ET_DIVERGED,
    ET_PAUSED
} et_ending;

typedef struct {
    et_ending ending;
    et_error culprit;     /* what diverged first; empty unless debugging found it */
    et_progress progress; /* where it ended */
    bool has_model;       /* then the executor holds the best weights, and `metrics` their scores */
    json_t *metrics;      /* SPLIT.OUTPUT.METRIC; the caller's to free, also on failure */
    json_t *workers;      /* likewise: where each one's time went, or NULL for a worker that is alone */
} et_trained;

/* Being interrupted and diverging are endings, not failures. */
et_status et_train(const et_training *training, et_trained *out, et_error *err);

#endif
