#include "api/run/run_folder.h"

#include "base/json.h"
#include "config/config.h"
#include "tune/logbook.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define FOLDS "folds.json"
#define SUMMARY "summary.json"
#define CHECKPOINT "checkpoints/latest.ckpt"

/* In the order of removal: a run that is half removed neither looks finished nor resumes. */
static const char *const run_files[] = {SUMMARY,
                                        CHECKPOINT,
                                        "model/model.json",
                                        "model/model.safetensors",
                                        "metrics.jsonl",
                                        "debug.jsonl",
                                        "profile.json",
                                        "mistakes.json",
                                        "report.html",
                                        "config.yaml",
                                        FOLDS};

et_old_run et_old_run_of(const json_t *options) {
    if (et_get_bool(options, "resume")) return ET_RESUME_OLD_RUN;
    return et_get_bool(options, "overwrite") ? ET_OVERWRITE_OLD_RUN : ET_REFUSE_OLD_RUN;
}

/* The first of a run's files that the folder holds, or NULL. */
static const char *find_run_file(const char *folder) {
    for (size_t i = 0; i < ET_COUNT(run_files); i++)
        if (et_folder_holds(folder, run_files[i])) return run_files[i];
    return NULL;
}

static bool has_diverged(const et_run_folder *folder) {
    json_t *summary = NULL;
    et_error ignored;
    bool diverged = et_json_load(&summary, folder->summary.text, &ignored) == ET_OK &&
                    et_text_is(summary, "status", "diverged");
    json_decref(summary);
    return diverged;
}

static et_status inspect(et_run_folder *folder, const et_notices *notices, et_error *err) {
    if (et_folder_holds(folder->path, ET_STUDY_FILE))
        return et_fail(err, ET_INVALID, "%s holds a study; choose another folder with -o", folder->path);
    const char *found = find_run_file(folder->path);
    folder->resumes = folder->old_run == ET_RESUME_OLD_RUN &&
                      et_path_exists(folder->folded ? folder->folds.text : folder->checkpoint.text);
    if (!found || folder->resumes || folder->old_run == ET_OVERWRITE_OLD_RUN) return ET_OK;
    if (folder->old_run == ET_REFUSE_OLD_RUN)
        return et_fail(err, ET_INVALID,
                       "%s already holds a run (%s); choose another folder with -o, go on with --resume, or "
                       "replace it with --overwrite",
                       folder->path, found);
    if (folder->folded || et_path_exists(folder->folds.text))
        return et_fail(err, ET_INVALID, "%s holds a %s; resume it %s --k-fold", folder->path,
                       folder->folded ? "single run" : "cross-validation",
                       folder->folded ? "without" : "with");
    /* A run makes its checkpoints' folder first, and unless it diverges, its model only after a checkpoint.
     */
    if (!et_folder_holds(folder->path, "checkpoints") ||
        (et_path_exists(folder->model.text) && !has_diverged(folder)))
        return et_fail(err, ET_INVALID,
                       "%s holds a run (%s) but not its checkpoint, %s; start over with --overwrite",
                       folder->path, found, CHECKPOINT);
    et_notice(notices, "the run in %s ended before its first checkpoint, so it starts over", folder->path);
    return ET_OK;
}

et_status et_lock_folder(int *lock, const char *path, et_error *err) {
    *lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0)
        return et_fail_errno(err, errno == ENOTDIR ? ET_INVALID : ET_FAILED, "open the folder", path);
    /* The lock ends with the process, however that ends. A file system without locks gives another error. */
    if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return et_fail(err, ET_INVALID, "%s is being written by another process", path);
    return ET_OK;
}

void et_unlock_folder(int *lock) {
    if (*lock < 0) return;
    flock(*lock, LOCK_UN); /* a child that the host program forked meanwhile would keep it */
    close(*lock);
    *lock = -1;
}

static et_status lock(et_run_folder *folder, const et_notices *notices, et_error *err) {
    ET_TRY(et_lock_folder(&folder->lock, folder->path, err));
    return inspect(folder, notices, err);
}

