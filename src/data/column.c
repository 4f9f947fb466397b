/* The cells of a table's columns, seen as text, numbers or vectors. */
#include "data/cell.h"
#include "data/table.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

const char *et_cell_text(const et_column *column, uint32_t row, et_cell_buffer *buffer) {
    if (et_holds_arrays(column)) return "";
    uint32_t code = column->levels.codes[row];
    return code & ET_PLAIN_CODE ? et_spell_plain(column->numbers[row], code, buffer)
                                : et_level_text(&column->levels, code);
}

bool et_cell_is_missing(const et_column *column, uint32_t row) {
    if (et_holds_arrays(column)) return false;
    uint32_t code = column->levels.codes[row];
    return !(code & ET_PLAIN_CODE) && column->levels.missing[code];
}

const et_table_file *et_cell_file(const et_table *table, const et_column *column, uint32_t row) {
    if (table->side_by_side) return &table->files[column - table->columns];
    uint32_t file = table->file_count - 1;
    while (table->files[file].first_row > row) file--;
    return &table->files[file];
}

void et_cell_blame(const et_table *table, const et_column *column, uint32_t row, et_error *err,
                   const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    if (table->lines)
        et_error_prefix(err, "%s:%u: column '%s'", et_cell_file(table, column, row)->path, table->lines[row],
                        column->name);
    else
        et_error_prefix(err, "%s: row %u: column '%s'", table->path, row + 1, column->name);
}

et_status et_refuse_arrays(const et_table *table, const et_column *column, et_error *err) {
    if (!et_holds_arrays(column)) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "%s: column '%s' holds arrays, so its type must be vector, timeseries or image",
                   table->path, column->name);
}

/* Names the cell that makes this a column of text. */
static et_status refuse_text(const et_table *table, const et_column *column, et_error *err) {
    char mark = column->flags & ET_COLUMN_DECIMAL_COMMA ? ',' : '.';
    uint32_t culprit = 0;
    for (uint32_t row = table->rows; row-- > 0;)
        if (!et_cell_is_missing(column, row)) culprit = row;
    bool placeholder_found = false;
    for (uint32_t row = culprit; row < table->rows; row++) {
        if (et_cell_is_missing(column, row)) continue;
        et_span text = et_span_of(et_level_text(&column->levels, column->levels.codes[row]));
        double value, other;
        bool fits = et_parse_number(text, mark, &value),
             fits_other = et_parse_number(text, mark ^ '.' ^ ',', &other);
        if (column->flags & ET_COLUMN_AMBIGUOUS && fits && fits_other && value != other)
            return et_cell_fail(table, column, row, err,
                                "'%.60s' could have a decimal mark or a thousands mark; set "
                                "preprocessing.reader.decimal to point or comma",
                                text.text);
        if (!fits && fits_other)
            return et_cell_fail(
                table, column, row, err,
                "'%.60s' is not a number with a decimal %s; check preprocessing.reader.decimal", text.text,
                mark == '.' ? "point" : "comma");
        if (fits || (placeholder_found && et_spells_no_number(text))) continue;
        culprit = row;
        placeholder_found = true;
        if (!et_spells_no_number(text)) break;
    }
    return et_cell_fail(
        table, column, culprit, err,
        "'%.60s' is not a number; correct it, list it in preprocessing.reader.missing_values, or "
        "give the feature the type category",
        et_level_text(&column->levels, column->levels.codes[culprit]));
}

et_status et_table_numbers(const et_table *table, const et_column *column, const double **out,
                           et_error *err) {
    ET_TRY(et_refuse_arrays(table, column, err));
    if (column->kind == ET_COLUMN_TEXT) return refuse_text(table, column, err);
    for (uint32_t row = 0; column->flags & ET_COLUMN_OUT_OF_RANGE && row < table->rows; row++) {
        et_cell_buffer buffer;
        if (fabs(column->numbers[row]) > FLT_MAX)
            return et_cell_fail(table, column, row, err,
                                "'%.60s' is too large to compute with; correct it or list it in "
                                "preprocessing.reader.missing_values",
                                et_cell_text(column, row, &buffer));
    }
    *out = column->numbers;
    return ET_OK;
}

/* `values` has room for `*width`, which is set from this cell if it is 0. */
static et_status read_vector(const et_table *table, const et_column *column, uint32_t row, float *values,
                             uint32_t *width, et_error *err) {
    et_cell_buffer buffer;
    const char *text = et_cell_text(column, row, &buffer);
    size_t found = et_parse_vector(text, values, values ? *width : 0);
    if (!found)
        return et_cell_fail(table, column, row, err, "'%.60s' is not a list of numbers separated by spaces",
                            text);
    if (!*width) *width = (uint32_t)found;
    if (found != *width)
        return et_cell_fail(table, column, row, err, "wrong length of vector: expected %u, found %zu", *width,
                            found);
    return ET_OK;
}

static et_status check_arrays(const et_table *table, const et_column *column, uint32_t width, et_error *err) {
    if (width && width != column->width)
        return et_fail(err, ET_INVALID, "%s: column '%s': wrong length of vector: expected %u, found %u",
                       table->path, column->name, width, column->width);
    if (!(column->flags & ET_COLUMN_OUT_OF_RANGE)) return ET_OK;
    size_t at = 0;
    while (!isnan(column->floats[at])) at++;
    return et_cell_fail(
        table, column, (uint32_t)(at / column->width), err,
        "value %zu is missing or too large; correct it, or set preprocessing.reader.split_axis to make "
        "number columns, which may have gaps",
        at % column->width + 1);
}

et_status et_table_vectors(const et_table *table, const et_column *column, uint32_t width, et_pool *pool,
                           et_vectors *out, et_error *err) {
    if (et_holds_arrays(column)) ET_TRY(check_arrays(table, column, width, err));
    if (column->width && (!width || width == column->width)) {
        *out = (et_vectors){column->width, column->bytes, column->floats};
        return ET_OK;
    }
    /* Single numbers, mostly missing cells, or a cell that is about to be refused. */
    uint32_t first = 0;
    while (first < table->rows && et_cell_is_missing(column, first)) first++;
    if (first < table->rows) ET_TRY(read_vector(table, column, first, NULL, &width, err));
    float *floats;
    ET_NEW(pool, floats, (size_t)table->rows * width, err);
    for (uint32_t row = first; row < table->rows; row++)
        if (!et_cell_is_missing(column, row))
            ET_TRY(read_vector(table, column, row, floats + (size_t)row * width, &width, err));
    *out = (et_vectors){width, .floats = floats};
    return ET_OK;
}
