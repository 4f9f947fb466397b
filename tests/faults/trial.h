/* A small piece of work under one fault: train, stop in the middle, resume, predict. */
#ifndef ET_TESTS_FAULTS_TRIAL_H
#define ET_TESTS_FAULTS_TRIAL_H

#include "etude/etude.h"
#include "faults/inject.h"

#include <stdint.h>

typedef struct {
    long calls;      /* of the fault's kind */
    bool noticed;    /* the fault became an error; otherwise the work did without the call */
    uint64_t digest; /* of what the work left, once it was resumed and finished */
} trial_outcome;

/* Each works in the current folder. On a wrong outcome it says why on standard error and returns false. */
bool trial_prepare(bool with_images);
bool trial_run(fault chosen, trial_outcome *outcome);

/* Checks that other work under a fault shares. */
bool trial_is_clear(etude_status status, const char *message, fault_kind kind);
int trial_open_descriptors(void);
bool trial_closed_all(int descriptors); /* as many are open as before, and nothing is mapped */

#endif
