/* A model's and a study's handles under one fault. */
#ifndef ET_TESTS_FAULTS_SERVING_H
#define ET_TESTS_FAULTS_SERVING_H

#include "faults/trial.h"

/* As trial_run, after trial_prepare. The first call trains the model that all later ones open. */
bool serving_run(fault chosen, trial_outcome *outcome);

#endif
