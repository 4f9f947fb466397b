/* etude_tune: from a data file, or a program, to a study folder. */
#include "api/cluster.h"
#include "api/study/speeds.h"
#include "api/study/study_setup.h"
#include "api/study/winners.h"
#include "base/json.h"
#include "base/machine.h"
#include "report/leaderboard.h"
#include "report/study.h"
#include "tune/coordinator.h"
#include "tune/relay.h"

#include <math.h>

static const et_schema tune_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_NULLABLE | ET_KEY_ONE_OR_LIST},
                             {"program", ET_KEY_TEXT, ET_KEY_LIST, .fallback = "[]"},
                             {"output", ET_KEY_TEXT, .fallback = "study"},
                             {"overwrite", ET_KEY_BOOL, .fallback = "false"},
                             {"resume", ET_KEY_BOOL, .fallback = "false"},
                             {"time_limit", ET_KEY_REAL, ET_KEY_NULLABLE, .max = INFINITY},
                             {"trials", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1e9},
                             {"jobs", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1024},
                             {"k_fold", ET_KEY_INT, ET_KEY_NULLABLE, .min = 2, .max = 1000},
                             {"ensemble", ET_KEY_BOOL, .fallback = "false"},
                             {0}},
    .includes = ET_SCHEMAS(&et_run_options),
};

typedef struct {
    etude_context *context;
    const json_t *options;
    double started, deadline;
    et_study_folder folder;
    et_study_setup setup;
    et_study *study;
    et_winners winners;
    et_leaderboard board;
    double delivery_seconds, estimated_at;
    bool finished, interrupted;
    json_t *summary;
} tuning;

static const json_t *executor_of(const tuning *work) {
    return et_get(et_get(work->setup.shared, "search"), "executor");
}

/* Once asked for, it stays, so that a later sitting does not throw the candidates away. */
static et_status wants_ensemble(bool *out, const tuning *work, et_error *err) {
    et_logbook *book = et_study_logbook(work->study);
    json_t *about;
    if (et_get_bool(work->options, "ensemble")) ET_TRY(et_logbook_put(book, "ensemble", json_true(), err));
    ET_TRY(et_logbook_about(book, &about, err));
    *out = et_get_bool(about, "ensemble");
    json_decref(about);
    return ET_OK;
}

static et_status open_study(tuning *work, et_error *err) {
    const json_t *options = work->options;
    work->deadline = work->started + et_seconds_allowed(options, executor_of(work));
    et_study_options wanted = {et_get(work->setup.shared, "search"), work->setup.identity, work->setup.seed,
                               et_get_int(options, "trials"), isfinite(work->deadline)};
    ET_TRY(et_study_folder_claim(&work->folder, err));
    ET_TRY(et_study_open(&work->study, work->folder.logbook.text, &wanted, err));
    ET_TRY(et_remove_tree(work->folder.summary.text, err));
    work->winners = (et_winners){work->study, work->setup.shared, .folder = &work->folder};
    ET_TRY(wants_ensemble(&work->winners.for_ensemble, work, err));
    return et_study_calibrate(work->setup.shared, et_study_logbook(work->study), err);
}

/* A study that only a clock ends would otherwise spend all of its time on trials that fail. */
static bool is_hopeless(const tuning *work) {
    return work->winners.first_failures == ET_FIRST_TRIALS && !et_study_budget(work->study) &&
           !et_study_leader(work->study);
}

/* The time limit covers the delivery too. */
static et_status watch(void *user, bool *stop, et_error *err) {
    const double seconds_per_estimate = 0.25;
    tuning *work = user;
    double now = et_now();
    ET_TRY(et_winners_review(&work->winners, err));
    if (isfinite(work->deadline) && now - work->estimated_at > seconds_per_estimate) {
        work->estimated_at = now;
        ET_TRY(et_delivery_seconds(&work->delivery_seconds, &work->winners, err));
    }
    *stop |= now + work->delivery_seconds >= work->deadline || is_hopeless(work);
    return et_leaderboard_update(&work->board, et_study_logbook(work->study), et_study_budget(work->study),
                                 err);
}

static et_status open_workers(et_workers **out, const tuning *work, et_error *err) {
    etude_context *context = work->context;
    return context->comm ? et_relayed_workers(out, context->comm, work->setup.jobs, &context->cancelled, err)
                         : et_local_workers(out, work->setup.jobs, err);
}

