/* etude_worker: runs the jobs that a study's coordinator sends. */
#include "api/context.h"
#include "api/study/study_folder.h"
#include "api/study/trial.h"
#include "base/machine.h"
#include "comm/launcher.h"
#include "tune/program.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const atomic_bool *cancelled;
    et_channel link;
    json_t *setup;
    et_lab lab;
} worker;

static et_status run_program(worker *self, const et_job *job, et_error *err) {
    const char *study = et_get_text(self->setup, "folder");
    et_path folder, log, errors;
    ET_TRY(et_trial_path(&folder, study, job->trial, 0, ET_TRIAL_FILES, err));
    ET_TRY(et_trial_path(&log, study, job->trial, 0, "output.txt", err));
    ET_TRY(et_trial_path(&errors, study, job->trial, 0, "errors.txt", err));
    et_program program = {et_get(self->setup, "program"),
                          et_get(self->setup, "search"),
                          folder.text,
                          log.text,
                          errors.text,
                          (int)et_get_int(et_get(self->setup, "options"), "threads"),
                          &self->link,
                          self->cancelled};
    return et_program_run(&program, job, err);
}

/* A trial is not to blame for a disk that is full. */
static et_job_outcome outcome_of(const worker *self, et_status status, const et_error *problem) {
    if (status == ET_OK) return ET_JOB_DONE;
    if (status == ET_CANCELLED || *self->cancelled) return ET_JOB_INTERRUPTED;
    return self->lab.cannot_go_on || et_is_write_failure(status, problem) ? ET_JOB_IMPOSSIBLE : ET_JOB_FAILED;
}

static et_status run_job(worker *self, const json_t *message, et_error *err) {
    const int64_t worth_returning = 64 << 20;
    et_job job = {ET_STUDY_JOB, et_get_int(message, "trial"), json_object_get(message, "params"),
                  et_get_int(message, "from"), et_get_int(message, "to")};
    bool is_program = et_is_chosen(self->setup, "program");
    et_error problem = {""};
    json_t *facts;
    ET_ALLOC(facts, json_object(), err);
    et_status status = is_program
                           ? run_program(self, &job, &problem)
                           : et_trial_run(&self->lab, &job, &self->link, self->cancelled, facts, &problem);
    if (status != ET_OK || et_get_int(facts, "peak_bytes") > worth_returning) malloc_trim(0);
    return et_link_end(&self->link, outcome_of(self, status, &problem), problem.message, facts,
                       is_program || *self->cancelled, err);
}

static et_status serve(worker *self, et_error *err) {
    ET_TRY(et_channel_receive(&self->link, &self->setup, err));
    self->lab.setup = self->setup;
    /* A program's worker outlives its coordinator for a moment, to end whatever the program started. */
    if (!et_is_chosen(self->setup, "program")) prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        json_t *job;
        ET_TRY(et_channel_receive(&self->link, &job, err));
        if (!job) return ET_OK;
        et_status status = run_job(self, job, err);
        json_decref(job);
        ET_TRY(status);
    }
}

static et_status work(etude_context *context, const json_t *options, et_error *err) {
    (void)options;
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode))
        return et_fail(err, ET_INVALID, "workers are started by `etude tune`");
    prctl(PR_SET_NAME, "etude"); /* it was started as /proc/self/exe */
    worker self = {&context->cancelled, .link.fd = STDIN_FILENO};
    et_status status = serve(&self, err);
    if (et_is_chosen(self.setup, "program") && getpgrp() == getpid()) kill(0, SIGKILL);
    et_lab_close(&self.lab);
    json_decref(self.setup);
    et_text_free(&self.link.inbox);
    return status;
}

etude_status etude_worker(etude_context *context, const char *options) {
    et_forget_launcher();
    static const et_schema no_options = {.name = "options"};
    return et_run_command(context, &(et_command){&no_options, work}, options);
}
