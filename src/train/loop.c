#include "train/loop.h"

#include "base/machine.h"
#include "train/schedule.h"
#include "train/settings.h"
#include "train/stepper.h"

#include <math.h>

typedef struct {
    const et_training *job;
    const json_t *settings;
    et_pool pool;
    et_stepper stepper;
    et_evaluator evaluator;
    et_schedule schedule;
    et_objective objective;
    uint64_t order_key;
    uint32_t *batch;

    et_trained *result;
    et_progress *progress;
    bool ended;
    et_buffer *best;
    int64_t stale_evaluations;
} trainer;

const char *et_split_name(et_split split) {
    static const char *const names[ET_SPLIT_COUNT] = {"training", "validation", "test"};
    return names[split];
}

static et_status emit(const trainer *run, et_event_kind kind, const json_t *metrics, et_error *err) {
    et_event event = {.kind = kind, .progress = run->progress, .metrics = metrics};
    return et_callbacks_emit(run->job->callbacks, &event, run->job->ledger, err);
}

static void end_with(trainer *run, et_ending ending) {
    run->ended = true;
    run->result->ending = ending;
}

static et_status open_trainer(trainer *run, et_error *err) {
    const et_training *job = run->job;
    const json_t *settings = run->settings;
    uint64_t seed = (uint64_t)et_get_int(et_config_root(job->config), "seed");
    size_t rows = job->splits[ET_TRAINING].rows.count, most_rows = 0;
    size_t batch_size = ET_MIN((size_t)et_get_int(settings, "batch_size"), rows);
    for (int split = 0; split < ET_SPLIT_COUNT; split++)
        most_rows = ET_MAX(most_rows, job->splits[split].rows.count);
    ET_TRY(et_objective_of(&run->objective, job->config, err));
    ET_NEW(&run->pool, run->batch, batch_size, err);
    et_step_settings stepping = {et_get(settings, "optimizer"), batch_size,
                                 (size_t)et_get_int(settings, "shards"), seed,
                                 et_get_int(settings, "threads") == 1};
    ET_TRY(et_stepper_open(&run->stepper, job->executor, stepping, err));
    ET_TRY(et_stepper_prepare(&run->stepper, batch_size, err));
    if (rows % batch_size) ET_TRY(et_stepper_prepare(&run->stepper, rows % batch_size, err));
    ET_TRY(et_evaluator_open(&run->evaluator, job->executor, (size_t)et_get_int(settings, "eval_batch_size"),
                             most_rows, err));
    ET_TRY(et_buffer_new(&run->best, job->executor->device, et_buffer_bytes(job->executor->weights), err));
    et_weights_initialise(&job->executor->model->weights, seed, job->executor->weights);

    int64_t epochs = et_get_int(settings, "epochs"),
            steps_per_epoch = (int64_t)((rows + batch_size - 1) / batch_size);
    run->order_key = et_random_key(seed, "order");
    run->schedule =
        (et_schedule){et_get(settings, "learning_rate_scheduler"), et_get_real(settings, "learning_rate"),
                      (double)(epochs * steps_per_epoch), (double)steps_per_epoch};
    *run->progress = (et_progress){.epochs = epochs,
                                   .steps = epochs * steps_per_epoch,
                                   .batch_size = (int64_t)batch_size,
                                   .parameters = job->executor->model->weights.parameters,
                                   .score_output = run->objective.output,
                                   .score_metric = run->objective.metric->name,
                                   .score = NAN,
                                   .best_score = NAN};
    return ET_OK;
}

static void close_trainer(trainer *run) {
    et_buffer_free(run->best);
    et_evaluator_close(&run->evaluator);
    et_stepper_close(&run->stepper);
    et_pool_free(&run->pool);
}

/* Row order is a function of the seed and the epoch, so any position in it can be reached directly. */
static void choose_rows(trainer *run, size_t first, size_t count) {
    et_rows rows = run->job->splits[ET_TRAINING].rows;
    uint64_t key = et_random_bits(run->order_key, (uint64_t)run->progress->epoch);
    bool shuffle = et_get_bool(run->settings, "should_shuffle");
    for (size_t i = 0; i < count; i++)
        run->batch[i] = rows.items[shuffle ? et_random_permuted(key, rows.count, first + i) : first + i];
}

static et_status take_step(trainer *run, size_t first, size_t count, et_error *err) {
    et_progress *progress = run->progress;
    et_ledger_enter(run->job->ledger, ET_PHASE_INPUT);
    choose_rows(run, first, count);
    progress->learning_rate = et_schedule_rate(&run->schedule, (double)progress->step);
    et_step_input input = {run->job->splits[ET_TRAINING].source, run->batch, count, progress->step,
                           progress->learning_rate};
    et_step_outcome outcome;
    ET_TRY(et_stepper_step(&run->stepper, &input, run->job->ledger, &outcome, err));
    progress->step++;
    if (outcome.diverged) {
        end_with(run, ET_DIVERGED);
        return ET_OK;
    }
    progress->rows += (int64_t)count;
    progress->loss = outcome.loss;
    progress->epoch_loss =
        (progress->epoch_loss * (double)first + outcome.loss * (double)count) / (double)(first + count);
    return emit(run, ET_EVENT_STEP, NULL, err);
}

