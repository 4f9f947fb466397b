#include "api/trial.h"

#include "api/budget.h"
#include "api/engine.h"
#include "api/search.h"
#include "api/study_folder.h"
#include "api/study_setup.h"
#include "base/json.h"
#include "base/machine.h"
#include "ledger/gauge.h"
#include "model/pretrained/frozen.h"
#include "report/history.h"
#include "report/tensorboard.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

typedef struct {
    et_lab *lab;
    const et_job *job;
    et_channel *link;
    const atomic_bool *cancelled;
    json_t *options;
    et_forecast forecast;
} trial;

/* One fold's training, from its checkpoint to a pause. */
typedef struct {
    trial *of;
    et_preparation *prepared;
    et_path folder, checkpoint_path;
    et_checkpoint checkpoint;
    json_t *identity;
    et_engine engine;
    et_training training;
    et_trained trained;
    et_pool pool;
} leg;

/* ---- Preparing ---- */

static const json_t *trainer_of(const et_preparation *prepared) {
    return et_get(et_config_root(prepared->config), "trainer");
}

et_status et_trial_options(json_t **out, const json_t *setup, const json_t *params, et_error *err) {
    ET_ALLOC(*out, json_deep_copy(et_get(setup, "options")), err);
    json_t *set = json_object_get(*out, "set");
    ET_TRY(et_search_assignments(set, et_get(setup, "search"), params, err));
    return json_array_extend(set, json_object_get(setup, "rules")) == 0 ? ET_OK : et_fail_memory(err);
}

static et_status open_lab(et_lab *lab, et_error *err) {
    int folds = (int)et_get_int(lab->setup, "k_fold");
    if (lab->folds) return ET_OK;
    ET_NEW(&lab->pool, lab->folds, ET_MAX(folds, 1), err);
    lab->fold_count = ET_MAX(folds, 1);
    for (int i = 0; i < folds; i++) lab->folds[i].fold = (et_fold){i + 1, folds};
    return ET_OK;
}

void et_lab_close(et_lab *lab) {
    for (int i = 0; i < lab->fold_count; i++) et_preparation_free(&lab->folds[i]);
    et_pool_free(&lab->pool);
}

static et_status check_same_data(et_lab *lab, const et_preparation *prepared, et_error *err) {
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        const et_table *table = prepared->tables[split];
        if (!table || et_text_is(et_get(et_get(lab->setup, "options"), ET_KNOWN_DIGESTS),
                                 et_split_name(split), table->digest.hex))
            continue;
        lab->cannot_go_on = true;
        return et_fail(err, ET_INVALID, "%s has changed since the study began", table->path);
    }
    return ET_OK;
}

static et_status prepare(trial *self, et_preparation *prepared, et_error *err) {
    et_preparation_recycle(prepared);
    et_status status = et_prepare_config(prepared, self->options, NULL, err);
    self->lab->cannot_go_on = status != ET_OK && !et_has_all_files(self->options);
    if (status == ET_OK) status = et_prepare_model(prepared, self->options, NULL, err);
    ET_TRY(check_same_data(self->lab, prepared, err));
    ET_TRY(status);
    if (!prepared->splits[ET_VALIDATION].rows.count)
        return et_fail(err, ET_INVALID, "it has no validation rows");
    return et_fit_run(&self->forecast, prepared, self->options, NULL, err);
}

static et_status check_limit(const trial *self, const char *key, double value, const char *unit,
                             et_error *err) {
    const json_t *executor = et_get(et_get(self->lab->setup, "search"), "executor");
    if (!et_is_chosen(executor, key) || value <= et_get_real(executor, key)) return ET_OK;
    return et_fail(err, ET_INVALID, "ruled out: %.*f %s, and %s is %.15g",
                   value < 100 && value != floor(value) ? 3 : 0, value, unit, key,
                   et_get_real(executor, key));
}

/* What frozen encoders add to a prediction. Trials read their stored outputs instead. */
static et_status count_frozen_flops(double *out, const et_preparation *prepared, et_error *err) {
    et_model *whole;
    *out = 0;
    if (!et_stores_outputs(prepared->model)) return ET_OK;
    ET_TRY(et_model_new(&whole, et_config_root(prepared->config), prepared->features, NULL, err));
    *out = whole->flops_per_row - prepared->model->flops_per_row;
    et_model_free(whole);
    return ET_OK;
}

