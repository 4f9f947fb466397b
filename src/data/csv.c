/* Reads a text table. */
#include "data/dialect.h"
#include "data/unicode.h"

#include <stdlib.h>

typedef struct {
    et_builder *builder;
    et_dialect dialect;
    et_scanner body;          /* at the first row */
    et_scanned_field *header; /* [columns], or NULL */
    uint32_t *positions;      /* [columns]: in the draft */
    et_skipped skipped;
    et_dictionary names;
    et_text scratch, name;
    et_pool pool;
} csv_file;

/* An empty name becomes column_N, and a repeated one gets the suffix _N, N being the column's position. */
static et_status choose_name(csv_file *file, uint32_t index, et_error *err) {
    et_span written = file->header ? et_field_text(file->header[index], &file->scratch) : (et_span){0};
    et_text *name = &file->name;
    name->length = 0;
    et_text_append(name, written.text, written.length);
    et_compose(name, 0);
    if (!written.length) et_text_printf(name, "column_%u", index + 1);
    for (size_t wanted = name->length;; et_text_printf(name, "_%u", index + 1)) {
        bool failed = name->failed || file->scratch.failed;
        int32_t id = failed ? -1 : et_dictionary_add(&file->names, (et_span){name->data, name->length});
        if (id < 0) return et_fail_memory(err);
        if ((uint32_t)id != index) continue;
        if (name->length != wanted && file->builder->draft->remarks.length < 500)
            et_remark(file->builder->draft, "the repeated name '%.*s' became '%.70s'",
                      (int)ET_MIN(wanted, 60), name->data, name->data);
        return ET_OK;
    }
}

static et_status add_columns(csv_file *file, et_error *err) {
    et_draft *draft = file->builder->draft;
    draft->has_header = file->header;
    file->builder->delimiter = file->body.delimiter;
    for (uint32_t i = 0; i < file->dialect.columns; i++) {
        ET_TRY(choose_name(file, i, err));
        ET_TRY(et_draft_column(draft, et_dictionary_text(&file->names, i), &file->positions[i], err));
        if (file->header && !file->header[i].span.length) draft->columns[i].flags |= ET_COLUMN_UNNAMED;
    }
    return ET_OK;
}

/* A later file of a set has the first one's columns: by name in any order, or without a header in order. */
static et_status match_columns(csv_file *file, et_error *err) {
    const et_draft *draft = file->builder->draft;
    for (uint32_t i = 0; i < file->dialect.columns; i++) {
        ET_TRY(choose_name(file, i, err));
        int32_t position = file->header
                               ? et_dictionary_find(&draft->names, et_dictionary_text(&file->names, i))
                               : (int32_t)i;
        if (position < 0)
            return et_fail(
                err, ET_INVALID,
                "%s:%u: the files before it have no column '%.60s'; all of a set must have the same",
                draft->path, file->dialect.start.line, file->name.data);
        file->positions[i] = (uint32_t)position;
    }
    if (file->dialect.columns == draft->column_count) return ET_OK;
    return et_fail(err, ET_INVALID, "%s:%u: it has %u columns, and the files before it have %u", draft->path,
                   file->dialect.start.line, file->dialect.columns, draft->column_count);
}

static bool repeats_header(const csv_file *file, const et_scanned_record *record) {
    if (!file->header || file->dialect.columns == 1) return false;
    for (uint32_t i = 0; i < file->dialect.columns; i++)
        if (!et_same_span(file->header[i].span, record->fields[i].span)) return false;
    return true;
}

/* Dashes right under the header. */
static bool is_underline(const csv_file *file, const et_scanned_record *record) {
    if (!file->header || record->filled < 2 || record->count < file->dialect.columns) return false;
    for (uint32_t i = 0; i < record->count; i++) {
        et_span cell = record->fields[i].span;
        for (size_t j = 0; j < cell.length; j++)
            if (cell.text[j] != '-' && cell.text[j] != '=') return false;
    }
    return true;
}

/* Whether there are two rows above the cell, and none has its text in that column. Overwrites `record`. */
static bool is_unlike_those_above(const csv_file *file, uint32_t column, et_span cell,
                                  et_scanned_record *record) {
    et_scanner scanner = file->body;
    bool may_repeat = memmem(scanner.at, (size_t)(cell.text - scanner.at), cell.text, cell.length);
    et_error ignored;
    uint32_t rows = 0;
    for (; (may_repeat || rows < 2) && et_scan_record(&scanner, record, &ignored) == ET_OK; rows++) {
        if (scanner.at > cell.text) break;
        if (column < record->count && et_same_span(record->fields[column].span, cell)) return false;
    }
    return rows >= 2;
}

/* A spreadsheet's last row, under a word such as "Total" that its column holds nowhere else. */
static bool is_row_of_totals(const csv_file *file, et_scanner before, const et_scanner *after,
                             et_scanned_record *record) {
    for (const char *at = after->at; at < after->end; at++)
        if (*at != after->delimiter && (unsigned char)*at > ' ') return false;
    if (record->filled < 2) return false;
    uint32_t first = 0;
    while (!record->fields[first].span.length) first++;
    et_span cell = record->fields[first].span, word = cell;
    if (word.length > 6 && et_span_is_one_of((et_span){word.text, 5}, "grand"))
        word = (et_span){word.text + 6, word.length - 6};
    word.length -= word.text[word.length - 1] == ':';
    if (!et_span_is_one_of(word, "total totals sum")) return false;
    bool totals = is_unlike_those_above(file, first, cell, record);
    et_error ignored;
    return et_scan_record(&before, record, &ignored) == ET_OK && totals;
}

