/* The folder that a study writes. Nothing in the study depends on where it lies. */
#ifndef ET_API_STUDY_STUDY_FOLDER_H
#define ET_API_STUDY_STUDY_FOLDER_H

#include "api/run/run_folder.h"

#include <stdint.h>

/* In a trial's folder. The second is a program's. */
#define ET_TRIAL_CHECKPOINT "latest.ckpt"
#define ET_TRIAL_FILES "files"

typedef struct {
    const char *path; /* lent; NULL until it is opened */
    et_old_run old_study;
    int lock;
    et_path logbook, summary, best, ensemble;
} et_study_folder;

/* Keeps other processes out of a folder that exists, and refuses one whose study would be lost. Writes
 * nothing. */
et_status et_study_folder_open(et_study_folder *folder, const char *path, et_old_run old_study,
                               et_error *err);
/* Creates the folder, and removes a study that is to be overwritten. */
et_status et_study_folder_claim(et_study_folder *folder, et_error *err);
void et_study_folder_close(et_study_folder *folder); /* accepts a zeroed folder */

/* STUDY/trials/TRIAL/NAME, or with a `fold` other than 0, STUDY/trials/TRIAL/fold_FOLD/NAME. */
et_status et_trial_path(et_path *out, const char *study, int64_t trial, int fold, const char *name,
                        et_error *err);

#endif
