/* Studies that tune any function: ask what to try, and tell how it scored. */
#ifndef ETUDE_STUDY_H
#define ETUDE_STUDY_H

#include "etude.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread uses it at a time. Any number of its jobs may be under way. */
typedef struct etude_study etude_study;

/* `options` is a JSON object with `hyperopt`, that section of a config. With `output` the study is kept in a
 * folder, and with `resume` too it goes on from there. */
ETUDE_API etude_status etude_study_open(etude_context *context, const char *options, etude_study **out);
ETUDE_API void etude_study_free(etude_study *study); /* accepts NULL */

typedef struct {
    size_t size;        /* sizeof(etude_job), set by the caller */
    int64_t trial;      /* counted from 1; 0 if there is nothing to do until another job ends, or ever */
    const char *params; /* a JSON object, lent until the study is asked again */
    int64_t from;       /* the epochs that this trial has told already */
    int64_t to;         /* the epoch after which it is to pause; 0 if only its own end stops it */
} etude_job;

/* The study is finished when it gives no trial and no job is under way. */
ETUDE_API etude_status etude_study_ask(etude_context *context, etude_study *study, etude_job *job);
/* The score after `epoch`, counted from 1; a function without epochs tells only that one. A trial's score is
 * its best. `*go_on`, unless NULL, becomes false when the job should end. */
ETUDE_API etude_status etude_study_tell(etude_context *context, etude_study *study, int64_t trial,
                                        int64_t epoch, double score, bool *go_on);
/* Ends a job. ETUDE_OK: it is done, or was told to stop. ETUDE_CANCELLED: it was interrupted, and is to be
 * given out again. Any other `outcome` fails the trial, for `reason`, which may be NULL. */
ETUDE_API etude_status etude_study_end(etude_context *context, etude_study *study, int64_t trial,
                                       etude_status outcome, const char *reason);

/* Leaves the result of etude_trials in the context: every trial, the best first. */
ETUDE_API etude_status etude_study_trials(etude_context *context, etude_study *study);

#ifdef __cplusplus
}
#endif

#endif
