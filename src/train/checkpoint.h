/* A run's whole state in one file. docs/training.md describes the format. */
#ifndef ET_TRAIN_CHECKPOINT_H
#define ET_TRAIN_CHECKPOINT_H

#include "backend/device.h"
#include "base/file.h"
#include "base/text.h"

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

typedef enum {
    ET_SAVED_WEIGHTS,
    ET_SAVED_BEST,
    ET_SAVED_OPTIMIZER,
    ET_SAVED_AVERAGE, /* may be NULL */

    ET_SAVED_BUFFERS
} et_saved_buffer;

/* ---- Reading ---- */

typedef struct {
    et_path path;
    et_blob file;
    json_t *identity; /* what stays the same throughout a run: config, features, data */
    json_t *position; /* what moves */
    struct {
        const char *data;
        size_t size;
    } buffers[ET_SAVED_BUFFERS];
} et_checkpoint;

/* Verifies the version and the checksum. A damaged file is ET_INVALID. */
et_status et_checkpoint_open(et_checkpoint *checkpoint, const char *path, et_error *err);
void et_checkpoint_close(et_checkpoint *checkpoint); /* accepts a zeroed one, and one that failed to open */
et_status et_checkpoint_restore(const et_checkpoint *checkpoint, et_buffer *const buffers[ET_SAVED_BUFFERS],
                                et_error *err);

/* ---- Writing: the caller waits only for a copy, and a thread makes the file durable. ---- */

/* A larger state is copied straight into the system's file cache, and takes no memory of the process. */
enum {
    ET_LARGEST_SAVED_IMAGE = 32 << 20
};

typedef struct {
    const char *path; /* lent */
    bool unsynced;    /* files then outlast the process, but perhaps not the machine, and need no thread */
    et_text identity;
    char *image; /* the file's bytes, or a piece of a large one */
    size_t size, capacity;
    et_writer file; /* for a large state, open from its copy until the thread closes it */
    pthread_t thread;
    bool started;
    atomic_bool done;
    et_status status;
    et_error error;
} et_saver;

et_status et_saver_open(et_saver *saver, const char *path, const json_t *identity, et_error *err);
/* Waits for the write before, and reports its failure if it had one. */
et_status et_saver_save(et_saver *saver, const json_t *position, et_buffer *const buffers[ET_SAVED_BUFFERS],
                        et_error *err);
/* Waits until the latest checkpoint is durable. */
et_status et_saver_wait(et_saver *saver, et_error *err);
/* Reports a finished write's failure, and never waits. `started` then tells whether one is still under way.
 */
et_status et_saver_poll(et_saver *saver, et_error *err);
void et_saver_close(et_saver *saver); /* accepts a zeroed saver */

#endif
