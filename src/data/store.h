/* The prepared store: parsed columns in a cache file that every process maps read-only. */
#ifndef ET_DATA_STORE_H
#define ET_DATA_STORE_H

#include "data/reader.h"

/* Part of every key. Raise it when the layout changes, or when a reader would parse some file differently. */
enum {
    ET_STORE_VERSION = 1
};

typedef struct {
    et_table table; /* all but `path`, `digest` and `by_name` */
    const char *remarks;
    et_blob mapping;
    et_pool pool;
} et_store;

/* Maps the cache's store for `key` into a zeroed `store`. `table.reused` stays false if it is absent or
 * damaged. */
et_status et_store_find(et_store *store, et_digest key, et_error *err);
/* Saves the draft under `key` and maps it. If the cache cannot be written, the store lives in memory. */
et_status et_store_create(et_store *store, et_digest key, const et_draft *draft, const et_notices *notices,
                          et_error *err);
void et_store_close(et_store *store);

#endif
