#include "tune/coordinator.h"

#include "base/json.h"
#include "base/machine.h"
#include "base/pool.h"
#include "config/config.h"

#include <math.h>
#include <stdio.h>

static const double TICK_SECONDS = 0.05;
static const double SECONDS_TO_SAVE = 5; /* for a trial that is interrupted */

typedef enum {
    EMPTY,
    IDLE,
    PREPARING,
    QUEUED, /* for memory */
    TRAINING
} seat_state;

/* A worker's place, and its job. */
typedef struct {
    seat_state state;
    int64_t trial, ticket; /* jobs get memory in the order of their tickets */
    et_job_memory memory;
    bool has_waited;
    double heard;               /* when it last spoke, or was let go on */
    double preparing, training; /* the job's seconds so far; the second up to its latest score */
    int64_t epochs;             /* that it has told of in this job */
} seat;

typedef struct {
    const et_coordination *plan;
    et_study *study;
    et_workers *workers;
    et_pool pool;
    seat *seats;
    int64_t tickets;
    json_t *crashed;        /* a set of the trials whose worker has died once */
    bool any_heard;         /* so workers can be started at all */
    double longest_epoch;   /* expected or measured */
    double now, stopped_at; /* the second is INFINITY until the study is interrupted */
    bool exhausted;
} coordinator;

static int place_of(const coordinator *self, const seat *worker) {
    return (int)(worker - self->seats);
}

static bool has_job(const seat *worker) {
    return worker->state >= PREPARING;
}

#define EACH_SEAT(self, worker)                                                                              \
    for (seat *worker = (self)->seats; worker < (self)->seats + (self)->workers->count; worker++) // NOLINT

/* Takes `message`. */
static et_status send_to(coordinator *self, const seat *worker, json_t *message, et_error *err) {
    et_status status = message ? self->workers->send(self->workers, place_of(self, worker), message, err)
                               : et_fail_memory(err);
    json_decref(message);
    return status;
}

/* Takes `facts`. */
static et_status note(coordinator *self, const seat *worker, double seconds, json_t *facts, et_error *err) {
    et_status status =
        facts ? et_study_note(self->study, worker->trial, seconds, facts, err) : et_fail_memory(err);
    json_decref(facts);
    return status;
}

static json_t *pace_of(const seat *worker) {
    return json_pack("{sf}", "epoch_seconds", worker->training / (double)worker->epochs);
}

/* ---- The end of a job ---- */

static void dismiss(coordinator *self, seat *worker) {
    self->workers->stop(self->workers, place_of(self, worker), ET_KILL_WORKER);
    *worker = (seat){.state = EMPTY};
}

static et_status end_job(coordinator *self, seat *worker, et_job_outcome outcome, const char *reason,
                         et_error *err) {
    double seconds =
        worker->preparing + worker->training + (worker->state == QUEUED ? 0 : self->now - worker->heard);
    json_t *facts = worker->epochs > 1        ? pace_of(worker)
                    : worker->state == QUEUED ? json_pack("{sn}", "waiting_for")
                                              : json_object();
    ET_TRY(note(self, worker, seconds, facts, err));
    worker->state = IDLE;
    if (outcome == ET_JOB_DONE) return et_study_end(self->study, worker->trial, err);
    if (outcome == ET_JOB_FAILED) return et_study_fail(self->study, worker->trial, reason, err);
    ET_TRY(et_study_put_back(self->study, worker->trial, err));
    return outcome == ET_JOB_IMPOSSIBLE ? et_fail(err, ET_FAILED, "%s", reason) : ET_OK;
}

static et_status abort_job(coordinator *self, seat *worker, et_job_outcome outcome, const char *reason,
                           et_error *err) {
    et_status status = has_job(worker) ? end_job(self, worker, outcome, reason, err) : ET_OK;
    dismiss(self, worker);
    return status;
}

/* A worker may die through no fault of its trial's, so the trial gets a second chance. */
static et_status on_death(coordinator *self, seat *worker, const char *reason, et_error *err) {
    char trial[32];
    snprintf(trial, sizeof trial, "%lld", (long long)worker->trial);
    et_job_outcome outcome = self->any_heard ? ET_JOB_FAILED : ET_JOB_IMPOSSIBLE;
    if (!et_get(self->crashed, trial) || isfinite(self->stopped_at)) outcome = ET_JOB_INTERRUPTED;
    if (has_job(worker)) ET_TRY(et_json_set(self->crashed, trial, json_true(), err));
    et_error text;
    et_error_set(&text, "%s: %s", self->any_heard ? "crashed twice" : "no trial can start", reason);
    return abort_job(self, worker, outcome, text.message, err);
}

static const char *reason_in(const json_t *message) {
    const char *reason = et_get_text(message, "reason");
    return reason ? reason : "the worker gave no reason";
}

