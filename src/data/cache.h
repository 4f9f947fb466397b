/* The folder of prepared stores. */
#ifndef ET_DATA_CACHE_H
#define ET_DATA_CACHE_H

#include "data/store.h"

typedef struct {
    et_path folder; /* empty if there is no home folder */
    uint64_t limit; /* in bytes */
} et_cache;

/* From the environment. */
et_status et_cache_find(et_cache *out, et_error *err);

/* Maps the store of these inputs into a zeroed `store`, and builds it first if need be. Where the cache
 * cannot be written, the store lasts only while it is mapped. */
et_status et_cache_open_store(const et_cache *cache, et_store *store, const et_inputs *inputs,
                              const et_reader_options *options, int threads, const et_notices *notices,
                              et_error *err);

/* Maps the store of that key into a zeroed `store`, which stays zeroed if there is none. */
et_status et_cache_reuse(const et_cache *cache, et_store *store, et_digest key, int threads, et_error *err);
/* As et_cache_reuse, but first offers the cache `built`, which is mapped from the nameless file `fd`. */
void et_cache_keep(const et_cache *cache, et_store *store, const et_store *built, int fd, et_digest key,
                   int threads);

typedef struct {
    const char *name; /* in the folder */
    uint64_t bytes;
    struct timespec used;
} et_cache_entry;

/* The stores, and those under construction; the most recently used comes first. */
et_status et_cache_list(const et_cache *cache, et_pool *pool, et_cache_entry **entries, size_t *count,
                        et_error *err);
/* Maps an entry without counting that as a use. ET_INVALID means that it is unfinished or damaged. */
et_status et_cache_inspect(const et_cache *cache, const et_cache_entry *entry, et_store *store,
                           et_error *err);
/* Leaves an entry that some process is using, and then sets `*removed` to false. */
et_status et_cache_remove(const et_cache *cache, const et_cache_entry *entry, bool *removed, et_error *err);

#endif