et_status et_run_folder_open(et_run_folder *folder, const char *path, et_old_run old_run, bool folded,
                             const et_notices *notices, et_error *err) {
    *folder = (et_run_folder){.path = path, .old_run = old_run, .folded = folded, .lock = -1};
    if (!*path) return et_fail(err, ET_INVALID, "the run's folder has an empty name");
    ET_TRY(et_path_join(&folder->config, path, "config.yaml", err));
    ET_TRY(et_path_join(&folder->model, path, "model", err));
    ET_TRY(et_path_join(&folder->summary, path, SUMMARY, err));
    ET_TRY(et_path_join(&folder->checkpoint, path, CHECKPOINT, err));
    ET_TRY(et_path_join(&folder->debug, path, "debug.jsonl", err));
    ET_TRY(et_path_join(&folder->folds, path, FOLDS, err));
    return et_path_exists(path) ? lock(folder, notices, err) : ET_OK;
}

static et_status remove_files(const char *folder, size_t count, et_error *err) {
    et_path file;
    for (size_t i = 0; i < count; i++) {
        ET_TRY(et_path_join(&file, folder, run_files[i], err));
        if (unlink(file.text) != 0 && errno != ENOENT)
            return et_fail_errno(err, ET_FAILED, "remove", file.text);
    }
    return ET_OK;
}

/* Removes what `pattern` matches in a folder that need not exist, and then the folder if that leaves it
 * empty. */
static void sweep(const char *parent, const char *name, const char *pattern) {
    et_path folder;
    et_error ignored;
    DIR *entries = et_path_join(&folder, parent, name, &ignored) == ET_OK ? opendir(folder.text) : NULL;
    if (!entries) return;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (fnmatch(pattern, entry->d_name, 0) == 0) unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
    if (*name) rmdir(folder.text);
}

void et_remove_unfinished_checkpoints(const char *folder) {
    sweep(folder, "", "*.ckpt.*.part");
}

/* What a killed writer leaves. */
static void remove_unfinished_files(const char *folder) {
    sweep(folder, "", "summary.json.*.part");
    sweep(folder, "", "config.yaml.*.part");
    sweep(folder, "", "mistakes.json.*.part");
    sweep(folder, "", "profile.json.*.part");
    sweep(folder, "", FOLDS ".*.part");
    sweep(folder, "model", "model.*.part");
    sweep(folder, "checkpoints", "latest.ckpt.*.part");
}

static et_status remove_folds(const et_run_folder *parent, et_error *err) {
    static const char *const log_folders[] = {"logs/training", "logs/validation", "logs/test", "logs"};
    ET_TRY(remove_files(parent->path, 1, err));
    et_path fold;
    int count = 0;
    do {
        ET_TRY(et_fold_path(&fold, parent->path, ++count, err));
    } while (et_path_exists(fold.text));
    while (--count > 0) {
        ET_TRY(et_fold_path(&fold, parent->path, count, err));
        ET_TRY(remove_files(fold.text, ET_COUNT(run_files), err));
        remove_unfinished_files(fold.text);
        for (size_t i = 0; i < ET_COUNT(log_folders); i++)
            sweep(fold.text, log_folders[i], "events.out.tfevents.*");
        if (count > 1 || !parent->folded) rmdir(fold.text); /* a new first fold has its folder open already */
    }
    return ET_OK;
}

et_status et_run_folder_claim(et_run_folder *folder, et_error *err) {
    if (folder->lock < 0) {
        ET_TRY(et_make_folders(folder->path, err));
        ET_TRY(lock(folder, NULL, err));
        if (folder->resumes)
            return et_fail(err, ET_INVALID, "another process has meanwhile written a run to %s",
                           folder->path);
    }
    if (!folder->resumes && et_path_exists(folder->folds.text)) ET_TRY(remove_folds(folder, err));
    ET_TRY(remove_files(folder->path, folder->resumes ? 1 : ET_COUNT(run_files), err));
    remove_unfinished_files(folder->path);
    return ET_OK;
}

void et_run_folder_close(et_run_folder *folder) {
    if (folder->path) et_unlock_folder(&folder->lock);
}

et_status et_fold_path(et_path *out, const char *parent, int number, et_error *err) {
    char name[32];
    snprintf(name, sizeof name, "fold_%d", number);
    return et_path_join(out, parent, name, err);
}
