/* Trials of a network, in a process that keeps their data prepared from one to the next. */
#ifndef ET_API_STUDY_TRIAL_H
#define ET_API_STUDY_TRIAL_H

#include "api/prepare/prepare.h"
#include "tune/link.h"
#include "tune/study.h"

/* Starts zeroed, but for `setup`. */
typedef struct {
    const json_t *setup; /* lent; see study_setup.h */
    et_pool pool;
    et_preparation *folds; /* one without cross-validation */
    int fold_count;
    bool cannot_go_on; /* the latest failure would be any trial's */
} et_lab;

void et_lab_close(et_lab *lab);

/* The options of etude_train that train this trial, but for the folder. The caller owns them. */
et_status et_trial_options(json_t **out, const json_t *setup, const json_t *params, et_error *err);

/* Goes on from the trial's checkpoint, or if that is of no use, trains up to there again. Adds to the map
 * `facts` what the coordinator has not been told yet. */
et_status et_trial_run(et_lab *lab, const et_job *job, et_channel *link, const atomic_bool *cancelled,
                       json_t *facts, et_error *err);

/* Saves the best model in a trial's checkpoint. Without a usable one, it sets `*saved` to false. */
et_status et_trial_save_model(et_lab *lab, int64_t trial_id, const json_t *params, const char *folder,
                              bool *saved, et_error *err);

#endif
