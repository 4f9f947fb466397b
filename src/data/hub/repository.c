#include "data/hub/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_PATH(path, ...) ET_ALLOC(path, et_pool_printf(&repository->pool, __VA_ARGS__), err)

/* Whether it is up to `most` plain names, with slashes between them. */
static bool is_plain_path(const char *text, int most) {
    size_t length = strcspn(text, "/");
    return most > 0 && et_is_plain_name(text, length) &&
           (!text[length] || is_plain_path(text + length + 1, most - 1));
}

static et_status make_parent(const char *path, et_error *err) {
    et_path copy;
    ET_TRY(et_path_join(&copy, "", path, err));
    return et_make_folders(dirname(copy.text), err);
}

static et_status write_with_parent(const char *path, const char *text, et_error *err) {
    ET_TRY(make_parent(path, err));
    return et_write_file(path, text, strlen(text), err);
}

/* ---- Revisions ---- */

static et_status read_revision(et_repository *repository, et_error *err) {
    const char *path;
    char commit[sizeof repository->commit] = "";
    NEW_PATH(path, "%s/refs/%s", repository->folder, repository->revision);
    if (et_is_hash(repository->revision, ET_SHA1)) {
        memcpy(commit, repository->revision, ET_SHA1);
    } else if (et_path_exists(path)) {
        et_blob file;
        ET_TRY(et_blob_open(&file, path, err));
        memcpy(commit, file.data, ET_MIN(file.size, ET_SHA1));
        et_blob_close(&file);
    }
    if (et_is_hash(commit, ET_SHA1)) memcpy(repository->commit, commit, sizeof commit);
    return ET_OK;
}

static et_status write_revision(et_repository *repository, et_error *err) {
    if (!*repository->commit || !strcmp(repository->revision, repository->commit)) return ET_OK;
    const char *path;
    NEW_PATH(path, "%s/refs/%s", repository->folder, repository->revision);
    return write_with_parent(path, repository->commit, err);
}

void et_repository_begin_refresh(et_repository *repository) {
    repository->refreshes = repository->revision && !et_hub_is_offline();
    if (repository->refreshes && !et_is_hash(repository->revision, ET_SHA1)) *repository->commit = '\0';
}

et_status et_repository_end_refresh(et_repository *repository, et_error *err) {
    return repository->refreshes ? write_revision(repository, err) : ET_OK;
}

static et_status open_cached(et_repository *repository, const char *model, et_error *err) {
    const char *at = strchrnul(model, '@'), *entry;
    NEW_PATH(repository->name, "%.*s", (int)(at - model), model);
    repository->revision = *at ? at + 1 : "main";
    const char *name = repository->name, *slash = strchrnul(name, '/');
    if (!is_plain_path(name, 2) || strstr(name, "--") || !is_plain_path(repository->revision, 4))
        return et_fail(
            err, ET_INVALID,
            "'%s' is neither a folder nor a model's name, such as distilbert/distilbert-base-uncased", model);
    et_path cache;
    ET_TRY(et_hub_cache_folder(&cache, err));
    NEW_PATH(entry, "models--%.*s%s%s", (int)(slash - name), name, *slash ? "--" : "", slash + (*slash != 0));
    NEW_PATH(repository->folder, "%s/%s", cache.text, entry);
    NEW_PATH(repository->locks, "%s/.locks/%s", cache.text, entry);
    return read_revision(repository, err);
}

et_status et_repository_open(et_repository *repository, const char *model, const et_notices *notices,
                             et_error *err) {
    *repository = (et_repository){
        .name = model, .folder = model, .remote = {.pool = &repository->pool, .notices = notices}};
    struct stat info;
    if (stat(model, &info) != 0) return open_cached(repository, model, err);
    return S_ISDIR(info.st_mode)
               ? ET_OK
               : et_fail(err, ET_INVALID, "%s is a file; give the model's whole folder", model);
}

void et_repository_close(et_repository *repository) {
    et_http_close(repository->remote.http);
    et_pool_free(&repository->pool);
}

/* ---- Files ---- */

static et_status entry_path(et_repository *repository, const char *kind, const char *file, const char **path,
                            et_error *err) {
    NEW_PATH(*path, "%s/%s/%s/%s", repository->folder, kind, repository->commit, file);
    return ET_OK;
}

et_status et_repository_peek(et_repository *repository, const char *file, const char **path, et_error *err) {
    if (repository->revision)
        ET_TRY(entry_path(repository, "snapshots", file, path, err));
    else
        NEW_PATH(*path, "%s/%s", repository->folder, file);
    if ((repository->revision && !*repository->commit) || !et_path_exists(*path)) *path = NULL;
    return ET_OK;
}

