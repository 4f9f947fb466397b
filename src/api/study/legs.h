/* A prepared trial is trained in legs: each takes one fold from its checkpoint to a pause. */
#ifndef ET_API_STUDY_LEGS_H
#define ET_API_STUDY_LEGS_H

#include "api/prepare/prepare.h"
#include "train/footprint.h"
#include "tune/link.h"
#include "tune/study.h"

/* What the legs of a trial have in common. */
typedef struct {
    const char *study; /* its folder */
    int64_t trial;
    et_channel *link; /* hears the scores */
    const atomic_bool *cancelled;
    json_t *options;      /* from et_trial_options */
    et_forecast forecast; /* from et_fit_run */
} et_course;

/* The job's legs. Without cross-validation `folds` is one. */
et_status et_run_legs(const et_course *course, const et_job *job, et_preparation *folds, int fold_count,
                      et_error *err);

/* Saves the best model in the checkpoint, and sets `*saved` if there was a usable one. */
et_status et_save_leg(const et_course *course, et_preparation *prepared, const char *folder, bool *saved,
                      et_error *err);

#endif
