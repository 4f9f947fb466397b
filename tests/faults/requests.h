/* A list of commands under one fault. */
#ifndef ET_TESTS_FAULTS_REQUESTS_H
#define ET_TESTS_FAULTS_REQUESTS_H

#include "faults/trial.h"

typedef struct {
    etude_status (*command)(etude_context *context, const char *options); /* NULL ends a list */
    const char *options;
    bool repeats;     /* its result holds no new timing */
    const char *file; /* NULL, or one that it writes, always with the same bytes */
} request;

/* With no fault. */
bool requests_succeed(const request *requests);
/* As trial_run, for commands that write to the folder `work`. After an error they must succeed there. */
bool requests_run(const request *requests, fault chosen, trial_outcome *outcome);

#endif
