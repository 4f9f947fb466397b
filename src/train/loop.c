#include "base/random.h"
#include "comm/collectives.h"
#include "data/images.h"
#include "train/trainer.h"

#include <math.h>

static bool is_running(const et_trainer *trainer) {
    return trainer->result->ending == ET_RUNNING;
}

/* The ledger has just read the clock. */
static double now(const et_trainer *trainer) {
    return trainer->job->ledger->since;
}

/* What comes from outside the run, and may reach only one of its workers. */
enum {
    CANCELLED = 1 << 0,
    OUT_OF_TIME = 1 << 1,
    CHECKPOINT_REQUESTED = 1 << 2,
    STOP_REQUESTED = 1 << 3
};

static et_ending ending_now(const et_trainer *trainer, unsigned news) {
    const et_train_state *state = &trainer->state;
    if (trainer->train_steps ? state->step >= trainer->train_steps : state->epoch >= trainer->epochs)
        return ET_COMPLETED;
    if (trainer->early_stop > 0 && state->stale_evaluations >= trainer->early_stop) return ET_STOPPED_EARLY;
    if (trainer->job->pause_epoch && state->epoch >= trainer->job->pause_epoch) return ET_PAUSED;
    if (news & CANCELLED) return ET_INTERRUPTED;
    if (news & STOP_REQUESTED) return ET_STOPPED_EARLY;
    return state->step > 0 && (news & OUT_OF_TIME) ? ET_OUT_OF_TIME : ET_RUNNING;
}

/* Between steps, a run that has lost a worker is still whole, so the coordinator saves it. */
static et_status rescue(et_trainer *trainer, et_status status) {
    et_error ignored;
    if (status != ET_OK && trainer->job->comm && trainer->state.step > 0) et_trainer_save(trainer, &ignored);
    return status;
}

static et_status share_news(et_trainer *trainer, unsigned *news, et_error *err) {
    const et_training *job = trainer->job;
    bool coordinates = et_comm_rank(job->comm) == 0;
    if (!coordinates && atomic_exchange(job->checkpoint_requested, false)) *news |= CHECKPOINT_REQUESTED;
    et_phase interrupted = et_ledger_enter(job->ledger, ET_PHASE_WAITING);
    ET_TRY(rescue(trainer, et_vote(job->comm, news, NULL, NULL, err)));
    et_ledger_enter(job->ledger, interrupted);
    if (coordinates && (*news & CHECKPOINT_REQUESTED)) *job->checkpoint_requested = true;
    return ET_OK;
}

static et_status decide_ending(et_trainer *trainer, et_error *err) {
    const et_training *job = trainer->job;
    unsigned news = (*job->cancelled ? CANCELLED : 0) | (now(trainer) >= job->deadline ? OUT_OF_TIME : 0);
    if (job->stop_requested && *job->stop_requested && trainer->state.step > 0) {
        news |= STOP_REQUESTED;
        *job->stop_requested = false;
    }
    if (job->comm) ET_TRY(share_news(trainer, &news, err));
    trainer->result->ending = ending_now(trainer, news);
    return ET_OK;
}

/* In a run of so many epochs the schedule follows the rows done, so it keeps its meaning when the batch
 * grows. */
static double learning_rate(const et_trainer *trainer) {
    const et_train_state *state = &trainer->state;
    int64_t per_epoch = (trainer->rows + trainer->first_step_rows - 1) / trainer->first_step_rows;
    double position = trainer->train_steps ? (double)state->step
                                           : (double)(state->epoch * per_epoch) +
                                                 (double)state->row / (double)trainer->first_step_rows;
    return et_schedule_rate(&trainer->schedule, position) *
           pow(trainer->rate_cuts.factor, (double)state->rate_cuts.triggers);
}

/* Chooses the next step's rows too, within the epoch, so that they can be fetched during this one. */
static void choose_rows(et_trainer *trainer, size_t count) {
    size_t first = (size_t)trainer->state.row, after = first + count;
    et_rows *upcoming = &trainer->upcoming;
    if (upcoming->count == count) {
        uint32_t *spare = trainer->batch;
        trainer->batch = upcoming->items;
        upcoming->items = spare;
    } else {
        et_pipeline_rows(trainer->order, trainer->state.epoch, first, count, trainer->batch);
    }
    upcoming->count = (uint32_t)ET_MIN(count, (size_t)trainer->rows - after);
    et_pipeline_rows(trainer->order, trainer->state.epoch, after, upcoming->count, upcoming->items);
}

