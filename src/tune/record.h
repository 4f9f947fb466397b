/* What a study keeps in memory of a trial, and all that its sampler and scheduler decide by. */
#ifndef ET_TUNE_RECORD_H
#define ET_TUNE_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ET_MOST_TRIALS = 10000000,
    ET_MOST_EPOCHS = 1000000
};

#define ET_TRIAL_STATES "waiting running paused pruned completed failed"

typedef enum {
    ET_TRIAL_WAITING,
    ET_TRIAL_RUNNING,
    ET_TRIAL_PAUSED,
    ET_TRIAL_PRUNED, /* from here on, a trial has ended */
    ET_TRIAL_COMPLETED,
    ET_TRIAL_FAILED
} et_trial_state;

/* A loss is a score, negated if higher is better. */
typedef struct {
    double *point;
    double *losses;  /* for each round of its bracket, the least up to its end; infinite if there is none */
    double loss_sum; /* from the grace period on */
    int64_t loss_count;
    int64_t epochs; /* told so far */
    int64_t clock;  /* the epochs of the first rounds of all earlier trials */
    size_t bracket;
    int round;
    et_trial_state state;
    bool has_job;    /* handed out and not ended */
    bool is_changed; /* since it was last stored */
    bool is_announced;
} et_record;

static inline double et_record_loss(const et_record *record) {
    return record->losses[record->round];
}

#endif
