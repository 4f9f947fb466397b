#include "api/study/legs.h"

#include "api/prepare/engine.h"
#include "api/study/study_folder.h"
#include "base/json.h"
#include "report/logs.h"

#include <fcntl.h>
#include <unistd.h>

/* One fold's training, from its checkpoint to a pause. */
typedef struct {
    const et_course *of;
    et_preparation *prepared;
    et_path folder, checkpoint_path;
    et_checkpoint checkpoint;
    json_t *identity;
    et_engine engine;
    et_ledger ledger;
    et_callbacks callbacks;
    atomic_bool never;
    et_training training;
    et_trained trained;
} leg;

/* ---- A leg ---- */

/* A checkpoint only saves time. One that a power cut has damaged, or left ahead of the study, is passed over.
 */
static et_status find_checkpoint(leg *self, int64_t latest_epoch, et_error *err) {
    ET_TRY(
        et_trial_path(&self->folder, self->of->study, self->of->trial, self->prepared->fold.number, "", err));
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
    const json_t *trainer = et_section_of(self->prepared, "trainer");
    bool go_on;
    if (counts_steps(trainer) && is_at_end(trainer, event->progress)) return ET_OK;
    ET_TRY(et_link_tell(self->of->link, epoch, score_of(event->progress, epoch), &go_on, err));
    if (!go_on) self->training.pause_epoch = epoch;
    return ET_OK;
}

static et_status train_with_logs(leg *self, et_error *err) {
    et_logs logs;
    et_status status =
        et_logs_open(&logs, self->folder.text, self->prepared->features, &self->callbacks, err);
    if (status == ET_OK) status = et_train(&self->training, &self->trained, err);
    return et_logs_close(&logs, false, status, err);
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
    const et_course *of = self->of;
    ET_TRY(find_checkpoint(self, latest_epoch, err));
    ET_TRY(et_make_folders(self->folder.text, err));
    et_remove_unfinished_checkpoints(self->folder.text);
    if (!self->checkpoint.identity) ET_TRY(save_config(self, err));
    ET_TRY(et_engine_start(&self->engine, self->prepared, of->options, NULL, err));
    if (!(self->identity = json_incref(self->checkpoint.identity)))
        ET_TRY(et_preparation_identity(self->prepared, &self->identity, err));
    et_ledger_start(&self->ledger);
    if (!self->prepared->fold.count)
        ET_TRY(et_callbacks_add(&self->callbacks, (et_callback){ET_EVENT_EPOCH, tell_epoch, self}, err));
    et_training *training = &self->training;
    *training = et_training_of(self->prepared, &self->engine);
    training->checkpoint_path = self->checkpoint_path.text;
    training->identity = self->identity;
    training->resumed = self->checkpoint.identity ? &self->checkpoint : NULL;
    training->cancelled = of->cancelled;
    training->checkpoint_requested = &self->never;
    training->pause_epoch = pause_epoch;
    training->callbacks = &self->callbacks;
    training->ledger = &self->ledger;
    return train_with_logs(self, err);
}

/* `*reached` is where it stands at the pause, or at its end. */
static et_status run_leg(const et_course *course, et_preparation *prepared, int64_t latest_epoch,
                         int64_t pause_epoch, et_trained *reached, et_error *err) {
    leg work = {course, prepared, .engine.forecast = course->forecast};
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

static et_status train_alone(const et_course *course, const et_job *job, et_preparation *prepared,
                             et_error *err) {
    et_trained reached;
    bool go_on;
    ET_TRY(run_leg(course, prepared, job->from, job->to ? job->to : INT64_MAX, &reached, err));
    const json_t *trainer = et_section_of(prepared, "trainer");
    const et_progress *at = &reached.progress;
    if (reached.ending == ET_PAUSED && at->step < et_get_int(trainer, "steps_per_checkpoint"))
        return et_fail(err, ET_INVALID,
                       "it has no score at its rung, after %lld steps; lower trainer.steps_per_checkpoint",
                       (long long)at->step);
    if (reached.ending == ET_PAUSED || !(counts_steps(trainer) || reached.ending == ET_STOPPED_EARLY))
        return ET_OK;
    return et_link_tell(course->link, at->epoch, score_of(at, at->epoch), &go_on, err);
}

/* The folds take turns, an epoch each, so that a trial can be judged after any epoch. */
static et_status train_folds(const et_course *course, const et_job *job, et_preparation *folds,
                             int fold_count, et_error *err) {
    bool go_on = true;
    for (int64_t epoch = job->from + 1; go_on && (!job->to || epoch <= job->to); epoch++) {
        double sum = 0;
        bool any_paused = false;
        for (et_preparation *fold = folds; fold < folds + fold_count; fold++) {
            et_trained reached;
            ET_TRY(run_leg(course, fold, epoch, epoch, &reached, err));
            sum += score_of(&reached.progress, epoch);
            any_paused |= reached.ending == ET_PAUSED;
        }
        ET_TRY(et_link_tell(course->link, epoch, sum / fold_count, &go_on, err));
        go_on &= any_paused;
    }
    return ET_OK;
}

et_status et_run_legs(const et_course *course, const et_job *job, et_preparation *folds, int fold_count,
                      et_error *err) {
    return folds->fold.count ? train_folds(course, job, folds, fold_count, err)
                             : train_alone(course, job, folds, err);
}

/* ---- Afterwards ---- */

static et_status save_model(leg *self, const char *folder, bool *saved, et_error *err) {
    et_preparation *prepared = self->prepared;
    ET_TRY(find_checkpoint(self, INT64_MAX, err));
    if (!self->checkpoint.identity) return ET_OK;
    ET_TRY(et_engine_start(&self->engine, prepared, self->of->options, NULL, err));
    et_buffer *weights = self->engine.executor.weights;
    *saved = self->checkpoint.buffers[ET_SAVED_BEST].size <= et_buffer_bytes(weights);
    if (!*saved) return ET_OK;
    et_buffer_write(weights, 0, self->checkpoint.buffers[ET_SAVED_BEST].data,
                    self->checkpoint.buffers[ET_SAVED_BEST].size);
    return et_model_save(prepared->model, weights,
                         &(et_provenance){prepared->tables[ET_TRAINING]->digest, prepared->files}, folder,
                         err);
}

et_status et_save_leg(const et_course *course, et_preparation *prepared, const char *folder, bool *saved,
                      et_error *err) {
    leg work = {course, .prepared = prepared};
    et_status status = save_model(&work, folder, saved, err);
    close_leg(&work);
    return status;
}
