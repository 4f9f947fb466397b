/* The commands that look at a run, under one fault: plan, profile, compare, report. */
#ifndef ET_TESTS_FAULTS_INSPECTION_H
#define ET_TESTS_FAULTS_INSPECTION_H

#include "faults/trial.h"

/* As trial_run, after trial_prepare. The first call trains the runs that all later ones look at. */
bool inspection_run(fault chosen, trial_outcome *outcome);

#endif
