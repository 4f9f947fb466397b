/* Events of a run, and those who listen. Progress, logs and the public callbacks are all built on these. */
#ifndef ET_TRAIN_CALLBACKS_H
#define ET_TRAIN_CALLBACKS_H

#include "base/error.h"
#include "ledger/ledger.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Bits of a mask, equal to the public ETUDE_EVENT_ values. */
typedef enum {
    ET_EVENT_NOTICE = 1 << 0,
    ET_EVENT_RUN_START = 1 << 1,
    ET_EVENT_STEP = 1 << 2,
    ET_EVENT_EVALUATION = 1 << 3,
    ET_EVENT_EPOCH = 1 << 4, /* after the epoch's last step and its evaluation */
    ET_EVENT_RUN_END = 1 << 5,
    ET_EVENT_CHECKPOINT = 1 << 6 /* the state is about to be saved */
} et_event_kind;

/* Where a run stands. */
typedef struct {
    int64_t epoch, epochs; /* the epoch in progress, from 1 */
    int64_t step, steps;   /* steps done, and planned */
    int64_t rows;          /* rows trained on so far, over all epochs */
    int64_t batch_size, parameters;
    double learning_rate, loss; /* of the latest step */
    const float *output_losses; /* [outputs]: the parts of that loss */
    double epoch_loss;          /* mean over the epoch so far */
    /* The validation metric that picks the best model. The scores are NaN before the first evaluation. */
    const char *score_output, *score_metric;
    double score, best_score;
    int64_t best_epoch;
} et_progress;

typedef struct {
    et_event_kind kind;
    const char *message;         /* notices only */
    const et_progress *progress; /* all but notices */
    const json_t *metrics;       /* evaluations only: SPLIT.OUTPUT.METRIC */
    /* At a checkpoint, a map in which a listener stores, under its own key, what it needs to go on from
     * there. At the start of a resumed run, that map again. Otherwise NULL. */
    json_t *memos;
} et_event;

typedef struct {
    unsigned events; /* a mask of et_event_kind */
    et_status (*receive)(void *user, const et_event *event, et_error *err);
    void *user;
} et_callback;

/* A zeroed list is empty. It is a plain value: copy it to add listeners for one run. */
typedef struct {
    et_callback items[ET_MAX_CALLBACKS];
    const char *names[ET_MAX_CALLBACKS]; /* lent. Etude's own listeners have none: their time is logging */
    int count;
    unsigned events; /* every event that has a listener */
} et_callbacks;

et_status et_callbacks_add(et_callbacks *callbacks, et_callback callback, et_error *err);
/* Adds a user's callback, whose time is accounted for under `name`. */
et_status et_callbacks_add_named(et_callbacks *callbacks, const char *name, et_callback callback,
                                 et_error *err);
et_status et_callbacks_add_all(et_callbacks *callbacks, const et_callbacks *others, et_error *err);
/* Tells each listener in the order added, until one fails. The time goes to the ledger, which may be NULL. */
et_status et_callbacks_emit(const et_callbacks *callbacks, const et_event *event, et_ledger *ledger,
                            et_error *err);

#endif