static et_status evaluate_split(trainer *run, et_split split, json_t *metrics, et_error *err) {
    et_ledger_enter(run->job->ledger, ET_PHASE_EVALUATION);
    et_dataset data = run->job->splits[split];
    return data.rows.count ? et_evaluate(&run->evaluator, data, metrics, et_split_name(split), err) : ET_OK;
}

/* While there is no score, as without validation rows, the latest model counts as the best. */
static void judge(trainer *run, const json_t *validation) {
    et_progress *progress = run->progress;
    const json_t *score = et_get(et_get(validation, run->objective.output), run->objective.metric->name);
    progress->score = json_is_number(score) ? json_number_value(score) : NAN;
    if (validation && !json_is_number(et_get(et_get(validation, ET_COMBINED), "loss"))) {
        end_with(run, ET_DIVERGED);
        return;
    }
    double gain =
        (progress->score - progress->best_score) * (run->objective.metric->higher_is_better ? 1 : -1);
    if (gain > 0 || isnan(progress->best_score)) {
        et_ledger_enter(run->job->ledger, ET_PHASE_CHECKPOINTS);
        et_buffer_copy(run->best, run->job->executor->weights);
        run->result->has_model = true;
        progress->best_score = progress->score;
        progress->best_epoch = progress->epoch;
        run->stale_evaluations = 0;
    } else if (++run->stale_evaluations == et_get_int(run->settings, "early_stop") &&
               progress->step < progress->steps) {
        end_with(run, ET_STOPPED_EARLY);
    }
}

static et_status evaluate(trainer *run, et_error *err) {
    json_t *metrics;
    ET_ALLOC(metrics, json_object(), err);
    et_status status = ET_OK;
    if (et_get_bool(run->settings, "evaluate_training_set"))
        status = evaluate_split(run, ET_TRAINING, metrics, err);
    if (status == ET_OK) status = evaluate_split(run, ET_VALIDATION, metrics, err);
    if (status == ET_OK) {
        judge(run, et_get(metrics, et_split_name(ET_VALIDATION)));
        status = emit(run, ET_EVENT_EVALUATION, metrics, err);
    }
    json_decref(metrics);
    return status;
}

static et_status run_epoch(void *user, et_error *err) {
    trainer *run = user;
    size_t rows = run->job->splits[ET_TRAINING].rows.count, batch_size = (size_t)run->progress->batch_size;
    if (!*run->job->cancelled) run->progress->epoch++;
    for (size_t first = 0; first < rows; first += batch_size) {
        if (*run->job->cancelled) end_with(run, ET_INTERRUPTED);
        if (!run->ended) ET_TRY(take_step(run, first, ET_MIN(batch_size, rows - first), err));
        if (run->ended) return ET_OK;
    }
    ET_TRY(evaluate(run, err));
    return emit(run, ET_EVENT_EPOCH, NULL, err);
}

static et_status deliver_best(trainer *run, et_error *err) {
    et_ledger_enter(run->job->ledger, ET_PHASE_CHECKPOINTS);
    et_buffer_copy(run->job->executor->weights, run->best);
    if (run->job->splits[ET_VALIDATION].rows.count && isnan(run->progress->best_score))
        et_notice(run->job->notices, "%s is undefined on the validation rows, so the last model is kept",
                  run->objective.metric->name);
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++)
        if (split != ET_TRAINING ||
            run->result->ending != ET_INTERRUPTED) /* an interrupt should not wait for it */
            ET_TRY(evaluate_split(run, split, run->result->metrics, err));
    return ET_OK;
}

static et_status run_training(trainer *run, et_error *err) {
    size_t before = et_resident_bytes();
    ET_ALLOC(run->result->metrics, json_object(), err);
    ET_TRY(open_trainer(run, err));
    size_t expected = before + et_executor_bytes(run->job->executor) + et_stepper_bytes(&run->stepper) +
                      et_buffer_bytes(run->best);
    run->result->planned_bytes = ET_MAX(expected, et_peak_resident_bytes());
    ET_TRY(emit(run, ET_EVENT_RUN_START, NULL, err));
    while (!run->ended && run->progress->epoch < run->progress->epochs)
        ET_TRY(et_device_hold(run->job->executor->device, run_epoch, run, err));
    if (run->result->has_model) ET_TRY(deliver_best(run, err));
    return emit(run, ET_EVENT_RUN_END, NULL, err);
}

et_status et_train(const et_training *training, et_trained *out, et_error *err) {
    *out = (et_trained){.ending = ET_COMPLETED};
    trainer run = {.job = training,
                   .settings = et_get(et_config_root(training->config), "trainer"),
                   .result = out,
                   .progress = &out->progress};
    et_status status = run_training(&run, err);
    close_trainer(&run);
    return status;
}
