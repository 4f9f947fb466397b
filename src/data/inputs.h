/* The files behind a table. */
#ifndef ET_DATA_INPUTS_H
#define ET_DATA_INPUTS_H

#include "data/spool.h"

struct et_intake;

/* Rows that come from memory, not from a file: see intake.h. */
typedef struct {
    et_status (*run)(void *user, struct et_intake *intake, et_error *err);
    void *user;
} et_feed;

typedef struct {
    const char *path; /* as messages name it */
    et_span content;  /* as it is on disk */
    et_blob mapping;
    et_spool copy;   /* of what cannot be mapped, such as a pipe */
    bool is_listing; /* of a folder's images, or of one image; that is then the content */
    bool is_folder;
    et_feed feed; /* in place of the content, for the only input */
} et_input;

typedef struct {
    et_input *items;
    uint32_t count;
    uint64_t bytes;
    const char *title; /* names them all */
    et_digest digest;
    bool is_trusted; /* the caller has set `digest`, so the content is neither read nor to be parsed */
    const atomic_bool *cancelled; /* NULL, or what stops their hashing and reading */
    et_pool pool;
} et_inputs;

/* `names` are paths, patterns, folders, or - for standard input. `folder` is for working files. `inputs` is
 * zeroed but for what the caller sets; close it whether or not this succeeds. */
et_status et_inputs_open(et_inputs *inputs, const char *const *names, size_t name_count, const char *folder,
                         int threads, et_error *err);
void et_inputs_close(et_inputs *inputs);

/* A hash that threads share the work of. It does not depend on their number. */
et_status et_digest_in_parallel(et_digest *out, et_span bytes, int threads, const atomic_bool *cancelled,
                                et_error *err);

/* A file's name without its folder, cut at the last dot that does not start .gz or .zst. */
typedef struct {
    et_span stem, extension;
} et_file_name;

et_file_name et_split_file_name(const char *path);

#endif