/* Where the file system has no locks, two writers put the same bytes in the same places. */
static et_status take_lock(const et_remote *remote, const char *path, const char *name, int *fd,
                           et_error *err) {
    ET_TRY(make_parent(path, err));
    for (int waits = 0;; waits++) {
        struct stat info;
        *fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0664);
        if (*fd < 0) return et_fail_errno(err, ET_FAILED, "write", path);
        bool busy = flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!busy && (fstat(*fd, &info) != 0 || info.st_nlink)) return ET_OK; /* its holder may remove it */
        close(*fd);
        if (!waits) et_notice(remote->notices, "waiting for another process that downloads %s", name);
        ET_TRY(et_remote_pause(remote, 0.1, err));
    }
}

static et_status store(et_repository *repository, const et_remote_file *file, const char *path,
                       et_error *err) {
    const char *blob, *partial, *target;
    if (et_path_exists(path)) return ET_OK;
    NEW_PATH(blob, "%s/blobs/%s", repository->folder, file->etag);
    NEW_PATH(partial, "%s.incomplete", blob);
    NEW_PATH(target, "../../blobs/%s", file->etag);
    if (!et_path_exists(blob)) {
        ET_TRY(make_parent(blob, err));
        ET_TRY(et_remote_fetch(&repository->remote, file, partial, err));
        if (rename(partial, blob) != 0) {
            et_error_from_errno(err, "write", blob);
            if (!et_path_exists(blob)) return ET_FAILED; /* else another writer was first */
        }
    }
    ET_TRY(make_parent(path, err));
    unlink(path); /* a link whose blob has gone */
    /* A file system without links gets the file itself. */
    if (symlink(target, path) == 0 || errno == EEXIST || rename(blob, path) == 0) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "write", path);
}

static et_status download(et_repository *repository, const et_remote_file *file, const char **path,
                          et_error *err) {
    const char *lock;
    int fd;
    ET_TRY(entry_path(repository, "snapshots", file->name, path, err));
    if (et_path_exists(*path)) return ET_OK;
    NEW_PATH(lock, "%s/%s.lock", repository->locks, file->etag);
    ET_TRY(take_lock(&repository->remote, lock, file->name, &fd, err));
    et_status status = store(repository, file, *path, err);
    close(fd);
    return status;
}

/* For a file that is not here. `known` is false only if the hub must be asked, and may not be. */
static et_status describe(et_repository *repository, const char *name, et_remote_file *file, bool *known,
                          et_error *err) {
    const char *mark;
    bool had_commit = *repository->commit;
    *file = (et_remote_file){repository->name, repository->revision, .name = name};
    ET_TRY(entry_path(repository, ".no_exist", name, &mark, err));
    *known = !repository->revision || (had_commit && !repository->refreshes && et_path_exists(mark));
    if (*known || et_hub_is_offline()) return ET_OK;
    *known = true;
    memcpy(file->commit, repository->commit, sizeof file->commit);
    ET_TRY(et_remote_describe(&repository->remote, file, err));
    memcpy(repository->commit, file->commit, sizeof file->commit);
    if (!had_commit && !repository->refreshes) ET_TRY(write_revision(repository, err));
    if (!*file->commit) return ET_OK;
    ET_TRY(entry_path(repository, ".no_exist", name, &mark, err));
    et_error ignored; /* a cache that cannot be written is still of use */
    (void)(file->exists ? et_remove_tree(mark, &ignored) : write_with_parent(mark, "", &ignored));
    return ET_OK;
}

et_status et_repository_find(et_repository *repository, const char *file, const char **path, et_error *err) {
    ET_TRY(et_repository_peek(repository, file, path, err));
    if (*path) return ET_OK;
    et_remote_file described;
    bool known;
    ET_TRY(describe(repository, file, &described, &known, err));
    bool is_main = !repository->revision || !strcmp(repository->revision, "main");
    if (!known)
        return et_fail(err, ET_INVALID,
                       "%s of %s is not in %s, and HF_HUB_OFFLINE is set; run `etude download %s%s%s` where "
                       "there is a network",
                       file, repository->name, repository->folder, repository->name, is_main ? "" : "@",
                       is_main ? "" : repository->revision);
    return described.exists ? download(repository, &described, path, err) : ET_OK;
}

et_status et_repository_has(et_repository *repository, const char *file, bool *has, et_error *err) {
    const char *path;
    et_remote_file described = {0};
    bool known;
    ET_TRY(et_repository_peek(repository, file, &path, err));
    if (!path) ET_TRY(describe(repository, file, &described, &known, err));
    *has = path || described.exists;
    return ET_OK;
}