static et_status check_width(const csv_file *file, const et_scanned_record *record, et_error *err) {
    uint32_t expected = file->dialect.columns;
    bool fits = record->count >= expected && record->count <= file->dialect.most_fields;
    for (uint32_t i = expected; fits && i < record->count; i++) fits = !record->fields[i].span.length;
    if (fits) return ET_OK;
    return et_fail(err, ET_INVALID, "%s:%u: wrong number of fields: expected %u, found %u; %s",
                   file->body.path, record->line, expected, record->count,
                   record->count > expected ? "a cell that holds the delimiter must be in double quotes"
                                            : "complete the line or remove it");
}

static void add_row(const csv_file *file, et_chunk *chunk, const et_scanned_record *record) {
    const et_dictionary *listed_missing = file->builder->listed_missing;
    for (uint32_t i = 0, count = file->dialect.columns; i < count; i++) {
        const et_scanned_field *field = &record->fields[i];
        et_piece_add(&chunk->columns[i].piece,
                     field->quoted ? et_field_text(*field, &chunk->scratch) : field->span, listed_missing);
    }
    et_chunk_end_row(chunk, record->line);
}

static et_status parse(void *user, et_chunk *chunk, et_bookmark *cursor, const char *limit, et_error *err) {
    const csv_file *file = user;
    size_t most_fields = et_most_fields((size_t)(file->body.end - file->body.at));
    if (!chunk->fields) ET_ALLOC(chunk->fields, malloc(most_fields * sizeof(et_scanned_field)), err);
    ET_TRY(et_chunk_widen(chunk, file->dialect.columns, err));
    et_skipped *skipped = &chunk->skipped;
    et_scanned_record record = {.fields = chunk->fields};
    et_scanner scanner = file->body;
    scanner.at = cursor->at;
    scanner.line = cursor->line;
    while (scanner.at < limit) {
        et_scanner before = scanner;
        ET_TRY(et_scan_record(&scanner, &record, err));
        /* With one column, a blank line might have been meant as a missing value. */
        skipped->empty_rows +=
            file->dialect.columns == 1 && record.count ? record.line - before.line : record.skipped;
        if (!record.count) break;
        ET_TRY(check_width(file, &record, err));
        if (is_row_of_totals(file, before, &scanner, &record))
            skipped->totals = (et_tally){1, record.line};
        else if (!repeats_header(file, &record))
            add_row(file, chunk, &record);
        else if (!skipped->headers.count++)
            skipped->headers.first_line = record.line;
    }
    *cursor = (et_bookmark){scanner.at, scanner.line};
    return ET_OK;
}

static const char *guess(void *user, const char *from, const char *limit) {
    (void)user;
    et_scanner scanner = {.at = from - 1, .end = limit};
    et_scan_past_line(&scanner);
    return scanner.at < limit ? scanner.at : NULL;
}

static void add_tally(et_tally *tally, et_tally more, uint32_t first_line) {
    if (!tally->count) tally->first_line = first_line + more.first_line;
    tally->count += more.count;
}

static et_status keep(void *user, et_chunk *chunk, uint32_t first_line, et_error *err) {
    (void)err;
    csv_file *file = user;
    for (uint32_t i = 0; i < chunk->column_count; i++) chunk->columns[i].column = file->positions[i];
    file->skipped.empty_rows += chunk->skipped.empty_rows;
    add_tally(&file->skipped.headers, chunk->skipped.headers, first_line);
    add_tally(&file->skipped.totals, chunk->skipped.totals, first_line);
    return ET_OK;
}

static et_status read_head(csv_file *file, et_span text, et_reader_options options, et_error *err) {
    et_draft *draft = file->builder->draft;
    bool first = !draft->column_count;
    if (!first && !draft->has_header) options.header = false;
    et_scanned_record record = {0};
    ET_NEW(&file->pool, record.fields, et_most_fields(text.length), err);
    ET_TRY(et_detect_dialect(&file->dialect, text, &options, &record, &file->pool, draft, err));
    file->body = file->dialect.start;
    if (file->dialect.has_header) {
        ET_TRY(et_scan_record(&file->body, &record, err));
        ET_ALLOC(file->header,
                 et_pool_copy(&file->pool, record.fields, file->dialect.columns, sizeof(et_scanned_field)),
                 err);
    }
    ET_NEW(&file->pool, file->positions, file->dialect.columns, err);
    ET_TRY(first ? add_columns(file, err) : match_columns(file, err));
    et_scanner next = file->body;
    ET_TRY(et_scan_record(&next, &record, err));
    if (is_underline(file, &record)) {
        et_remark(draft, "skipped the dashes on line %u", record.line);
        file->body = next;
    }
    return ET_OK;
}

static void remark_on_skipped(et_draft *draft, et_skipped skipped) {
    if (skipped.totals.count) et_remark(draft, "skipped the totals on line %u", skipped.totals.first_line);
    if (skipped.empty_rows) et_remark(draft, "skipped rows of empty cells (%u)", skipped.empty_rows);
    if (skipped.headers.count)
        et_remark(draft, "skipped repeats of the header (%u, the first on line %u)", skipped.headers.count,
                  skipped.headers.first_line);
}

et_status et_read_csv(et_builder *builder, et_span text, const et_reader_options *options, et_error *err) {
    csv_file file = {.builder = builder};
    et_status status = read_head(&file, text, *options, err);
    et_text_format format = {&file, file.dialect.columns, guess, parse, keep};
    if (status == ET_OK)
        status = et_builder_parse(builder, &format, (et_bookmark){file.body.at, file.body.line},
                                  file.body.end, err);
    remark_on_skipped(builder->draft, file.skipped);
    et_dictionary_free(&file.names);
    et_text_free(&file.scratch);
    et_text_free(&file.name);
    et_pool_free(&file.pool);
    return status;
}