static et_status run_trials(tuning *work, et_error *err) {
    et_coordination plan = {.study = work->study,
                            .greeting = work->setup.shared,
                            .room = work->setup.room,
                            .typical = work->setup.typical,
                            .patience = et_get_real(executor_of(work), "trial_timeout_s"),
                            .cancelled = &work->context->cancelled,
                            .watch = watch,
                            .user = work};
    ET_TRY(et_check_same_study(work->context->comm, work->options, work->setup.may_mix_precision, err));
    ET_TRY(open_workers(&plan.workers, work, err));
    work->board = et_leaderboard_on(work->context->display);
    et_status status = et_coordinate(&plan, &work->finished, err);
    plan.workers->close(plan.workers);
    if (work->context->comm) status = et_leave_workers(work->context, status, err);
    /* An interrupted study still delivers its best, unless it is interrupted again. */
    work->interrupted = atomic_exchange(&work->context->cancelled, false);
    return status;
}

static et_status explain_no_winner(const tuning *work, et_error *err) {
    json_t *trials;
    if (work->interrupted)
        return et_fail(err, ET_CANCELLED,
                       "interrupted before any trial had a score; --resume goes on from here");
    et_trial_order order = is_hopeless(work) ? ET_TRIALS_BY_ID : ET_TRIALS_BY_SCORE;
    ET_TRY(et_logbook_trials(et_study_logbook(work->study), order, 1, &trials, err));
    const json_t *first = json_array_get(trials, 0);
    if (et_text_is(first, "status", "failed"))
        et_error_set(
            err,
            "every trial failed, so there is no winner; `etude trials` gives each reason. Trial %lld: %s",
            (long long)et_get_int(first, "id"), et_get_text(first, "reason"));
    else
        et_error_set(err, "the time was up before any trial had a score; --resume goes on from here");
    json_decref(trials);
    return ET_FAILED;
}

static et_status deliver(tuning *work, et_error *err) {
    const char *status = work->interrupted ? "interrupted" : work->finished ? "completed" : "time_limit";
    if (!et_study_leader(work->study)) {
        ET_TRY(et_remove_tree(work->folder.best.text, err));
        return explain_no_winner(work, err);
    }
    ET_TRY(et_summarise_study(&work->summary, et_study_logbook(work->study), err));
    json_t *summary = work->summary;
    ET_TRY(et_json_set(summary, "status", json_string(status), err));
    ET_TRY(et_json_set(summary, "study", et_json_text(work->folder.path), err));
    ET_TRY(et_deliver_best(&work->winners, work->context, summary, err));
    if (work->winners.for_ensemble && !work->interrupted)
        ET_TRY(et_deliver_ensemble(&work->winners, work->options, work->deadline, &work->context->notices,
                                   summary, err));
    ET_TRY(et_json_set(summary, "seconds", json_pack("{sf}", "total", et_now() - work->started), err));
    ET_TRY(et_json_save(summary, work->folder.summary.text, err));
    et_deliver(work->context, summary);
    et_report_study(&work->context->result_text, summary);
    return work->interrupted
               ? et_fail(err, ET_CANCELLED,
                         "interrupted; the best trial so far is saved, and --resume goes on from here")
               : ET_OK;
}

static et_status run_stages(tuning *work, et_error *err) {
    const json_t *options = work->options;
    if (et_get_bool(options, "resume") && et_get_bool(options, "overwrite"))
        return et_fail(err, ET_INVALID,
                       "--resume keeps a study and --overwrite replaces it; give one of the two");
    ET_TRY(et_study_folder_open(&work->folder, et_get_text(options, "output"), et_old_run_of(options), err));
    ET_TRY(et_study_set_up(&work->setup, options, &work->context->notices, err));
    if (work->context->cancelled) return et_fail(err, ET_CANCELLED, "interrupted before the study began");
    ET_TRY(open_study(work, err));
    ET_TRY(run_trials(work, err));
    return deliver(work, err);
}

static et_status tune(etude_context *context, const json_t *options, et_error *err) {
    if (et_comm_rank(context->comm) > 0) {
        ET_TRY(et_check_same_study(context->comm, options, false, err));
        return et_relay(context->comm, &context->cancelled, err);
    }
    et_comm_step_out(context->comm, &context->cancelled);
    tuning work = {context, options, .started = et_now()};
    et_status status = run_stages(&work, err);
    json_decref(work.summary);
    et_study_close(work.study);
    et_study_setup_free(&work.setup);
    et_study_folder_close(&work.folder);
    return status;
}

etude_status etude_tune(etude_context *context, const char *options) {
    return et_run_on_workers(context, &(et_command){&tune_options, tune}, options);
}
