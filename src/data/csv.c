/* Reads a text table in one pass. */
#include "data/builder.h"
#include "data/decode.h"
#include "data/dialect.h"

#include <string.h>

typedef struct {
    et_draft *draft;
    const et_reader_options *options;
    et_dialect dialect;
    et_scanner scanner;
    et_record record;
    et_field *header; /* [columns], or NULL */
    et_column *columns;
    et_builder *builders;
    et_dictionary names, listed_missing;
    et_text decoded, scratch;
} csv_reader;

/* An empty name becomes column_N, and a repeated one gets the suffix _N, N being the column's position. */
static et_status name_column(csv_reader *reader, uint32_t index, et_error *err) {
    et_pool *pool = &reader->draft->pool;
    et_column *column = &reader->columns[index];
    et_span written = reader->header ? et_field_text(reader->header[index], &reader->scratch) : (et_span){0};
    if (reader->header && !written.length) column->flags |= ET_COLUMN_UNNAMED;
    const char *wanted = written.length ? et_pool_printf(pool, "%.*s", (int)written.length, written.text)
                                        : et_pool_printf(pool, "column_%u", index + 1);
    for (column->name = wanted;; column->name = et_pool_printf(pool, "%s_%u", column->name, index + 1)) {
        int32_t id = column->name ? et_dictionary_add(&reader->names, et_span_of(column->name)) : -1;
        if (id < 0) return et_fail_memory(err);
        if ((uint32_t)id == index) break;
    }
    if (column->name != wanted)
        et_remark(reader->draft, "the repeated name '%.60s' became '%.70s'", wanted, column->name);
    return ET_OK;
}

static et_status read_header(csv_reader *reader, et_error *err) {
    et_pool *pool = &reader->draft->pool;
    uint32_t count = reader->dialect.columns;
    if (reader->dialect.has_header) {
        ET_TRY(et_scan_record(&reader->scanner, &reader->record, err));
        ET_ALLOC(reader->header, et_pool_copy(pool, reader->record.fields, count, sizeof(et_field)), err);
    }
    ET_NEW(pool, reader->columns, count, err);
    for (uint32_t i = 0; i < count; i++) ET_TRY(name_column(reader, i, err));
    return ET_OK;
}

static size_t count_bytes(const char *at, const char *end, char wanted) {
    size_t count = 0;
    for (; (at = memchr(at, wanted, (size_t)(end - at))); at++) count++;
    return count;
}

/* A bound on the rows. Pages that stay unused cost nothing. */
static size_t most_rows(const csv_reader *reader) {
    const char *at = reader->scanner.at, *end = reader->scanner.end;
    size_t lines = count_bytes(at, end, '\n');
    for (const char *next = at; (next = memchr(next, '\r', (size_t)(end - next))); next++)
        lines += next + 1 == end || next[1] != '\n';
    return ET_MIN(lines, (size_t)(end - at) / reader->dialect.columns) + 1;
}

static bool repeats_header(const csv_reader *reader) {
    if (!reader->header || reader->dialect.columns == 1) return false;
    for (uint32_t i = 0; i < reader->dialect.columns; i++) {
        et_span name = reader->header[i].span, cell = reader->record.fields[i].span;
        if (name.length != cell.length || memcmp(name.text, cell.text, name.length) != 0) return false;
    }
    return true;
}

/* Dashes right under the header. */
static bool is_underline(const csv_reader *reader) {
    if (!reader->header || reader->draft->table.rows || reader->record.filled < 2) return false;
    for (uint32_t i = 0; i < reader->record.count; i++) {
        et_span cell = reader->record.fields[i].span;
        for (size_t j = 0; j < cell.length; j++)
            if (cell.text[j] != '-' && cell.text[j] != '=') return false;
    }
    return true;
}

/* A spreadsheet's last row, under a word such as "Total" that its column holds nowhere else. */
static bool is_row_of_totals(const csv_reader *reader) {
    const et_scanner *scanner = &reader->scanner;
    for (const char *at = scanner->at; at < scanner->end; at++)
        if (*at != scanner->delimiter && (unsigned char)*at > ' ') return false;
    if (reader->draft->table.rows < 2 || reader->record.filled < 2) return false;
    uint32_t first = 0;
    while (!reader->record.fields[first].span.length) first++;
    et_span cell = reader->record.fields[first].span, word = cell;
    if (word.length > 6 && et_span_is_one_of((et_span){word.text, 5}, "grand"))
        word = (et_span){word.text + 6, word.length - 6};
    word.length -= word.text[word.length - 1] == ':';
    return et_span_is_one_of(word, "total totals sum") &&
           et_dictionary_find(&reader->builders[first].others, cell) < 0;
}

static et_status check_width(const csv_reader *reader, et_error *err) {
    const et_record *record = &reader->record;
    uint32_t expected = reader->dialect.columns;
    bool fits = record->count >= expected && record->count <= reader->dialect.most_fields;
    for (uint32_t i = expected; fits && i < record->count; i++) fits = !record->fields[i].span.length;
    if (fits) return ET_OK;
    return et_fail(err, ET_INVALID, "%s:%u: wrong number of fields: expected %u, found %u; %s",
                   reader->scanner.path, record->line, expected, record->count,
                   record->count > expected ? "a cell that holds the delimiter must be in double quotes"
                                            : "complete the line or remove it");
}