static et_status stage_images(const et_trainer *trainer, size_t count, et_error *err) {
    uint64_t key = trainer->augmentation_key, step = (uint64_t)trainer->state.step;
    et_staging staging = {trainer->batch,
                          count,
                          trainer->upcoming,
                          true,
                          et_random_bits(key, step),
                          et_random_bits(key, step + 1),
                          et_stepper_own_rows(&trainer->stepper, count),
                          et_stepper_own_rows(&trainer->stepper, trainer->upcoming.count),
                          trainer->job->comm != NULL};
    return et_stage_images(trainer->job->splits[ET_TRAINING].source, &staging, err);
}

/* For the step that takes the next `count` rows. */
static bool evaluation_follows(const et_trainer *trainer, int64_t count) {
    const et_train_state *state = &trainer->state;
    if (trainer->steps_per_checkpoint) return (state->step + 1) % trainer->steps_per_checkpoint == 0;
    int64_t parts = ET_MAX(trainer->checkpoints_per_epoch, 1);
    return (state->row + count) * parts / trainer->rows > state->row * parts / trainer->rows;
}

static et_status take_step(et_trainer *trainer, int64_t count, bool noteworthy, et_error *err) {
    const et_training *job = trainer->job;
    et_train_state *state = &trainer->state;
    et_progress *progress = &trainer->result->progress;
    et_debugger *debugger = job->debug_path ? &trainer->debugger : NULL;
    et_ledger_enter(job->ledger, ET_PHASE_UPDATE);
    progress->learning_rate = learning_rate(trainer);
    et_ledger_enter(job->ledger, ET_PHASE_INPUT);
    choose_rows(trainer, (size_t)count);
    ET_TRY(stage_images(trainer, (size_t)count, err));
    et_step_input input = {
        job->splits[ET_TRAINING].source, trainer->batch,      (size_t)count,    state->step,
        progress->learning_rate,         job->sample_weights, trainer->upcoming};
    et_step_outcome outcome;
    if (debugger) et_debugger_begin(debugger, state->step + 1);
    ET_TRY(rescue(trainer, et_stepper_step(&trainer->stepper, &input, job->ledger, &outcome, err)));
    if (debugger) ET_TRY(et_debugger_end(debugger, noteworthy || state->step == 0, err));

    et_range own = et_stepper_own_rows(&trainer->stepper, (size_t)count);
    trainer->timesheets[et_comm_rank(job->comm)].rows += own.end - own.begin;
    state->step++;
    state->row += count;
    state->rows_seen += count;
    if (outcome.diverged || trainer->debugger.culprit.message[0]) {
        trainer->result->ending = ET_DIVERGED;
        trainer->result->culprit = trainer->debugger.culprit;
        return ET_OK;
    }
    progress->loss = outcome.loss;
    state->epoch_loss += outcome.loss * (double)count;
    state->recent_loss += outcome.loss * (double)count;
    state->recent_rows += count;
    return job->callbacks->events & ET_EVENT_STEP
               ? et_trainer_emit(trainer, (et_event){.kind = ET_EVENT_STEP}, err)
               : ET_OK;
}

static et_status finish_epoch(et_trainer *trainer, et_error *err) {
    et_train_state *state = &trainer->state;
    ET_TRY(et_trainer_emit(trainer, (et_event){.kind = ET_EVENT_EPOCH}, err));
    state->epoch++;
    state->row = 0;
    state->epoch_loss = 0;
    state->batch_size = state->next_batch_size;
    return et_compare_workers(trainer, err);
}

/* Checkpoints that the clock or a signal asks for wait their turn, so that a step never waits for the disk.
 */
static et_status save_if_due(et_trainer *trainer, bool evaluated, et_error *err) {
    if (et_comm_rank(trainer->job->comm) > 0) return ET_OK;
    ET_TRY(et_saver_poll(&trainer->saver, err));
    if (evaluated && (trainer->steps_per_checkpoint || trainer->checkpoints_per_epoch))
        return et_trainer_save(trainer, err);
    bool requested = *trainer->job->checkpoint_requested;
    bool old = trainer->seconds_per_checkpoint > 0 &&
               now(trainer) - trainer->saved_at >= trainer->seconds_per_checkpoint;
    if (trainer->saver.started || (!requested && !old)) return ET_OK;
    if (requested) {
        *trainer->job->checkpoint_requested = false;
        et_notice(trainer->job->notices, "saving a checkpoint after step %lld",
                  (long long)trainer->state.step);
    }
    return et_trainer_save(trainer, err);
}