/* The forecast is that of the fold which was prepared last, and so counts the others' data. */
static et_status describe(const trial *self, json_t *facts, et_job_memory *memory, et_error *err) {
    const et_preparation *prepared = self->lab->folds;
    const et_forecast *forecast = &self->forecast;
    const json_t *trainer = trainer_of(prepared);
    et_speeds speeds = et_setup_speeds(self->lab->setup);
    double folds = self->lab->fold_count, scored = 0, frozen_flops;
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++)
        if (split == ET_VALIDATION ||
            et_get_bool(trainer, split == ET_TEST ? "evaluate_test_set" : "evaluate_training_set"))
            scored += prepared->splits[split].rows.count;
    ET_TRY(count_frozen_flops(&frozen_flops, prepared, err));
    double prediction = 1e6 * (et_load_seconds(forecast->evaluation, &speeds) / fmax(1, scored) +
                               frozen_flops / speeds.flops_per_second);
    int64_t parameters = prepared->model->weights.parameters;
    *memory = et_memory_of_job(&forecast->memory);
    size_t planned = et_footprint_total(&forecast->memory);
    if (json_object_update_new(facts, json_pack("{sI sf sI sf sf}", "parameters", (json_int_t)parameters,
                                                "flops", folds * forecast->flops_per_epoch, "planned_bytes",
                                                (json_int_t)planned, "expected_epoch_seconds",
                                                folds * et_epoch_seconds(forecast, &speeds), "prediction_us",
                                                prediction)) != 0)
        return et_fail_memory(err);
    ET_TRY(check_limit(self, "max_parameters", (double)parameters, "parameters", err));
    return check_limit(self, "max_prediction_us", prediction, "microseconds to predict a row", err);
}

/* ---- A leg ---- */

/* A checkpoint only saves time. One that a power cut has damaged, or left ahead of the study, is passed over.
 */
static et_status find_checkpoint(leg *self, int64_t trial_id, int64_t latest_epoch, et_error *err) {
    const char *study = et_get_text(self->of->lab->setup, "folder");
    ET_TRY(et_trial_path(&self->folder, study, trial_id, self->prepared->fold.number, "", err));
    ET_TRY(et_path_join(&self->checkpoint_path, self->folder.text, ET_TRIAL_CHECKPOINT, err));
    et_error ignored;
    if (et_checkpoint_open(&self->checkpoint, self->checkpoint_path.text, &ignored) != ET_OK ||
        !json_equal(et_get(self->checkpoint.identity, "config"), et_config_root(self->prepared->config)) ||
        et_get_int(et_get(self->checkpoint.position, "state"), "epoch") > latest_epoch)
        et_checkpoint_close(&self->checkpoint);
    return ET_OK;
}

static void close_leg(leg *self) {
    json_decref(self->trained.metrics);
    json_decref(self->identity);
    et_engine_close(&self->engine);
    et_checkpoint_close(&self->checkpoint);
    et_pool_free(&self->pool);
}

/* An epoch may hold several evaluations. */
static double score_of(const et_progress *at, int64_t epoch) {
    return at->best_epoch == epoch || at->epoch < epoch ? at->best_score : at->score;
}

/* Then the last epoch's score is known only after the run: it ends within that epoch, or evaluates once more.
 */
static bool counts_steps(const json_t *trainer) {
    return et_is_chosen(trainer, "train_steps") || et_get_int(trainer, "steps_per_checkpoint") > 0;
}

static bool is_at_end(const json_t *trainer, const et_progress *at) {
    return et_is_chosen(trainer, "train_steps") ? at->step >= et_get_int(trainer, "train_steps")
                                                : at->epoch >= et_get_int(trainer, "epochs");
}

static et_status tell_epoch(void *user, const et_event *event, et_error *err) {
    leg *self = user;
    int64_t epoch = event->progress->epoch;
    const json_t *trainer = trainer_of(self->prepared);
    bool go_on;
    if (counts_steps(trainer) && is_at_end(trainer, event->progress)) return ET_OK;
    ET_TRY(et_link_tell(self->of->link, epoch, score_of(event->progress, epoch), &go_on, err));
    if (!go_on) self->training.pause_epoch = epoch;
    return ET_OK;
}

