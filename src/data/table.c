#include "data/table.h"

#include "data/kept.h"
#include "data/profile.h"
#include "data/unicode.h"

#include <stdio.h>
#include <stdlib.h>

static int compare_names(const void *left, const void *right) {
    return strcmp((*(const et_column *const *)left)->name, (*(const et_column *const *)right)->name);
}

static et_status index_names(et_table *table, et_pool *pool, et_error *err) {
    const et_column **sorted;
    ET_NEW(pool, sorted, table->column_count, err);
    for (uint32_t i = 0; i < table->column_count; i++) sorted[i] = &table->columns[i];
    qsort(sorted, table->column_count, sizeof(const et_column *), compare_names);
    table->by_name = sorted;
    return ET_OK;
}

static const char *folder_of(const et_input *input, et_pool *pool) {
    const char *path = input->path, *name = basename(path);
    if (input->is_folder) return et_pool_printf(pool, "%s%s", path, *name ? "/" : "");
    if (input->is_listing) return ""; /* an image's cell is its whole path */
    return et_pool_printf(pool, "%.*s", (int)(name - path), path);
}

static et_status name_files(et_store *store, const et_inputs *inputs, const char *folder, et_error *err) {
    et_table_file *files;
    ET_NEW(&store->pool, files, inputs->count, err);
    for (uint32_t i = 0; i < inputs->count; i++) {
        ET_ALLOC(files[i].path, et_pool_printf(&store->pool, "%s", inputs->items[i].path), err);
        files[i].first_row = store->first_rows[i];
        ET_ALLOC(files[i].folder,
                 folder ? et_pool_printf(&store->pool, "%s", folder)
                        : folder_of(&inputs->items[i], &store->pool),
                 err);
    }
    store->table.files = files;
    ET_ALLOC(store->table.path, et_pool_printf(&store->pool, "%s", inputs->title), err);
    return ET_OK;
}

/* Files that repeat what was said of the one before are passed over. */
static void tell_remarks(const et_store *store, const et_notices *notices) {
    enum {
        MOST_TOLD = 8
    };
    const char *remark = store->remarks, *before = "";
    for (uint32_t i = 0, told = 0; i < store->table.file_count && told < MOST_TOLD; i++) {
        if (*remark && strcmp(remark, before) != 0)
            et_notice(notices, "%s: %s%s", store->table.files[i].path, remark,
                      !told++ && store->table.lines ? " (preprocessing.reader overrides what is detected)"
                                                    : "");
        before = remark;
        remark += strlen(remark) + 1;
    }
}

/* A shell sorts part10 before part2, and a pattern may match a file that is also named. */
static void warn_of_odd_sets(const et_table *table, const et_notices *notices) {
    enum {
        MOST_COMPARED = 64 /* each with every other file */
    };
    bool misordered = false, repeated = false;
    for (uint32_t i = 1; i < table->file_count; i++) {
        const char *before = table->files[i - 1].path, *path = table->files[i].path;
        if (!misordered && (misordered = strcmp(before, path) < 0 && strverscmp(before, path) > 0))
            et_notice(notices,
                      "warning: the rows of %s come before those of %s; if their numbers give the order, put "
                      "the pattern in quotes",
                      before, path);
        for (uint32_t j = 0; !repeated && j < ET_MIN(i, MOST_COMPARED); j++)
            if ((repeated = et_same_file(table->files[j].path, path)))
                et_notice(notices,
                          "warning: %s is given twice, so its rows can be both trained on and held out",
                          path);
    }
}

const char *et_shared_file(const et_table *a, const et_table *b) {
    if (strcmp(a->digest.hex, b->digest.hex) == 0) return b->path;
    for (uint32_t i = 0; i < a->file_count; i++)
        for (uint32_t j = 0; j < b->file_count; j++)
            if (strcmp(basename(a->files[i].path), basename(b->files[j].path)) == 0 &&
                et_same_file(a->files[i].path, b->files[j].path))
                return b->files[j].path;
    return NULL;
}

