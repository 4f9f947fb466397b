/* A name is etude-data:KEY:BATCH_SIZE:PROCESS:DESCRIPTOR:FOLDER. The process is 0 for a store in the cache.
 */
#include "data/kept.h"

#include "data/intake.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFIX "etude-data:"

static et_status build(et_kept *kept, const et_inputs *inputs, const et_reader_options *options, int threads,
                       et_error *err) {
    et_cache cache;
    et_error ignored;
    ET_TRY(et_cache_find(&cache, err));
    const char *folder = cache.folder.text;
    if (!*folder || et_make_folders(folder, &ignored) != ET_OK) folder = NULL;
    kept->fd = folder ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1; /* it can get a name later */
    if (kept->fd < 0) ET_TRY(et_open_nameless(&kept->fd, folder, err));
    kept->is_nameless = true;
    et_status status = et_store_build(kept->fd, &kept->key, inputs, options, folder, threads, err);
    if (folder && et_is_write_failure(status, err)) et_error_prefix(err, "in %s", folder);
    ET_TRY(status);
    return et_store_map(&kept->store, kept->fd, kept->key, err);
}

et_status et_kept_build(et_kept *kept, et_feed feed, const char *title, const json_t *reader, int threads,
                        const atomic_bool *cancelled, et_error *err) {
    et_reader_options options;
    ET_TRY(et_reader_options_read(&options, reader, err));
    options.arrays = options.split_axis = NULL; /* they have been applied to the feed's source */
    et_inputs inputs = {&(et_input){title, .feed = feed}, 1, .title = title, .cancelled = cancelled};
    return build(kept, &inputs, &options, threads, err);
}

void et_kept_share(et_kept *kept, int threads) {
    et_cache cache;
    et_store shared = {0};
    et_error ignored;
    if (!kept->is_nameless || et_cache_find(&cache, &ignored) != ET_OK) return;
    et_cache_keep(&cache, &shared, &kept->store, kept->fd, kept->key, threads);
    if (!shared.mapping.data) return;
    et_digest key = kept->key;
    et_kept_close(kept);
    *kept = (et_kept){.store = shared, .key = key};
}

void et_kept_close(et_kept *kept) {
    et_store_close(&kept->store);
    if (kept->is_nameless) close(kept->fd);
    *kept = (et_kept){0};
}

void et_kept_name(et_text *out, const et_kept *kept, size_t batch_size, const char *folder) {
    et_text_printf(out, PREFIX "%s:%zu:%d:%d:%s", kept->key.hex, batch_size, kept->is_nameless ? getpid() : 0,
                   kept->fd, folder);
}

typedef struct {
    et_digest key;
    unsigned long batch_size, process, fd;
    const char *folder;
} address;

static bool parse(address *out, const char *name) {
    const size_t key_length = sizeof out->key.hex - 1;
    *out = (address){0};
    if (!name || strncmp(name, PREFIX, strlen(PREFIX)) != 0) return false;
    name += strlen(PREFIX);
    if (strspn(name, "0123456789abcdef") != key_length) return false;
    memcpy(out->key.hex, name, key_length);
    char *at = (char *)name + key_length;
    unsigned long *numbers[] = {&out->batch_size, &out->process, &out->fd};
    for (size_t i = 0; i < ET_COUNT(numbers) && *at == ':'; i++) *numbers[i] = strtoul(at + 1, &at, 10);
    out->folder = at + 1;
    return *at == ':';
}

bool et_is_kept_name(const char *name) {
    address ignored;
    return parse(&ignored, name);
}

size_t et_kept_batch_size(const char *name) {
    address found;
    return parse(&found, name) ? found.batch_size : 0;
}

static et_status map_store(et_store *store, const et_cache *cache, const address *place, int threads,
                           et_error *err) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%lu/fd/%lu", place->process, place->fd);
    int fd = place->process && et_same_file(path, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    et_status status = fd < 0 ? ET_INVALID : et_store_map(store, fd, place->key, err);
    if (fd >= 0) close(fd);
    if (status == ET_INVALID) status = et_cache_reuse(cache, store, place->key, threads, err);
    if (status != ET_OK || store->mapping.data) return status;
    return et_fail(
        err, ET_INVALID,
        "the data set %s is not in the cache of this host: it was freed, or ETUDE_CACHE cannot hold it",
        place->key.hex);
}

static et_status describe(et_inputs *inputs, const et_store *store, et_digest key, et_error *err) {
    ET_NEW(&inputs->pool, inputs->items, 1, err);
    ET_ALLOC(inputs->title, et_pool_printf(&inputs->pool, "%s", store->title), err);
    inputs->items->path = inputs->title;
    inputs->count = 1;
    inputs->digest = key;
    inputs->is_trusted = false;
    return ET_OK;
}

static et_status build_for_now(et_store *store, const et_inputs *inputs, const et_reader_options *options,
                               int threads, et_error *err) {
    et_kept kept = {0};
    et_status status = build(&kept, inputs, options, threads, err);
    *store = kept.store;
    kept.store = (et_store){0};
    et_kept_close(&kept);
    return status;
}

et_status et_kept_open(et_store *store, et_inputs *inputs, const char **folder, const char *name,
                       const et_reader_options *options, int threads, const et_notices *notices,
                       et_error *err) {
    address place;
    et_cache cache;
    parse(&place, name);
    *folder = place.folder;
    ET_TRY(et_cache_find(&cache, err));
    ET_TRY(map_store(store, &cache, &place, threads, err));
    ET_TRY(describe(inputs, store, place.key, err));
    if (!options->missing_values && !options->arrays && !json_object_size(options->split_axis)) return ET_OK;
    et_store as_given = *store;
    *store = (et_store){0};
    inputs->items->feed = (et_feed){et_feed_table, .user = &as_given.table};
    et_status status = place.process
                           ? build_for_now(store, inputs, options, threads, err)
                           : et_cache_open_store(&cache, store, inputs, options, threads, notices, err);
    inputs->items->feed = (et_feed){0};
    et_store_close(&as_given);
    return status;
}
