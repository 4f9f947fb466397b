/* A run in progress, as the loop's files share it. */
#ifndef ET_TRAIN_TRAINER_H
#define ET_TRAIN_TRAINER_H

#include "data/pipeline.h"
#include "train/debug.h"
#include "train/loop.h"
#include "train/schedule.h"
#include "train/state.h"
#include "train/stepper.h"

/* What one worker has done so far. */
typedef struct {
    int64_t rows;
    double seconds[ET_PHASE_COUNT];
} et_timesheet;

typedef struct {
    const et_training *job;
    const json_t *settings; /* the `trainer` section */
    et_trained *result;
    et_train_state state;

    /* What every step consults, read from the settings once. */
    int64_t rows, accumulation; /* of an epoch; batches in a step */
    int64_t epochs, train_steps, early_stop;
    int64_t steps_per_checkpoint, checkpoints_per_epoch;
    double seconds_per_checkpoint;
    int64_t first_step_rows; /* the schedule counts in steps of this size */
    et_schedule schedule;
    et_objective objective;
    et_plateau_rule rate_cuts, batch_growth;

    et_pool pool;
    et_pipeline *order; /* of the rows; the batch size may change, so steps cut it themselves */
    uint32_t *batch;
    et_rows upcoming;
    uint64_t augmentation_key;
    et_stepper stepper;
    et_evaluator evaluator;
    et_debugger debugger;
    et_buffer *best;
    et_saver saver;
    int64_t saved_step; /* -1 before the first checkpoint */
    double saved_at;
    et_timesheet *timesheets; /* [workers] */
    bool named_straggler;
} et_trainer;

/* ---- trainer.c ---- */

et_trainer et_trainer_of(const et_training *job, et_trained *result);
/* Close it also after a failure. */
et_status et_trainer_open(et_trainer *trainer, et_error *err);
void et_trainer_close(et_trainer *trainer);
/* The part of opening that takes memory, and tells nobody. It works on a dry device. */
et_status et_trainer_allocate(et_trainer *trainer, et_error *err);

int64_t et_step_rows(const et_trainer *trainer, int64_t batch_size);
size_t et_shard_rows(const et_trainer *trainer, size_t step_rows);
/* The batch size after one more growth. */
int64_t et_grown_batch(const et_trainer *trainer, int64_t batch_size);

/* Brings the result's progress up to date with the state, and tells the listeners. */
et_status et_trainer_emit(et_trainer *trainer, et_event event, et_error *err);
/* Starts writing a checkpoint, unless this step has one. */
et_status et_trainer_save(et_trainer *trainer, et_error *err);

/* ---- judge.c ---- */

/* Scores the model, keeps it if it is the best so far, and applies the plateau rules. */
et_status et_trainer_evaluate(et_trainer *trainer, et_error *err);
/* Puts the best weights back, and scores them into the result. */
et_status et_trainer_deliver(et_trainer *trainer, et_error *err);

/* ---- timesheets.c: for a worker that is alone, these do nothing ---- */

/* Gathers the timesheets, and names a straggler, once. */
et_status et_compare_workers(et_trainer *trainer, et_error *err);
/* The same, and into the result. */
et_status et_describe_workers(et_trainer *trainer, et_error *err);

typedef struct {
    int rank;        /* -1 if there is none */
    double slowness; /* its time for a row, over the others' */
    double waiting;  /* the others' mean, in seconds */
} et_straggler;

et_straggler et_find_straggler(const et_timesheet *sheets, int workers);

#endif
