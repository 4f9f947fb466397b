/* etude_study: a study whose trials the caller runs. */
#include "etude/study.h"

#include "api/context.h"
#include "api/options.h"
#include "api/study/study_folder.h"
#include "api/study/trial_list.h"
#include "base/json.h"
#include "base/machine.h"
#include "report/leaderboard.h"
#include "tune/hyperopt.h"
#include "tune/record.h"
#include "tune/study.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const et_schema study_options = {
    .name = "options",
    .keys = (const et_key[]){{"hyperopt", ET_KEY_ANY, .flags = ET_KEY_REQUIRED},
                             {"output", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {"resume", ET_KEY_BOOL, .fallback = "false"},
                             {"seed", ET_KEY_INT, ET_KEY_NULLABLE, .max = 0x1p53},
                             {"trials", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e9},
                             {"time_limit", ET_KEY_REAL, ET_KEY_NULLABLE, .max = INFINITY},
                             {"identity", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE},
                             {0}},
};

typedef struct {
    int64_t trial;
    double since;
} open_job;

struct etude_study {
    et_config *options;
    json_t *search, *identity;
    et_study_folder folder;
    et_study *study;
    double deadline;
    et_text params;
    et_leaderboard board;
    open_job *jobs;
    size_t job_count;
};

/* The arguments of any call. */
typedef struct {
    etude_study *self;
    const char *text;
    etude_job *job;
    int64_t trial, epoch;
    double score;
    bool go_on;
    etude_status outcome;
} arguments;

static etude_status run(etude_context *context, et_call_body *body, arguments *call) {
    if (!call->self) return et_end_call(context, et_fail(&context->error, ET_INVALID, "the study is NULL"));
    return et_run_call(context, body, call);
}

/* ---- Life ---- */

static et_status refuse_keys_of_tune(const json_t *search, et_error *err) {
    static const char *const keys[] = {"max_concurrent_trials", "trial_timeout_s", "max_parameters",
                                       "max_prediction_us"};
    const json_t *executor = et_get(search, "executor");
    const char *found = et_is_chosen(search, "output_feature")                ? "output_feature"
                        : et_get_int(executor, "cpu_resources_per_trial") > 1 ? "cpu_resources_per_trial"
                                                                              : NULL;
    for (size_t i = 0; i < ET_COUNT(keys); i++)
        if (et_is_chosen(executor, keys[i])) found = keys[i];
    if (!found) return ET_OK;
    return et_fail(err, ET_INVALID, "hyperopt: `%s` is only for trials that Etude runs itself; leave it out",
                   found);
}

static et_status open_folder(etude_study *self, const json_t *options, et_error *err) {
    bool resume = et_get_bool(options, "resume"), overwrite = et_get_bool(options, "overwrite");
    const char *path = et_get_text(options, "output");
    if (resume && overwrite)
        return et_fail(err, ET_INVALID,
                       "`resume` keeps a study and `overwrite` replaces it; give one of the two");
    if (!path)
        return resume ? et_fail(err, ET_INVALID, "`resume` needs the study's folder, as `output`") : ET_OK;
    ET_TRY(et_study_folder_open(&self->folder, path, et_old_run_of(options), err));
    return et_study_folder_claim(&self->folder, err);
}

static et_status open_study(etude_context *context, void *user, et_error *err) {
    arguments *call = user;
    ET_ALLOC(call->self, calloc(1, sizeof *call->self), err);
    etude_study *self = call->self;
    ET_TRY(et_read_options(&self->options, &study_options, call->text, err));
    const json_t *options = et_config_root(self->options);
    ET_TRY(et_hyperopt_resolve(&self->search, self->options, err));
    if (!json_object_size(et_get(self->search, "parameters")))
        return et_fail(err, ET_INVALID, "hyperopt.parameters: a study needs at least one");
    ET_TRY(refuse_keys_of_tune(self->search, err));
    ET_TRY(et_hyperopt_choose(self->search, 0, err));
    ET_ALLOC(self->identity, json_pack("{sO}", "identity", et_get(options, "identity")), err);
    self->deadline = et_now() + et_seconds_allowed(options, et_get(self->search, "executor"));
    et_study_options wanted = {self->search, self->identity,
                               et_is_chosen(options, "seed") ? (uint64_t)et_get_int(options, "seed") : 42,
                               et_get_int(options, "trials"), isfinite(self->deadline)};
    ET_TRY(open_folder(self, options, err));
    self->board = et_leaderboard_on(context->display);
    return et_study_open(&self->study, self->folder.path ? self->folder.logbook.text : NULL, &wanted, err);
}

etude_status etude_study_open(etude_context *context, const char *options, etude_study **out) {
    arguments call = {.text = options};
    etude_status status = et_run_call(context, open_study, &call);
    *out = status == ETUDE_OK ? call.self : NULL;
    if (status != ETUDE_OK) etude_study_free(call.self);
    return status;
}

