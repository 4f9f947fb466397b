#include "api/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The summary goes first, so that a run half removed never looks finished. */
static const char *const run_files[] = {"summary.json", "model/model.json", "model/model.safetensors",
                                        "metrics.jsonl", "config.yaml"};

static et_status refuse_old_run(const et_run_folder *folder, et_error *err) {
    for (size_t i = 0; i < ET_COUNT(run_files) && !folder->overwrite; i++) {
        et_path file;
        ET_TRY(et_path_join(&file, folder->path, run_files[i], err));
        if (et_path_exists(file.text))
            return et_fail(
                err, ET_INVALID,
                "%s already holds a run (%s); choose another folder with -o, or replace it with --overwrite",
                folder->path, run_files[i]);
    }
    return ET_OK;
}

et_status et_run_folder_open(et_run_folder *folder, const char *path, bool overwrite, et_error *err) {
    *folder = (et_run_folder){.path = path, .overwrite = overwrite, .lock = -1};
    if (!*path) return et_fail(err, ET_INVALID, "the run's folder has an empty name");
    ET_TRY(et_path_join(&folder->config, path, "config.yaml", err));
    ET_TRY(et_path_join(&folder->model, path, "model", err));
    ET_TRY(et_path_join(&folder->summary, path, "summary.json", err));
    return refuse_old_run(folder, err);
}

et_status et_run_folder_claim(et_run_folder *folder, et_error *err) {
    ET_TRY(et_make_folders(folder->path, err));
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0) return et_fail_errno(err, ET_FAILED, "open", folder->path);
    /* The lock ends with the process, however that ends. A file system without locks gives another error. */
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return et_fail(err, ET_INVALID, "%s is being written by another process", folder->path);
    ET_TRY(refuse_old_run(folder, err));
    for (size_t i = 0; i < ET_COUNT(run_files); i++) {
        et_path file;
        ET_TRY(et_path_join(&file, folder->path, run_files[i], err));
        if (unlink(file.text) != 0 && errno != ENOENT)
            return et_fail_errno(err, ET_FAILED, "remove", file.text);
    }
    rmdir(folder->model.text); /* stays if it holds something of the user's */
    return ET_OK;
}

void et_run_folder_close(et_run_folder *folder) {
    if (folder->lock >= 0) close(folder->lock);
    folder->lock = -1;
}
