/* Hands a study's jobs to workers, as cores and memory allow, and tells it what became of them. */
#ifndef ET_TUNE_COORDINATOR_H
#define ET_TUNE_COORDINATOR_H

#include "tune/link.h"
#include "tune/study.h"
#include "tune/workers.h"

#include <stdatomic.h>

typedef struct {
    et_study *study;
    et_workers *workers;
    const json_t *greeting; /* a new worker's first message */
    size_t room;            /* the memory that the workers of one host may hold together */
    et_job_memory typical;  /* what a worker is taken to need until it has said */
    double patience;        /* the seconds that a trial may be silent; 0 follows the length of epochs */
    const atomic_bool *cancelled;
    /* Called after each event, and several times a second. Setting `*stop` interrupts the study. */
    et_status (*watch)(void *user, bool *stop, et_error *err);
    void *user;
} et_coordination;

/* Returns once no job is running. `*finished` tells whether the study has no more to give. */
et_status et_coordinate(const et_coordination *plan, bool *finished, et_error *err);

#endif
