/* The prepared store: parsed columns in one file that every process maps read-only. */
#ifndef ET_DATA_STORE_H
#define ET_DATA_STORE_H

#include "data/reader.h"

/* Part of every key. Raise it when the layout changes, or when a reader would parse some file differently. */
enum {
    ET_STORE_VERSION = 3
};

typedef struct {
    et_table table;      /* all but `path`, `files`, `digest` and `by_name` */
    const char *title;   /* of the files that it was built from */
    const char *remarks; /* as in et_draft */
    const uint32_t *first_rows;
    et_blob mapping;
    et_pool pool;
} et_store;

/* Reads the inputs into the empty file `fd`. `folder` is for working files, and may be NULL. An empty
 * `key` becomes the digest of the columns. */
et_status et_store_build(int fd, et_digest *key, const et_inputs *inputs, const et_reader_options *options,
                         const char *folder, int threads, et_error *err);
/* Fills a zeroed `store`, reading only the directory. ET_INVALID means that the file is no such store. */
et_status et_store_map(et_store *store, int fd, et_digest key, et_error *err);
/* Reads all of it. ET_INVALID means that it is damaged. */
et_status et_store_verify(const et_store *store, int threads, et_error *err);
void et_store_close(et_store *store); /* leaves it zeroed */

#endif
