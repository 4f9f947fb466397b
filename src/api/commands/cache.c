/* etude_cache: lists or clears the prepared data. */
#include "data/cache.h"
#include "api/context.h"
#include "base/json.h"
#include "report/display.h"

#include <time.h>

static const et_schema cache_options = {
    .name = "options",
    .keys = (const et_key[]){{"clear", ET_KEY_BOOL, .fallback = "false"}, {0}},
};

typedef struct {
    et_cache cache;
    et_pool pool;
    json_t *stores;
    et_text *text;
    uint64_t bytes, removed_bytes;
} listing;

static et_status describe(listing *work, const et_cache_entry *entry, et_error *err) {
    et_store store = {0};
    et_status status = et_cache_inspect(&work->cache, entry, &store, err);
    if (status == ET_FAILED) return status;
    bool whole = status == ET_OK;
    char used[32];
    struct tm parts;
    strftime(used, sizeof used, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&entry->used.tv_sec, &parts));
    if (!json_array_size(work->stores))
        et_text_printf(work->text, "%10s  %13s  %-20s  %s\n", "size", "rows", "last used", "data");
    et_text_printf(work->text, "%10s  %13s  %s  ", et_figure_bytes((double)entry->bytes).text,
                   whole ? et_figure_count(store.table.rows).text : "", used);
    et_display_append(work->text, whole ? store.title : "(unfinished or damaged)");
    et_text_puts(work->text, "\n");
    json_t *item = json_pack("{ss so so sI ss}", "file", entry->name, "data",
                             whole ? et_json_text(store.title) : json_null(), "rows",
                             whole ? json_integer(store.table.rows) : json_null(), "bytes",
                             (json_int_t)entry->bytes, "used", used);
    et_store_close(&store);
    work->bytes += entry->bytes;
    return et_json_append(work->stores, item, err);
}

static et_status list(listing *work, bool clear, et_error *err) {
    et_cache_entry *entries;
    size_t count;
    ET_TRY(et_cache_find(&work->cache, err));
    ET_TRY(et_cache_list(&work->cache, &work->pool, &entries, &count, err));
    ET_ALLOC(work->stores, json_array(), err);
    for (const et_cache_entry *entry = entries; count--; entry++) {
        bool removed = false;
        if (clear) ET_TRY(et_cache_remove(&work->cache, entry, &removed, err));
        if (removed) work->removed_bytes += entry->bytes;
        if (!removed && entry->bytes) ET_TRY(describe(work, entry, err));
    }
    if (clear)
        et_text_printf(work->text, "Removed %s%s.\n", et_figure_bytes((double)work->removed_bytes).text,
                       work->bytes ? "; the above is in use" : "");
    et_text_printf(work->text, "%s of %s in ", et_figure_bytes((double)work->bytes).text,
                   et_figure_bytes((double)work->cache.limit).text);
    et_display_append(work->text,
                      *work->cache.folder.text ? work->cache.folder.text : "no folder; set ETUDE_CACHE");
    et_text_puts(work->text, "\n");
    return ET_OK;
}

static et_status deliver(etude_context *context, const listing *work, et_error *err) {
    return et_deliver_new(context,
                          json_pack("{so sI sI sI sO}", "folder", et_json_text(work->cache.folder.text),
                                    "bytes", (json_int_t)work->bytes, "limit_bytes",
                                    (json_int_t)work->cache.limit, "removed_bytes",
                                    (json_int_t)work->removed_bytes, "stores", work->stores),
                          err);
}

static et_status run(etude_context *context, const json_t *options, et_error *err) {
    listing work = {.text = &context->result_text};
    et_status status = list(&work, et_get_bool(options, "clear"), err);
    if (status == ET_OK) status = deliver(context, &work, err);
    json_decref(work.stores);
    et_pool_free(&work.pool);
    return status;
}

etude_status etude_cache(etude_context *context, const char *options) {
    return et_run_command(context, &(et_command){&cache_options, run}, options);
}
