/* A study decides what to try and for how long, by ask and tell. It knows nothing of networks or workers.
 * Every answer is stored before it is given, so a study can be killed at any moment. Not for several threads.
 */
#ifndef ET_TUNE_STUDY_H
#define ET_TUNE_STUDY_H

#include "tune/logbook.h"

typedef struct et_study et_study;

typedef struct {
    /* A resolved `hyperopt` section whose goal, sampler and scheduler are chosen (tune/hyperopt.h). */
    const json_t *search;
    /* A map of whatever else the scores depend on, such as the config and the data's digests. May be NULL. */
    const json_t *identity;
    uint64_t seed;
    int64_t trials; /* the most configurations in all; 0 leaves it to an earlier sitting or the section */
    bool is_timed;  /* the caller ends it by a clock, so without any count of trials it goes on and on */
} et_study_options;

/* Creates the file, or goes on with its study: what was running is asked for again. Another search, seed or
 * identity is ET_INVALID, with the difference. A NULL path keeps the study in memory. */
et_status et_study_open(et_study **out, const char *path, const et_study_options *options, et_error *err);
/* Marks what is still running as waiting. Accepts NULL. */
void et_study_close(et_study *study);

typedef enum {
    ET_STUDY_JOB,
    ET_STUDY_WAIT, /* ask again after a running job has ended */
    ET_STUDY_FINISHED
} et_study_answer;

typedef struct {
    et_study_answer answer;
    int64_t trial;  /* counted from 1 */
    json_t *params; /* name -> value, of those that apply. The caller owns it. */
    int64_t from;   /* the epochs that were told already */
    int64_t to;     /* the epoch after which to pause; 0: go on to the trial's own end */
} et_job;

et_status et_study_ask(et_study *study, et_job *job, et_error *err);

/* The score after `epoch`, counted from 1. An epoch that was told before is passed over, and so is a score
 * that is not finite. `*go_on` is false once the trial should stop; et_study_end must still follow. */
et_status et_study_tell(et_study *study, int64_t trial, int64_t epoch, double score, bool *go_on,
                        et_error *err);
/* Ends a job. A trial that ends before the job's last epoch of its own accord is complete, and one without
 * any score has failed. */
et_status et_study_end(et_study *study, int64_t trial, et_error *err);
et_status et_study_fail(et_study *study, int64_t trial, const char *reason, et_error *err);
/* Takes back a job that was interrupted, so that it is asked for again. */
et_status et_study_put_back(et_study *study, int64_t trial, et_error *err);

/* Adds to the trial's time, and merges the map `facts`, which may be NULL, into what is known of it. */
et_status et_study_note(et_study *study, int64_t trial, double seconds, const json_t *facts, et_error *err);

/* The next trial that will get no further job, or 0. Each comes once; after a resume, all come again. */
int64_t et_study_next_ended(et_study *study);

/* The trial with the best score at any epoch, the earliest among equals and never a failed one; or 0. */
int64_t et_study_leader(const et_study *study);
/* The most configurations that will be tried; 0 if only a clock ends the study. */
int64_t et_study_budget(const et_study *study);
et_logbook *et_study_logbook(const et_study *study);

#endif