static et_status run_epoch(void *user, et_error *err) {
    et_trainer *trainer = user;
    const et_train_state *state = &trainer->state;
    int64_t step_rows = et_step_rows(trainer, state->batch_size);
    for (int64_t epoch = state->epoch; is_running(trainer) && state->epoch == epoch;) {
        int64_t count = ET_MIN(step_rows, trainer->rows - state->row);
        bool evaluates = evaluation_follows(trainer, count);
        ET_TRY(take_step(trainer, count, evaluates, err));
        if (is_running(trainer) && evaluates) ET_TRY(et_trainer_evaluate(trainer, err));
        if (!is_running(trainer)) break;
        if (state->row == trainer->rows) ET_TRY(finish_epoch(trainer, err));
        ET_TRY(save_if_due(trainer, evaluates, err));
        ET_TRY(decide_ending(trainer, err));
    }
    return ET_OK;
}

static et_status prepare_epoch(et_trainer *trainer, et_error *err) {
    int64_t step_rows = et_step_rows(trainer, trainer->state.batch_size);
    int64_t last_rows = (trainer->rows - trainer->state.row) % step_rows;
    et_ledger_enter(trainer->job->ledger, ET_PHASE_PREPARATION);
    trainer->stepper.batch_size = (size_t)step_rows;
    ET_TRY(et_stepper_prepare(&trainer->stepper, (size_t)step_rows, err));
    return last_rows ? et_stepper_prepare(&trainer->stepper, (size_t)last_rows, err) : ET_OK;
}

/* An evaluation that only the ending calls for comes after the last checkpoint. A run that is resumed from
 * there is then the same as one that never stopped. */
static et_status conclude(void *user, et_error *err) {
    et_trainer *trainer = user;
    const et_train_state *state = &trainer->state;
    et_ending ending = trainer->result->ending;
    if (ending != ET_DIVERGED) ET_TRY(et_trainer_save(trainer, err));
    bool past_end = !trainer->train_steps && state->epoch >= trainer->epochs && state->row > 0;
    bool succeeds = ending == ET_COMPLETED || ending == ET_OUT_OF_TIME || ending == ET_STOPPED_EARLY;
    if (succeeds && state->evaluated_step < state->step && !past_end)
        ET_TRY(et_trainer_evaluate(trainer, err));
    if (state->best_step > 0 && !trainer->job->pause_epoch) ET_TRY(et_trainer_deliver(trainer, err));
    ET_TRY(et_describe_workers(trainer, err));
    et_ledger_enter(trainer->job->ledger, ET_PHASE_CHECKPOINTS);
    ET_TRY(et_saver_wait(&trainer->saver, err));
    return et_trainer_emit(trainer, (et_event){.kind = ET_EVENT_RUN_END}, err);
}

static et_status run(et_trainer *trainer, et_error *err) {
    et_device *device = trainer->job->executor->device;
    ET_ALLOC(trainer->result->metrics, json_object(), err);
    ET_TRY(et_trainer_open(trainer, err));
    trainer->saver.unsynced = trainer->job->pause_epoch > 0;
    ET_TRY(decide_ending(trainer, err));
    if (trainer->result->ending == ET_STOPPED_EARLY)
        et_notice(trainer->job->notices,
                  "this run has stopped early; to train on, raise trainer.early_stop or set it to -1");
    while (is_running(trainer)) {
        ET_TRY(prepare_epoch(trainer, err));
        ET_TRY(et_device_hold(device, run_epoch, trainer, err));
    }
    return et_device_hold(device, conclude, trainer, err);
}

et_status et_train(const et_training *training, et_trained *out, et_error *err) {
    *out = (et_trained){.ending = ET_RUNNING};
    et_trainer trainer = et_trainer_of(training, out);
    et_status status = run(&trainer, err);
    et_trainer_close(&trainer);
    return status;
}