static et_status train_with_logs(leg *self, et_callbacks *callbacks, et_error *err) {
    const et_features *features = self->prepared->features;
    const char **outputs;
    ET_NEW(&self->pool, outputs, features->output_count, err);
    for (int o = 0; o < features->output_count; o++) outputs[o] = features->outputs[o].name;
    et_history history;
    et_tensorboard *board = NULL;
    ET_TRY(et_history_open(&history, self->folder.text, err));
    et_status status = et_tensorboard_open(&board, self->folder.text, outputs, features->output_count, err);
    if (status == ET_OK) status = et_callbacks_add(callbacks, et_history_callback(&history), err);
    if (status == ET_OK) status = et_callbacks_add(callbacks, et_tensorboard_callback(board), err);
    if (status == ET_OK) status = et_train(&self->training, &self->trained, err);
    et_history_close(&history, ET_CANCELLED, err); /* which does not wait for the disk */
    return et_tensorboard_close(board, status, err);
}

/* So that any trial can be profiled or trained alone. Like its checkpoint, it does not wait for the disk. */
static et_status save_config(const leg *self, et_error *err) {
    et_path path;
    ET_TRY(et_path_join(&path, self->folder.text, "config.yaml", err));
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) return et_fail_errno(err, ET_FAILED, "create", path.text);
    et_text yaml = {0};
    et_yaml_write(&yaml, et_config_root(self->prepared->config));
    et_status status =
        yaml.failed ? et_fail_memory(err) : et_write_all(fd, path.text, yaml.data, yaml.length, err);
    et_text_free(&yaml);
    close(fd);
    return status;
}

static et_status train(leg *self, int64_t latest_epoch, int64_t pause_epoch, et_error *err) {
    const trial *of = self->of;
    ET_TRY(find_checkpoint(self, of->job->trial, latest_epoch, err));
    ET_TRY(et_make_folders(self->folder.text, err));
    et_remove_unfinished_checkpoints(self->folder.text);
    if (!self->checkpoint.identity) ET_TRY(save_config(self, err));
    ET_TRY(et_engine_start(&self->engine, self->prepared, of->options, NULL, err));
    if (!(self->identity = json_incref(self->checkpoint.identity)))
        ET_TRY(et_preparation_identity(self->prepared, &self->identity, err));
    et_ledger ledger;
    et_callbacks callbacks = {0};
    atomic_bool never = false;
    et_ledger_start(&ledger);
    if (!self->prepared->fold.count)
        ET_TRY(et_callbacks_add(&callbacks, (et_callback){ET_EVENT_EPOCH, tell_epoch, self}, err));
    et_training *training = &self->training;
    *training = et_training_of(self->prepared, &self->engine);
    training->checkpoint_path = self->checkpoint_path.text;
    training->identity = self->identity;
    training->resumed = self->checkpoint.identity ? &self->checkpoint : NULL;
    training->cancelled = of->cancelled;
    training->checkpoint_requested = &never;
    training->pause_epoch = pause_epoch;
    training->callbacks = &callbacks;
    training->ledger = &ledger;
    return train_with_logs(self, &callbacks, err);
}

/* `*reached` is where it stands at the pause, or at its end. */
static et_status run_leg(trial *self, et_preparation *prepared, int64_t latest_epoch, int64_t pause_epoch,
                         et_trained *reached, et_error *err) {
    leg work = {self, prepared, .engine.forecast = self->forecast};
    et_status status = train(&work, latest_epoch, pause_epoch, err);
    *reached = work.trained;
    close_leg(&work);
    ET_TRY(status);
    if (reached->ending == ET_INTERRUPTED) return et_fail(err, ET_CANCELLED, "interrupted");
    if (reached->ending != ET_DIVERGED) return ET_OK;
    return et_fail(err, ET_INVALID, "diverged at step %lld, in epoch %lld", (long long)reached->progress.step,
                   (long long)reached->progress.epoch);
}

/* ---- A job ---- */

static et_status train_alone(trial *self, et_error *err) {
    const et_job *job = self->job;
    et_trained reached;
    bool go_on;
    ET_TRY(run_leg(self, self->lab->folds, job->from, job->to ? job->to : INT64_MAX, &reached, err));
    const json_t *trainer = trainer_of(self->lab->folds);
    const et_progress *at = &reached.progress;
    if (reached.ending == ET_PAUSED && at->step < et_get_int(trainer, "steps_per_checkpoint"))
        return et_fail(err, ET_INVALID,
                       "it has no score at its rung, after %lld steps; lower trainer.steps_per_checkpoint",
                       (long long)at->step);
    if (reached.ending == ET_PAUSED || !(counts_steps(trainer) || reached.ending == ET_STOPPED_EARLY))
        return ET_OK;
    return et_link_tell(self->link, at->epoch, score_of(at, at->epoch), &go_on, err);
}

