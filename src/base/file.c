#include "base/file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static et_status check_length(int length, const char *path, et_error *err) {
    if (length < 0 || length >= PATH_MAX) return et_fail(err, ET_INVALID, "the path is too long: %s", path);
    return ET_OK;
}

static et_status path_copy(et_path *out, const char *path, et_error *err) {
    return check_length(snprintf(out->text, PATH_MAX, "%s", path), path, err);
}

et_status et_path_join(et_path *out, const char *folder, const char *name, et_error *err) {
    size_t length = strlen(folder);
    const char *slash = length && folder[length - 1] != '/' ? "/" : "";
    return check_length(snprintf(out->text, PATH_MAX, "%s%s%s", folder, slash, name), folder, err);
}

bool et_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool et_folder_holds(const char *folder, const char *name) {
    et_path path;
    et_error ignored;
    return et_path_join(&path, folder, name, &ignored) == ET_OK && et_path_exists(path.text);
}

bool et_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

et_status et_make_folders(const char *path, et_error *err) {
    et_path parent;
    ET_TRY(path_copy(&parent, path, err));
    int cause = ENOENT;
    for (char *at = parent.text; *at; at++) {
        if (*at != '/' || at == parent.text) continue;
        *at = '\0';
        /* A failure that matters shows below, as a missing parent. */
        if (mkdir(parent.text, 0777) != 0 && errno != EEXIST && errno != ENOENT) cause = errno;
        *at = '/';
    }
    if (mkdir(path, 0777) == 0) return ET_OK;
    struct stat info;
    if (errno == EEXIST && stat(path, &info) == 0 && S_ISDIR(info.st_mode)) return ET_OK;
    if (errno == ENOENT) errno = cause;
    return et_fail_errno(err, ET_FAILED, "create the folder", path);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

et_status et_remove_tree(const char *path, et_error *err) {
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT) return ET_OK;
    return et_fail_errno(err, ET_FAILED, "remove", path);
}

static et_status read_stream(et_blob *out, int fd, const char *path, et_error *err) {
    et_text text = {0};
    char chunk[1 << 14];
    ssize_t got;
    while (!text.failed && (got = read(fd, chunk, sizeof chunk)) != 0) {
        if (got > 0) et_text_append(&text, chunk, (size_t)got);
        if (got < 0 && errno != EINTR) {
            et_error_from_errno(err, "read", path);
            et_text_free(&text);
            return ET_INVALID;
        }
    }
    if (text.failed) {
        et_text_free(&text);
        return et_fail_memory(err);
    }
    *out = (et_blob){.data = text.data ? text.data : "", .size = text.length};
    return ET_OK;
}

et_status et_blob_open(et_blob *out, const char *path, et_error *err) {
    *out = (et_blob){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return et_fail_errno(err, ET_INVALID, "open", path);
    struct stat info;
    void *data = MAP_FAILED;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0)
        data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    et_status status = ET_OK;
    if (data == MAP_FAILED)
        status = read_stream(out, fd, path, err);
    else
        *out = (et_blob){.data = data, .size = (size_t)info.st_size, .mapped = true};
    close(fd);
    return status;
}

void et_blob_close(et_blob *blob) {
    if (blob->mapped)
        munmap((void *)blob->data, blob->size);
    else if (blob->size)
        free((void *)blob->data);
    *blob = (et_blob){0};
}

et_status et_writer_open(et_writer *writer, const char *path, et_error *err) {
    struct stat info;
    bool exists = stat(path, &info) == 0;
    writer->fd = -1;
    writer->unsynced = false;
    writer->direct = exists && !S_ISREG(info.st_mode);
    /* Resolving a link replaces the file behind it and keeps the link. */
    if (!exists || writer->direct || !realpath(path, writer->path.text))
        ET_TRY(path_copy(&writer->path, path, err));
    int length =
        snprintf(writer->temporary.text, PATH_MAX, "%s.%ld.part", writer->path.text, syscall(SYS_gettid));
    ET_TRY(check_length(length, path, err));
    writer->fd = writer->direct ? open(path, O_WRONLY | O_CLOEXEC)
                                : open(writer->temporary.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return writer->fd < 0 ? et_fail_errno(err, ET_FAILED, "write", path) : ET_OK;
}

et_status et_write_all(int fd, const char *name, const void *bytes, size_t size, et_error *err) {
    for (const char *next = bytes; size;) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return et_fail_errno(err, ET_FAILED, "write", name);
        next += written;
        size -= (size_t)written;
    }
    return ET_OK;
}

et_status et_writer_write(et_writer *writer, const void *bytes, size_t size, et_error *err) {
    return et_write_all(writer->fd, writer->path.text, bytes, size, err);
}

/* Makes a rename durable. Some file systems cannot sync a folder, which is no reason to fail. */
static void sync_parent(et_path path) {
    int fd = open(dirname(path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    fsync(fd);
    close(fd);
}

et_status et_writer_close(et_writer *writer, et_status status, et_error *err) {
    const char *path = writer->path.text;
    if (status == ET_OK && !writer->direct && !writer->unsynced && fsync(writer->fd) != 0)
        status = et_fail_errno(err, ET_FAILED, "write", path);
    if (close(writer->fd) != 0 && status == ET_OK) status = et_fail_errno(err, ET_FAILED, "write", path);
    writer->fd = -1;
    if (writer->direct) return status;
    if (status == ET_OK && rename(writer->temporary.text, path) != 0)
        status = et_fail_errno(err, ET_FAILED, "write", path);
    if (status != ET_OK)
        unlink(writer->temporary.text);
    else if (!writer->unsynced)
        sync_parent(writer->path);
    return status;
}

et_status et_write_file(const char *path, const void *bytes, size_t size, et_error *err) {
    et_writer writer;
    ET_TRY(et_writer_open(&writer, path, err));
    return et_writer_close(&writer, et_writer_write(&writer, bytes, size, err), err);
}

et_status et_open_nameless(int *fd, const char *folder, et_error *err) {
    /* /var/tmp comes first because /tmp is often memory. */
    const char *places[] = {folder, getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < ET_COUNT(places); i++) {
        et_path path;
        if (!places[i] || !*places[i] || et_path_join(&path, places[i], ".etude-XXXXXX", err) != ET_OK)
            continue;
        *fd = mkostemp(path.text, O_CLOEXEC);
        if (*fd < 0) continue;
        unlink(path.text);
        return ET_OK;
    }
    *fd = memfd_create("etude", MFD_CLOEXEC);
    return *fd < 0 ? et_fail_errno(err, ET_FAILED, "create", "a temporary file") : ET_OK;
}

bool et_is_write_failure(et_status status, const et_error *err) {
    static const char *const actions[] = {"cannot write ", "cannot create ", "cannot remove "};
    for (size_t i = 0; status == ET_FAILED && i < ET_COUNT(actions); i++)
        if (strstr(err->message, actions[i])) return true;
    return false;
}
