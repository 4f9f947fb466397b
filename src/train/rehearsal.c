#include "train/rehearsal.h"

#include "data/images.h"
#include "train/trainer.h"

#include <stdlib.h>

enum {
    MOST_STEPS = 1024
};

typedef struct {
    et_trainer trainer;
    double duration, gradients[MOST_STEPS], updates[MOST_STEPS];
    size_t count;
} rehearsal;

static et_status take_step(et_trainer *trainer, size_t step, et_ledger *ledger, et_error *err) {
    const et_source *source = trainer->job->splits[ET_TRAINING].source;
    size_t rows = trainer->stepper.batch_size, per_epoch = (size_t)trainer->rows / rows;
    et_pipeline_rows(trainer->order, (int64_t)(step / per_epoch), step % per_epoch * rows, rows,
                     trainer->batch);
    ET_TRY(et_stage_images(source, &(et_staging){trainer->batch, rows, .augments = true, .key = step}, err));
    et_ledger_start(ledger); /* a run reads images ahead, while it computes */
    et_step_input input = {source, trainer->batch, rows, .index = (int64_t)step};
    et_step_outcome outcome;
    return et_stepper_step(&trainer->stepper, &input, ledger, &outcome, err);
}

/* A median needs three, unless they are long enough to even out noise themselves. */
static bool wants_more(const rehearsal *run, double seconds) {
    return run->count < MOST_STEPS && seconds < run->duration * (run->count < 3 ? 4 : 1);
}

/* The first step, which touches the memory, is not counted. */
static et_status rehearse(void *user, et_error *err) {
    rehearsal *run = user;
    et_ledger ledger;
    ET_TRY(take_step(&run->trainer, 0, &ledger, err));
    for (double total = 0; wants_more(run, total);) {
        if (*run->trainer.job->cancelled) return et_fail(err, ET_CANCELLED, "interrupted");
        ET_TRY(take_step(&run->trainer, run->count + 1, &ledger, err));
        et_ledger_enter(&ledger, ET_PHASE_PREPARATION);
        run->updates[run->count] = ledger.seconds[ET_PHASE_UPDATE];
        run->gradients[run->count++] = et_ledger_total(&ledger) - ledger.seconds[ET_PHASE_UPDATE];
        total += et_ledger_total(&ledger);
    }
    return ET_OK;
}

static int shorter_first(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_of(double *values, size_t count) {
    qsort(values, count, sizeof *values, shorter_first);
    return values[count / 2];
}

et_status et_time_steps(et_step_time *out, const et_training *job, double duration, et_error *err) {
    et_trained unused = {0};
    rehearsal run = {et_trainer_of(job, &unused), .duration = duration};
    et_status status = et_trainer_allocate(&run.trainer, err);
    run.trainer.stepper.batch_size = (size_t)run.trainer.first_step_rows;
    if (status == ET_OK)
        status = et_stepper_prepare(&run.trainer.stepper, run.trainer.stepper.batch_size, err);
    if (status == ET_OK) status = et_device_hold(job->executor->device, rehearse, &run, err);
    et_trainer_close(&run.trainer);
    *out = (et_step_time){median_of(run.gradients, run.count), median_of(run.updates, run.count)};
    return status;
}
