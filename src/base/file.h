/* Mapped reads and durable writes. */
#ifndef ET_BASE_FILE_H
#define ET_BASE_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char text[PATH_MAX];
} et_path;

et_status et_path_join(et_path *out, const char *folder, const char *name, et_error *err);
bool et_path_exists(const char *path);
bool et_folder_holds(const char *folder, const char *name);
/* Whether both exist, and are one regular file. */
bool et_same_file(const char *a, const char *b);
/* Creates the folder and any missing parents. */
et_status et_make_folders(const char *path, et_error *err);
/* Removes a file or a whole folder, following no links. A missing path is no error. */
et_status et_remove_tree(const char *path, et_error *err);

/* Opens a file that vanishes with its last user: in `folder` (which may be NULL), else in a folder for
 * temporary files, else in memory. */
et_status et_open_nameless(int *fd, const char *folder, et_error *err);

/* A whole file, read-only. Regular files are mapped; pipes and devices are read into memory. */
typedef struct {
    const char *data;
    size_t size;
    bool mapped;
} et_blob;

/* A file that cannot be opened is the user's mistake: ET_INVALID. */
et_status et_blob_open(et_blob *out, const char *path, et_error *err);
void et_blob_close(et_blob *blob); /* accepts a zeroed blob */

/* A file that appears under its name only when whole: written beside its place, then renamed. A path that
 * names a pipe or a device is written directly. */
typedef struct {
    int fd;
    bool direct;
    bool unsynced; /* set it on an open writer whose file need not survive a power cut */
    et_path path, temporary;
} et_writer;

et_status et_writer_open(et_writer *writer, const char *path, et_error *err);
et_status et_writer_write(et_writer *writer, const void *bytes, size_t size, et_error *err);
/* Ends an open writer. If `status` is ET_OK the file is synced and renamed, otherwise it is removed.
 * Returns `status`, or the failure that landing the file met. */
et_status et_writer_close(et_writer *writer, et_status status, et_error *err);

et_status et_write_file(const char *path, const void *bytes, size_t size, et_error *err);
/* Writes every byte to an open descriptor; `name` is for the message. */
et_status et_write_all(int fd, const char *name, const void *bytes, size_t size, et_error *err);

/* Whether a file or folder could not be written, created or removed, as on a full disk. It goes by the action
 * that et_fail_errno was given, which outlasts any wrapping of the message. */
bool et_is_write_failure(et_status status, const et_error *err);

#endif