static et_status on_ended(coordinator *self, seat *worker, const json_t *message, et_error *err) {
    const json_t *facts = et_get(message, "facts");
    if (json_object_size(facts)) ET_TRY(et_study_note(self->study, worker->trial, 0, facts, err));
    return (et_get_bool(message, "spent") ? abort_job : end_job)(
        self, worker, (et_job_outcome)et_get_int(message, "outcome"), reason_in(message), err);
}

/* ---- Its course ---- */

static et_status on_planned(coordinator *self, seat *worker, const json_t *message, et_error *err) {
    const json_t *facts = et_get(message, "facts");
    worker->memory =
        (et_job_memory){(size_t)et_get_int(message, "bytes"), (size_t)et_get_int(message, "idle_bytes")};
    worker->preparing = self->now - worker->heard;
    worker->state = QUEUED;
    self->longest_epoch = fmax(self->longest_epoch, et_get_real(facts, "expected_epoch_seconds"));
    return et_study_note(self->study, worker->trial, 0, facts, err);
}

static et_status on_score(coordinator *self, seat *worker, const json_t *message, et_error *err) {
    double score = json_is_number(et_get(message, "score")) ? et_get_real(message, "score") : NAN;
    self->longest_epoch = fmax(self->longest_epoch, self->now - worker->heard);
    worker->training += self->now - worker->heard;
    worker->heard = self->now;
    if (worker->epochs++ == 0) ET_TRY(note(self, worker, 0, pace_of(worker), err));
    bool go_on;
    ET_TRY(et_study_tell(self->study, worker->trial, et_get_int(message, "epoch"), score, &go_on, err));
    return send_to(self, worker, json_pack("{sb}", "go", go_on), err);
}

static et_status on_message(coordinator *self, seat *worker, const json_t *message, et_error *err) {
    if (et_text_is(message, "type", "died")) return on_death(self, worker, reason_in(message), err);
    if (!et_link_understands(message))
        return et_fail(err, ET_FAILED,
                       "a worker sent an unknown message; every worker must run the same version of Etude");
    self->any_heard = true;
    if (!has_job(worker)) return ET_OK;
    if (et_text_is(message, "type", "planned")) return on_planned(self, worker, message, err);
    if (et_text_is(message, "type", "score")) return on_score(self, worker, message, err);
    return on_ended(self, worker, message, err);
}

static et_status listen_once(coordinator *self, et_error *err) {
    const double long_pause = 5;
    int place = 0;
    json_t *message;
    double before = self->now;
    ET_TRY(self->workers->receive(self->workers, TICK_SECONDS, &place, &message, err));
    self->now = et_now();
    /* While this process was suspended, its workers could get no answer. */
    if (self->now - before > long_pause) EACH_SEAT(self, worker) worker->heard += self->now - before;
    et_status status = message ? on_message(self, &self->seats[place], message, err) : ET_OK;
    json_decref(message);
    return status;
}

/* Before its first epoch a job may have much else to do, such as running a frozen encoder over all rows. */
static double patience_with(const coordinator *self, const seat *worker) {
    if (self->plan->patience > 0) return self->plan->patience;
    return fmax(worker->epochs ? 300 : 3600, 30 * self->longest_epoch);
}

static et_status end_silent_jobs(coordinator *self, et_error *err) {
    EACH_SEAT(self, worker) {
        double patience = patience_with(self, worker);
        if (!has_job(worker) || worker->state == QUEUED || self->now - worker->heard <= patience) continue;
        et_error reason;
        et_error_set(&reason,
                     "hung: no epoch ended in %.4g s; hyperopt.executor.trial_timeout_s sets that limit",
                     patience);
        ET_TRY(abort_job(self, worker, ET_JOB_FAILED, reason.message, err));
    }
    return ET_OK;
}

/* ---- Memory ---- */

static bool are_neighbours(const coordinator *self, const seat *a, const seat *b) {
    const int *hosts = self->workers->hosts;
    return a != b && (!hosts || hosts[place_of(self, a)] == hosts[place_of(self, b)]);
}

/* What the others on a worker's host hold, and do. */
typedef struct {
    size_t held;
    bool any_alive, any_training, any_ahead; /* the last: in the queue */
} neighbourhood;

static neighbourhood around(const coordinator *self, const seat *worker) {
    neighbourhood others = {0};
    EACH_SEAT(self, other) {
        if (!are_neighbours(self, worker, other) || other->state == EMPTY) continue;
        others.held += other->state == TRAINING ? other->memory.bytes : other->memory.idle_bytes;
        others.any_alive = true;
        others.any_training |= other->state == TRAINING;
        others.any_ahead |=
            other->state == QUEUED && (worker->state != QUEUED || other->ticket < worker->ticket);
    }
    return others;
}

