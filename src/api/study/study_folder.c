#include "api/study/study_folder.h"

#include "tune/logbook.h"

#include <stdio.h>

/* In the order of removal: what is half removed is still known for a study. */
static const char *const study_files[] = {"summary.json",
                                          "report.html",
                                          "best",
                                          "ensemble",
                                          "trials",
                                          ET_STUDY_FILE "-wal",
                                          ET_STUDY_FILE "-shm",
                                          ET_STUDY_FILE "-journal",
                                          ET_STUDY_FILE};

static et_status lock(et_study_folder *folder, et_error *err) {
    ET_TRY(et_lock_folder(&folder->lock, folder->path, err));
    if (et_path_exists(folder->logbook.text))
        return folder->old_study != ET_REFUSE_OLD_RUN
                   ? ET_OK
                   : et_fail(err, ET_INVALID,
                             "%s already holds a study; choose another folder with -o, go on with --resume, "
                             "or replace it with --overwrite",
                             folder->path);
    for (size_t i = 0; i < ET_COUNT(study_files); i++)
        if (et_folder_holds(folder->path, study_files[i]))
            return et_fail(err, ET_INVALID,
                           "%s holds no study, and one would replace its %s; choose another folder with -o",
                           folder->path, study_files[i]);
    return ET_OK;
}

et_status et_study_folder_open(et_study_folder *folder, const char *path, et_old_run old_study,
                               et_error *err) {
    *folder = (et_study_folder){.path = path, .old_study = old_study, .lock = -1};
    if (!*path) return et_fail(err, ET_INVALID, "the study's folder has an empty name");
    ET_TRY(et_path_join(&folder->logbook, path, ET_STUDY_FILE, err));
    ET_TRY(et_path_join(&folder->summary, path, "summary.json", err));
    ET_TRY(et_path_join(&folder->best, path, "best", err));
    ET_TRY(et_path_join(&folder->ensemble, path, "ensemble", err));
    return et_path_exists(path) ? lock(folder, err) : ET_OK;
}

et_status et_study_folder_claim(et_study_folder *folder, et_error *err) {
    if (folder->lock < 0) {
        ET_TRY(et_make_folders(folder->path, err));
        ET_TRY(lock(folder, err));
    }
    for (size_t i = 0; folder->old_study == ET_OVERWRITE_OLD_RUN && i < ET_COUNT(study_files); i++) {
        et_path file;
        ET_TRY(et_path_join(&file, folder->path, study_files[i], err));
        ET_TRY(et_remove_tree(file.text, err));
    }
    return ET_OK;
}

void et_study_folder_close(et_study_folder *folder) {
    if (folder->path) et_unlock_folder(&folder->lock);
}

et_status et_trial_path(et_path *out, const char *study, int64_t trial, int fold, const char *name,
                        et_error *err) {
    char inner[48];
    et_path own, folded;
    snprintf(inner, sizeof inner, "trials/%lld", (long long)trial);
    ET_TRY(et_path_join(&own, study, inner, err));
    if (fold) ET_TRY(et_fold_path(&folded, own.text, fold, err));
    return et_path_join(out, fold ? folded.text : own.text, name, err);
}
