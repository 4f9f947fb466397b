/* The folder that a run writes. Only Etude's own files in it are ever replaced. */
#ifndef ET_API_RUN_FOLDER_H
#define ET_API_RUN_FOLDER_H

#include "base/file.h"

typedef struct {
    const char *path; /* lent */
    bool overwrite;
    int lock; /* -1 until the folder is claimed */
    et_path config, model, summary;
} et_run_folder;

/* Refuses a folder that holds a run, unless `overwrite`. Touches nothing. */
et_status et_run_folder_open(et_run_folder *folder, const char *path, bool overwrite, et_error *err);
/* Creates the folder, keeps other processes out of it, and removes the run that it held. */
et_status et_run_folder_claim(et_run_folder *folder, et_error *err);
void et_run_folder_close(et_run_folder *folder);

#endif