static et_status show_waiting(coordinator *self, seat *worker, neighbourhood others, et_error *err) {
    const double mebibyte = 1 << 20;
    if (worker->has_waited) return ET_OK;
    worker->has_waited = true;
    json_t *cause = json_sprintf("memory: it needs %.0f MiB, and other trials hold %.0f of %.0f MiB",
                                 (double)worker->memory.bytes / mebibyte, (double)others.held / mebibyte,
                                 (double)self->plan->room / mebibyte);
    return note(self, worker, 0, json_pack("{so}", "waiting_for", cause), err);
}

/* A job that has been planned fits by itself, so when nothing trains, other workers make way for it. */
static et_status admit(coordinator *self, seat *worker, et_error *err) {
    neighbourhood others = around(self, worker);
    bool fits = others.held + worker->memory.bytes <= self->plan->room;
    if (others.any_ahead || (!fits && others.any_training)) return show_waiting(self, worker, others, err);
    EACH_SEAT(self, other) {
        if (fits || !are_neighbours(self, worker, other)) continue;
        ET_TRY(abort_job(self, other, ET_JOB_INTERRUPTED, "", err));
        fits = around(self, worker).held + worker->memory.bytes <= self->plan->room;
    }
    if (worker->has_waited) ET_TRY(note(self, worker, 0, json_pack("{sn}", "waiting_for"), err));
    worker->state = TRAINING;
    worker->heard = self->now;
    return send_to(self, worker, json_pack("{sb}", "go", true), err);
}

static bool has_room_to_start(const coordinator *self, const seat *worker) {
    neighbourhood others = around(self, worker);
    return !others.any_alive ||
           (!others.any_ahead && others.held + self->plan->typical.bytes <= self->plan->room);
}

/* ---- The loop ---- */

static et_status start_job(coordinator *self, seat *worker, const et_job *job, et_error *err) {
    bool is_new = worker->state == EMPTY;
    *worker = (seat){PREPARING, job->trial, ++self->tickets, is_new ? self->plan->typical : worker->memory,
                     .heard = self->now};
    if (is_new) ET_TRY(self->workers->send(self->workers, place_of(self, worker), self->plan->greeting, err));
    return send_to(self, worker,
                   json_pack("{sI sO sI sI}", "trial", (json_int_t)job->trial, "params", job->params, "from",
                             (json_int_t)job->from, "to", (json_int_t)job->to),
                   err);
}

/* Workers that are warm come first. */
static seat *free_seat(const coordinator *self) {
    EACH_SEAT(self, worker) if (worker->state == IDLE) return worker;
    EACH_SEAT(self, worker) if (worker->state == EMPTY && has_room_to_start(self, worker)) return worker;
    return NULL;
}

static et_status hand_out(coordinator *self, et_error *err) {
    EACH_SEAT(self, worker) if (worker->state == QUEUED) ET_TRY(admit(self, worker, err));
    for (seat *worker; (worker = free_seat(self));) {
        et_job job = {0};
        ET_TRY(et_study_ask(self->study, &job, err));
        self->exhausted = job.answer == ET_STUDY_FINISHED;
        if (job.answer != ET_STUDY_JOB) break;
        et_status status = start_job(self, worker, &job, err);
        json_decref(job.params);
        ET_TRY(status);
    }
    return ET_OK;
}

static et_status wind_down(coordinator *self, et_error *err) {
    bool begins = isinf(self->stopped_at);
    if (begins) self->stopped_at = self->now;
    EACH_SEAT(self, worker) {
        if (worker->state != TRAINING || self->now - self->stopped_at > SECONDS_TO_SAVE)
            ET_TRY(abort_job(self, worker, ET_JOB_INTERRUPTED, "", err));
        else if (begins)
            self->workers->stop(self->workers, place_of(self, worker), ET_INTERRUPT_WORKER);
    }
    return ET_OK;
}

static bool any_job(const coordinator *self) {
    EACH_SEAT(self, worker) if (has_job(worker)) return true;
    return false;
}

static et_status run(coordinator *self, et_error *err) {
    ET_NEW(&self->pool, self->seats, self->workers->count, err);
    ET_ALLOC(self->crashed, json_object(), err);
    for (bool stop = false;;) {
        ET_TRY(self->plan->watch(self->plan->user, &stop, err));
        stop |= *self->plan->cancelled;
        ET_TRY(stop ? wind_down(self, err) : hand_out(self, err));
        if (!any_job(self)) return self->plan->watch(self->plan->user, &stop, err);
        ET_TRY(listen_once(self, err));
        ET_TRY(end_silent_jobs(self, err));
    }
}

et_status et_coordinate(const et_coordination *plan, bool *finished, et_error *err) {
    coordinator self = {plan, plan->study, plan->workers, .now = et_now(), .stopped_at = INFINITY};
    et_status status = run(&self, err);
    *finished = self.exhausted;
    json_decref(self.crashed);
    et_pool_free(&self.pool);
    return status;
}