/* `*folder` is set for rows from memory. */
static et_status open_store(et_store *store, et_inputs *inputs, const char **folder, const json_t *names,
                            const et_reader_options *options, int threads, const et_notices *notices,
                            et_error *err) {
    size_t count = json_is_array(names) ? json_array_size(names) : 1;
    const char **texts;
    ET_NEW(&inputs->pool, texts, count, err);
    for (size_t i = 0; i < count; i++) {
        texts[i] = json_string_value(json_is_array(names) ? json_array_get(names, i) : names);
        if (!et_is_kept_name(texts[i])) continue;
        if (count > 1) return et_fail(err, ET_INVALID, "a data set cannot be listed with other data");
        return et_kept_open(store, inputs, folder, texts[i], options, threads, notices, err);
    }
    et_cache cache;
    ET_TRY(et_cache_find(&cache, err));
    ET_TRY(et_inputs_open(inputs, texts, count, cache.folder.text, threads, err));
    return et_cache_open_store(&cache, store, inputs, options, threads, notices, err);
}

static et_status load(et_store *store, et_inputs *inputs, const json_t *names,
                      const et_reader_options *options, int threads, const et_notices *notices,
                      et_error *err) {
    const char *folder = NULL;
    inputs->cancelled = notices ? notices->cancelled : NULL;
    ET_TRY(open_store(store, inputs, &folder, names, options, threads, notices, err));
    store->table.digest = inputs->digest;
    store->table.threads = threads;
    ET_TRY(index_names(&store->table, &store->pool, err));
    ET_NEW(&store->pool, store->table.profiles, 2 * (size_t)store->table.column_count, err);
    ET_TRY(name_files(store, inputs, folder, err));
    tell_remarks(store, notices);
    warn_of_odd_sets(&store->table, notices);
    return ET_OK;
}

static et_status open_table(et_table **out, et_inputs inputs, const json_t *names, const json_t *reader,
                            int threads, const et_notices *notices, et_error *err) {
    *out = NULL;
    et_reader_options options;
    ET_TRY(et_reader_options_read(&options, reader, err));
    et_store *store;
    ET_ALLOC(store, calloc(1, sizeof *store), err);
    et_status status = load(store, &inputs, names, &options, threads, notices, err);
    et_inputs_close(&inputs);
    if (status == ET_OK)
        *out = &store->table;
    else
        et_table_free(&store->table);
    return status;
}

et_status et_table_open(et_table **out, const json_t *names, const json_t *reader, int threads,
                        const et_notices *notices, et_error *err) {
    return open_table(out, (et_inputs){0}, names, reader, threads, notices, err);
}

et_status et_table_reopen(et_table **out, const char *digest, const json_t *names, const json_t *reader,
                          int threads, et_error *err) {
    et_inputs known = {.is_trusted = true};
    snprintf(known.digest.hex, sizeof known.digest.hex, "%s", digest);
    et_status status = open_table(out, known, names, reader, threads, NULL, err);
    return status == ET_INVALID ? et_table_open(out, names, reader, threads, NULL, err) : status;
}

void et_table_free(et_table *table) {
    et_store *store = (et_store *)table; /* its first member */
    if (store) et_store_close(store);
    free(store);
}

const et_column *et_table_find(const et_table *table, const char *name) {
    const et_column *wanted = &(et_column){.name = name};
    const et_column *const *exact =
        bsearch(&wanted, table->by_name, table->column_count, sizeof(const et_column *), compare_names);
    if (exact) return *exact;
    const et_column *found = NULL;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (!et_same_but_for_style(table->columns[i].name, name)) continue;
        if (found) return NULL;
        found = &table->columns[i];
    }
    return found;
}

et_status et_table_require(const et_table *table, const char *name, const et_column **out, et_error *err) {
    enum {
        SHOWN = 12
    };
    *out = et_table_find(table, name);
    if (*out) return ET_OK;
    if (!table->has_header)
        return et_fail(
            err, ET_INVALID,
            "%s has no column '%s': it has no header, so its columns are column_1 to column_%u (if it "
            "has one, set preprocessing.reader.header=true)",
            table->path, name, table->column_count);
    et_nearest nearest = {.wanted = name};
    for (uint32_t i = 0; i < table->column_count; i++)
        et_nearest_offer(&nearest, table->columns[i].name, strlen(table->columns[i].name));
    if (nearest.best)
        return et_fail(err, ET_INVALID, "%s has no column '%s'; did you mean '%s'?", table->path, name,
                       nearest.best);
    et_error_set(err, "%s has no column '%s'; its columns are", table->path, name);
    for (uint32_t i = 0; i < ET_MIN(table->column_count, SHOWN); i++)
        et_error_set(err, "%s%s '%.40s'", err->message, i ? "," : "", table->columns[i].name);
    if (table->column_count > SHOWN)
        et_error_set(err, "%s and %u more", err->message, table->column_count - SHOWN);
    return ET_INVALID;
}
