/* Pretrained models under one fault. Each is as trial_run, after trial_prepare. */
#ifndef ET_TESTS_FAULTS_PRETRAINED_H
#define ET_TESTS_FAULTS_PRETRAINED_H

#include "faults/trial.h"

/* From a mock of the hub. */
bool download_run(fault chosen, trial_outcome *outcome);
/* Trains on a frozen DistilBERT and fine-tunes a T5, and exports each. */
bool pretrained_run(fault chosen, trial_outcome *outcome);

#endif
