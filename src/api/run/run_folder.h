/* The folder that a run writes. Only Etude's own files in it are ever replaced. */
#ifndef ET_API_RUN_RUN_FOLDER_H
#define ET_API_RUN_RUN_FOLDER_H

#include "base/file.h"
#include "base/notice.h"

#include <jansson.h>

typedef enum {
    ET_REFUSE_OLD_RUN,
    ET_OVERWRITE_OLD_RUN,
    ET_RESUME_OLD_RUN
} et_old_run;

/* By the options `resume` and `overwrite`. */
et_old_run et_old_run_of(const json_t *options);

typedef struct {
    const char *path; /* lent; NULL until it is opened */
    et_old_run old_run;
    bool folded;  /* it is for a cross-validation, whose runs are in folders of their own */
    bool resumes; /* it holds a checkpoint, or folds, to go on from */
    int lock;
    et_path config, model, summary, checkpoint, debug, folds;
} et_run_folder;

/* Keeps other processes out of a folder that exists, and refuses one whose run would be lost. Writes nothing.
 */
et_status et_run_folder_open(et_run_folder *folder, const char *path, et_old_run old_run, bool folded,
                             const et_notices *notices, et_error *err);
/* Creates the folder and removes the run that it held; of a run that resumes, only the summary. */
et_status et_run_folder_claim(et_run_folder *folder, et_error *err);
void et_run_folder_close(et_run_folder *folder); /* accepts a zeroed folder */

/* Opens a folder, for the caller to unlock, and refuses it if another process has done the same. */
et_status et_lock_folder(int *lock, const char *path, et_error *err);
void et_unlock_folder(int *lock); /* accepts -1, and leaves that */
/* Those that a killed writer has left directly in the folder. */
void et_remove_unfinished_checkpoints(const char *folder);

/* The folder of fold `number`, counted from 1. */
et_status et_fold_path(et_path *out, const char *parent, int number, et_error *err);

#endif
