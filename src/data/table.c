#include "data/table.h"

#include "data/decode.h"
#include "data/store.h"

#include <stdlib.h>
#include <string.h>

/* The files behind a table: the one named and, for IDX, the other of its pair. */
typedef struct {
    et_blob file, partner;
    et_path partner_path;
    et_text inflated, partner_inflated;
    et_draft draft;
} table_input;

static et_status parse(table_input *input, const et_reader_options *options, et_error *err) {
    et_span content = {input->file.data, input->file.size},
            partner = {input->partner.data, input->partner.size};
    ET_TRY(et_decompress(&content, &input->inflated, input->draft.table.path, err));
    if (!et_is_idx(content)) return et_read_csv(&input->draft, content, options, err);
    ET_TRY(et_decompress(&partner, &input->partner_inflated, input->partner_path.text, err));
    return et_read_idx(&input->draft, content, partner, input->partner_path.text, err);
}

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

static et_status load(et_store *store, table_input *input, const char *path, const et_reader_options *options,
                      const et_notices *notices, et_error *err) {
    ET_TRY(et_blob_open(&input->file, path, err));
    uint64_t seed = 0;
    if (et_idx_partner(path, &input->partner_path)) {
        ET_TRY(et_blob_open(&input->partner, input->partner_path.text, err));
        seed = et_hash(input->partner.data, input->partner.size, 0);
    }
    et_digest digest = et_digest_of(input->file.data, input->file.size, seed);
    et_digest key =
        et_digest_of(digest.hex, strlen(digest.hex), et_reader_options_hash(options, ET_STORE_VERSION));
    ET_TRY(et_store_find(store, key, err));
    if (!store->table.reused) {
        input->draft.table.path = path;
        ET_TRY(parse(input, options, err));
        if (input->draft.remarks.failed) return et_fail_memory(err);
        ET_TRY(et_store_create(store, key, &input->draft, notices, err));
    }
    store->table.digest = digest;
    ET_TRY(index_names(&store->table, &store->pool, err));
    ET_ALLOC(store->table.path, et_pool_printf(&store->pool, "%s", path), err);
    if (*store->remarks)
        et_notice(notices, "%s: %s%s", path, store->remarks,
                  store->table.lines ? " (preprocessing.reader overrides what is detected)" : "");
    return ET_OK;
}

et_status et_table_open(et_table **out, const char *path, const json_t *reader, const et_notices *notices,
                        et_error *err) {
    *out = NULL;
    et_reader_options options;
    ET_TRY(et_reader_options_read(&options, reader, err));
    et_store *store;
    ET_ALLOC(store, calloc(1, sizeof *store), err);
    table_input input = {0};
    et_status status = load(store, &input, path, &options, notices, err);
    et_blob_close(&input.file);
    et_blob_close(&input.partner);
    et_text_free(&input.inflated);
    et_text_free(&input.partner_inflated);
    et_text_free(&input.draft.remarks);
    et_pool_free(&input.draft.pool);
    if (status == ET_OK)
        *out = &store->table;
    else
        et_table_free(&store->table);
    return status;
}

void et_table_free(et_table *table) {
    et_store *store = (et_store *)table; /* its first member */
    if (store) et_store_close(store);
    free(store);
}

static bool is_significant(char c) {
    return et_is_digit(c) || et_is_letter(c) || c & 0x80;
}

static bool is_same_but_for_style(const char *a, const char *b) {
    for (bool any = false;; a++, b++, any = true) {
        while (*a && !is_significant(*a)) a++;
        while (*b && !is_significant(*b)) b++;
        if (!*a || !*b) return any && *a == *b;
        if (*a != *b && !(et_is_letter(*a) && (*a ^ *b) == 32)) return false;
    }
}

const et_column *et_table_find(const et_table *table, const char *name) {
    const et_column *wanted = &(et_column){.name = name};
    const et_column *const *exact =
        bsearch(&wanted, table->by_name, table->column_count, sizeof(const et_column *), compare_names);
    if (exact) return *exact;
    const et_column *found = NULL;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (!is_same_but_for_style(table->columns[i].name, name)) continue;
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