void etude_study_free(etude_study *study) {
    if (!study) return;
    et_study_close(study->study);
    et_study_folder_close(&study->folder);
    json_decref(study->search);
    json_decref(study->identity);
    et_config_free(study->options);
    et_text_free(&study->params);
    free(study->jobs);
    free(study);
}

/* ---- Jobs ---- */

/* The table stays on the screen between calls, until the study is finished. */
static et_status show_progress(etude_context *context, etude_study *self, et_error *err) {
    if (!context->display) return ET_OK;
    if (!self->job_count) {
        et_progress_finish(context->display);
        return ET_OK;
    }
    if (self->board.display != context->display) self->board = et_leaderboard_on(context->display);
    return et_leaderboard_update(&self->board, et_study_logbook(self->study), et_study_budget(self->study),
                                 err);
}

static et_status hand_out(const arguments *call, et_error *err) {
    etude_study *self = call->self;
    if (!call->job || call->job->size < sizeof *call->job)
        return et_fail(err, ET_INVALID, "set the job's `size` to sizeof(etude_job); this release's is %zu",
                       sizeof *call->job);
    size_t size = call->job->size;
    memset(call->job, 0, size); /* with the fields of a later release */
    *call->job = (etude_job){size, .params = "{}"};
    if (et_now() >= self->deadline) return ET_OK;
    open_job *jobs;
    ET_ALLOC(jobs, reallocarray(self->jobs, self->job_count + 1, sizeof *jobs), err);
    self->jobs = jobs;
    et_job job;
    ET_TRY(et_study_ask(self->study, &job, err));
    if (job.answer != ET_STUDY_JOB) return ET_OK;
    et_text_free(&self->params);
    et_json_write(&self->params, job.params, JSON_COMPACT);
    json_decref(job.params);
    if (self->params.failed) {
        ET_TRY(et_study_put_back(self->study, job.trial, err));
        return et_fail_memory(err);
    }
    jobs[self->job_count++] = (open_job){job.trial, et_now()};
    *call->job = (etude_job){size, job.trial, self->params.data, job.from, job.to};
    return ET_OK;
}

static et_status ask(etude_context *context, void *user, et_error *err) {
    const arguments *call = user;
    ET_TRY(hand_out(call, err));
    return show_progress(context, call->self, err);
}

etude_status etude_study_ask(etude_context *context, etude_study *study, etude_job *job) {
    return run(context, ask, &(arguments){study, .job = job});
}

static et_status tell(etude_context *context, void *user, et_error *err) {
    arguments *call = user;
    if (call->epoch < 1 || call->epoch > ET_MOST_EPOCHS)
        return et_fail(err, ET_INVALID, "trial %lld: an epoch is from 1 to %d, and this is %lld",
                       (long long)call->trial, ET_MOST_EPOCHS, (long long)call->epoch);
    ET_TRY(et_study_tell(call->self->study, call->trial, call->epoch, call->score, &call->go_on, err));
    return show_progress(context, call->self, err);
}

etude_status etude_study_tell(etude_context *context, etude_study *study, int64_t trial, int64_t epoch,
                              double score, bool *go_on) {
    arguments call = {study, .trial = trial, .epoch = epoch, .score = score};
    etude_status status = run(context, tell, &call);
    if (go_on) *go_on = status == ETUDE_OK && call.go_on;
    return status;
}

static et_status end(etude_context *context, void *user, et_error *err) {
    (void)context;
    const arguments *call = user;
    etude_study *self = call->self;
    for (size_t i = 0; i < self->job_count; i++) {
        if (self->jobs[i].trial != call->trial) continue;
        ET_TRY(et_study_note(self->study, call->trial, et_now() - self->jobs[i].since, NULL, err));
        self->jobs[i] = self->jobs[--self->job_count];
        break;
    }
    if (call->outcome == ETUDE_OK) return et_study_end(self->study, call->trial, err);
    if (call->outcome == ETUDE_CANCELLED) return et_study_put_back(self->study, call->trial, err);
    return et_study_fail(self->study, call->trial, call->text ? call->text : "no reason was given", err);
}

etude_status etude_study_end(etude_context *context, etude_study *study, int64_t trial, etude_status outcome,
                             const char *reason) {
    return run(context, end, &(arguments){study, reason, .trial = trial, .outcome = outcome});
}

static et_status list(etude_context *context, void *user, et_error *err) {
    const arguments *call = user;
    if (context->display) et_progress_finish(context->display);
    return et_list_trials(context, et_study_logbook(call->self->study), false, err);
}

etude_status etude_study_trials(etude_context *context, etude_study *study) {
    return run(context, list, &(arguments){.self = study});
}