/* The folds take turns, an epoch each, so that a trial can be judged after any epoch. */
static et_status train_folds(trial *self, et_error *err) {
    const et_job *job = self->job;
    const et_lab *lab = self->lab;
    bool go_on = true;
    for (int64_t epoch = job->from + 1; go_on && (!job->to || epoch <= job->to); epoch++) {
        double sum = 0;
        bool any_paused = false;
        for (et_preparation *fold = lab->folds; fold < lab->folds + lab->fold_count; fold++) {
            et_trained reached;
            ET_TRY(run_leg(self, fold, epoch, epoch, &reached, err));
            sum += score_of(&reached.progress, epoch);
            any_paused |= reached.ending == ET_PAUSED;
        }
        ET_TRY(et_link_tell(self->link, epoch, sum / lab->fold_count, &go_on, err));
        go_on &= any_paused;
    }
    return ET_OK;
}

/* Where the kernel refuses, a trial's peak is that of its worker so far. */
static void forget_peak_resident(void) {
    et_error ignored;
    int fd = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (fd < 0) return;
    et_write_all(fd, "", "5", 1, &ignored);
    close(fd);
}

static et_status train_and_measure(trial *self, json_t *facts, et_error *err) {
    et_gauge gauge;
    et_gauge_start(&gauge, 1);
    forget_peak_resident();
    double started = et_now();
    ET_TRY(self->lab->folds->fold.count ? train_folds(self, err) : train_alone(self, err));
    double lost_share = fmin(1, et_gauge_read(&gauge).own_lost / (et_now() - started));
    ET_TRY(et_json_set(facts, "lost_share", json_real(lost_share), err));
    return et_json_set(facts, "peak_bytes", json_integer((json_int_t)et_peak_resident_bytes()), err);
}

static et_status run(trial *self, json_t *facts, et_error *err) {
    et_lab *lab = self->lab;
    et_job_memory memory;
    ET_TRY(open_lab(lab, err));
    ET_TRY(et_trial_options(&self->options, lab->setup, self->job->params, err));
    for (int i = lab->fold_count; i-- > 0;) ET_TRY(prepare(self, &lab->folds[i], err));
    ET_TRY(describe(self, facts, &memory, err));
    ET_TRY(et_link_ask_for_room(self->link, json_incref(facts), memory, err));
    json_object_clear(facts);
    return train_and_measure(self, facts, err);
}

et_status et_trial_run(et_lab *lab, const et_job *job, et_channel *link, const atomic_bool *cancelled,
                       json_t *facts, et_error *err) {
    trial self = {lab, job, link, .cancelled = cancelled};
    et_status status = run(&self, facts, err);
    if (status == ET_INVALID) et_hide_assignments(et_get(self.options, "set"), err);
    json_decref(self.options);
    return status;
}

/* ---- Afterwards ---- */

static et_status save_model(leg *self, int64_t trial_id, const json_t *params, const char *folder,
                            bool *saved, et_error *err) {
    trial *of = self->of;
    ET_TRY(open_lab(of->lab, err));
    et_preparation *prepared = self->prepared = of->lab->folds;
    ET_TRY(et_trial_options(&of->options, of->lab->setup, params, err));
    ET_TRY(prepare(of, prepared, err));
    ET_TRY(find_checkpoint(self, trial_id, INT64_MAX, err));
    if (!self->checkpoint.identity) return ET_OK;
    ET_TRY(et_engine_start(&self->engine, prepared, of->options, NULL, err));
    et_buffer *weights = self->engine.executor.weights;
    *saved = self->checkpoint.buffers[ET_SAVED_BEST].size <= et_buffer_bytes(weights);
    if (!*saved) return ET_OK;
    et_buffer_write(weights, 0, self->checkpoint.buffers[ET_SAVED_BEST].data,
                    self->checkpoint.buffers[ET_SAVED_BEST].size);
    return et_model_save(prepared->model, weights,
                         &(et_provenance){prepared->tables[ET_TRAINING]->digest, prepared->files}, folder,
                         err);
}

et_status et_trial_save_model(et_lab *lab, int64_t trial_id, const json_t *params, const char *folder,
                              bool *saved, et_error *err) {
    trial of = {.lab = lab};
    leg work = {.of = &of};
    *saved = false;
    et_status status = save_model(&work, trial_id, params, folder, saved, err);
    close_leg(&work);
    json_decref(of.options);
    return status;
}