static et_status add_row(csv_reader *reader, uint32_t *lines, et_error *err) {
    et_table *table = &reader->draft->table;
    if (table->rows == ET_MOST_ROWS)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d rows", table->path, ET_MOST_ROWS);
    for (uint32_t i = 0; i < table->column_count; i++) {
        et_field field = reader->record.fields[i];
        et_span cell = field.quoted ? et_field_text(field, &reader->scratch) : field.span;
        if (!et_builder_add(&reader->builders[i], table->rows, cell, &reader->listed_missing))
            return et_fail_memory(err);
    }
    lines[table->rows++] = reader->record.line;
    return ET_OK;
}

static et_status read_rows(csv_reader *reader, uint32_t *lines, et_error *err) {
    uint32_t empty_rows = 0, headers = 0, first_header = 0;
    for (;;) {
        uint32_t line = reader->scanner.line;
        ET_TRY(et_scan_record(&reader->scanner, &reader->record, err));
        empty_rows += reader->record.skipped;
        if (!reader->record.count) break;
        /* With one column, a blank line might have been meant as a missing value. */
        if (reader->dialect.columns == 1) empty_rows += reader->record.line - line - reader->record.skipped;
        ET_TRY(check_width(reader, err));
        if (is_underline(reader))
            et_remark(reader->draft, "skipped the dashes on line %u", reader->record.line);
        else if (is_row_of_totals(reader))
            et_remark(reader->draft, "skipped the totals on line %u", reader->record.line);
        else if (!repeats_header(reader))
            ET_TRY(add_row(reader, lines, err));
        else if (!headers++)
            first_header = reader->record.line;
    }
    if (empty_rows) et_remark(reader->draft, "skipped rows of empty cells (%u)", empty_rows);
    if (headers)
        et_remark(reader->draft, "skipped repeats of the header (%u, the first on line %u)", headers,
                  first_header);
    return reader->scratch.failed ? et_fail_memory(err) : ET_OK;
}

static et_status start_columns(csv_reader *reader, size_t rows, et_error *err) {
    et_pool *pool = &reader->draft->pool;
    ET_NEW(pool, reader->builders, reader->dialect.columns, err);
    for (uint32_t i = 0; i < reader->dialect.columns; i++) {
        ET_NEW(pool, reader->builders[i].numbers, rows, err);
        ET_NEW(pool, reader->builders[i].codes, rows, err);
    }
    const json_t *listed = reader->options->missing_values;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *text = json_string_value(json_array_get(listed, i));
        if (text && et_dictionary_add(&reader->listed_missing, et_span_of(text)) < 0)
            return et_fail_memory(err);
    }
    return ET_OK;
}

/* Spreadsheets save the empty columns around a table, and some programs end each line with a delimiter. */
static void drop_empty_columns(et_table *table, et_column *columns) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < table->column_count; i++) {
        bool empty = columns[i].flags & ET_COLUMN_UNNAMED;
        et_cell_buffer buffer;
        for (uint32_t row = 0; empty && row < table->rows; row++)
            empty = !*et_cell_text(&columns[i], row, &buffer);
        if (!empty) columns[kept++] = columns[i];
    }
    table->column_count = kept;
}

static et_status read_table(csv_reader *reader, et_span content, et_error *err) {
    et_draft *draft = reader->draft;
    const et_reader_options *options = reader->options;
    ET_TRY(et_decode_text(&content, &reader->decoded, options->encoding, draft, err));
    ET_NEW(&draft->pool, reader->record.fields, ET_MOST_COLUMNS, err);
    ET_TRY(et_detect_dialect(&reader->dialect, content, options, &reader->record, draft, err));
    reader->scanner = reader->dialect.start;
    ET_TRY(read_header(reader, err));

    size_t rows = most_rows(reader);
    uint32_t *lines;
    ET_NEW(&draft->pool, lines, rows, err);
    ET_TRY(start_columns(reader, rows, err));
    draft->table.has_header = reader->dialect.has_header;
    draft->table.column_count = reader->dialect.columns;
    draft->table.columns = reader->columns;
    draft->table.lines = lines;
    ET_TRY(read_rows(reader, lines, err));

    et_conventions conventions = {reader->scanner.delimiter, options->decimal_mark,
                                  options->missing_values ? &reader->listed_missing : NULL};
    ET_TRY(et_finish_columns(draft, reader->columns, reader->builders, conventions, err));
    drop_empty_columns(&draft->table, reader->columns);
    return ET_OK;
}

et_status et_read_csv(et_draft *draft, et_span content, const et_reader_options *options, et_error *err) {
    csv_reader reader = {.draft = draft, .options = options};
    et_status status = read_table(&reader, content, err);
    for (uint32_t i = 0; reader.builders && i < reader.dialect.columns; i++)
        et_dictionary_free(&reader.builders[i].others);
    et_dictionary_free(&reader.names);
    et_dictionary_free(&reader.listed_missing);
    et_text_free(&reader.decoded);
    et_text_free(&reader.scratch);
    return status;
}
