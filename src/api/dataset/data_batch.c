/* A batch: some rows as plain columns, which a map can change. All of it lies in its pool or in the table. */
#include "api/dataset/data.h"
#include "data/intake.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static bool is_whole(const char *text) {
    text += *text == '-' || *text == '+';
    return !text[strspn(text, "0123456789")];
}

static bool is_int64(const char *text) {
    errno = 0;
    return strtoll(text, NULL, 10) && !errno;
}

static bool are_exact_as_doubles(const et_table *table, const et_column *column) {
    for (uint32_t row = 0; row < table->rows; row++)
        if (fabs(column->numbers[row]) >= 0x1p53) return false;
    return true;
}

/* A number column's levels are its gaps, and the cells that are not written plainly. */
static etude_type type_of_numbers(const et_table *table, const et_column *column) {
    bool whole = true, fits = true;
    for (uint32_t level = 0; level < column->levels.count; level++) {
        const char *text = et_level_text(&column->levels, level);
        if (text[0] == '0' && et_is_digit(text[1])) return ETUDE_TEXT; /* such as a postal code */
        whole &= column->levels.missing[level] || is_whole(text);
        fits &= !column->levels.missing[level] && is_int64(text);
    }
    for (uint32_t row = 0; whole && !(column->flags & ET_GIVEN) && row < table->rows; row++)
        whole = !(column->levels.codes[row] & ET_PLAIN_CODE) || !et_plain_decimals(column->levels.codes[row]);
    if (whole && fits) return ETUDE_INT64;
    return whole && !are_exact_as_doubles(table, column) ? ETUDE_TEXT : ETUDE_FLOAT64; /* long identifiers */
}

etude_type et_type_of_column(const et_table *table, const et_column *column) {
    uint32_t given = column->flags & ET_GIVEN;
    if (et_holds_arrays(column)) return column->bytes ? ETUDE_UINT8 : ETUDE_FLOAT32;
    if (given == ET_GIVEN_LIST) return ETUDE_LIST;
    if (given == ET_GIVEN_TRUTH && !memchr(column->levels.missing, 1, column->levels.count))
        return ETUDE_BOOL;
    if (!column->numbers || given & ~(uint32_t)(ET_GIVEN_WHOLE | ET_GIVEN_REAL)) return ETUDE_TEXT;
    return given & ET_GIVEN_REAL ? ETUDE_FLOAT64 : type_of_numbers(table, column);
}

/* Returns false when memory runs out. */
static bool gather_cell(void *out, const etude_column *to, const et_column *from, uint32_t row,
                        et_pool *pool) {
    et_cell_buffer buffer;
    if (to->rank) {
        const void *all = from->bytes ? (const void *)from->bytes : from->floats;
        memcpy(out, (const char *)all + row * to->stride, to->stride);
    } else if (to->type == ETUDE_FLOAT64) {
        *(double *)out = from->numbers[row];
    } else if (to->type == ETUDE_INT64) {
        double value = from->numbers[row];
        *(int64_t *)out =
            fabs(value) < 0x1p53 ? (int64_t)value : strtoll(et_cell_text(from, row, &buffer), NULL, 10);
    } else if (to->type == ETUDE_BOOL) {
        *(char *)out = *et_cell_text(from, row, &buffer) == 'T';
    } else if (!et_cell_is_missing(from, row)) {
        const char *text = et_cell_text(from, row, &buffer);
        if (from->levels.codes[row] & ET_PLAIN_CODE) text = et_pool_printf(pool, "%s", text);
        *(const char **)out = text;
        return text != NULL;
    }
    return true;
}

static et_status append(etude_batch *batch, etude_column column, et_error *err) {
    etude_column *columns;
    ET_ALLOC(columns, et_pool_grow(&batch->pool, batch->columns, batch->count, sizeof column), err);
    columns[batch->count++] = column;
    batch->columns = columns;
    return ET_OK;
}

et_status et_batch_gather(etude_batch *batch, const et_table *table, const etude_type *types, et_rows rows,
                          et_error *err) {
    et_pool_free(&batch->pool);
    *batch = (etude_batch){.rows = rows.count};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const et_column *from = &table->columns[i];
        etude_column column = {sizeof column, from->name, types[i], .rows = rows.count, .rank = from->rank};
        size_t *shape = NULL;
        char *values;
        if (from->rank) ET_NEW(&batch->pool, shape, from->rank, err);
        for (uint32_t axis = 0; axis < from->rank; axis++) shape[axis] = from->shape[axis];
        column.shape = shape;
        column.stride = et_column_row_bytes(&column);
        ET_ALLOC(values, et_pool_alloc(&batch->pool, rows.count, column.stride), err);
        column.values = values;
        for (uint32_t row = 0; row < rows.count; row++)
            if (!gather_cell(values + row * column.stride, &column, from, rows.items[row], &batch->pool))
                return et_fail_memory(err);
        ET_TRY(append(batch, column, err));
    }
    return ET_OK;
}

const etude_column *etude_batch_column(const etude_batch *batch, size_t index) {
    return index < batch->count ? &batch->columns[index] : NULL;
}

static size_t position_of(const etude_batch *batch, const char *name) {
    size_t i = 0;
    while (i < batch->count && strcmp(batch->columns[i].name, name) != 0) i++;
    return i;
}

/* Points the column at copies of all that it was lent. */
static et_status copy_into(et_pool *pool, etude_column *column, et_error *err) {
    size_t size = et_column_row_bytes(column);
    char *values;
    ET_ALLOC(column->name, et_pool_printf(pool, "%s", column->name), err);
    ET_ALLOC(column->shape, et_pool_copy(pool, column->shape, column->rank, sizeof(size_t)), err);
    ET_ALLOC(values, et_pool_alloc(pool, column->rows, size), err);
    for (size_t row = 0; row < column->rows; row++)
        memcpy(values + row * size, (const char *)column->values + row * column->stride, size);
    const char **texts = (void *)values;
    for (size_t row = 0; column->type >= ETUDE_TEXT && row < column->rows; row++)
        if (texts[row]) ET_ALLOC(texts[row], et_pool_copy(pool, texts[row], strlen(texts[row]) + 1, 1), err);
    column->values = values;
    column->stride = size;
    return ET_OK;
}

static et_status set(etude_batch *batch, const etude_column *given, et_error *err) {
    etude_column column;
    ET_TRY(et_read_column(&column, given, 0, err));
    if (column.rows != batch->rows)
        return et_fail(err, ET_INVALID, "a map must keep the rows: it made %zu of %zu in column '%.60s'",
                       column.rows, batch->rows, column.name);
    ET_TRY(copy_into(&batch->pool, &column, err));
    size_t position = position_of(batch, column.name);
    if (position == batch->count) return append(batch, column, err);
    batch->columns[position] = column;
    return ET_OK;
}

etude_status etude_batch_set(etude_batch *batch, const etude_column *column) {
    if (batch->status == ET_OK) batch->status = set(batch, column, &batch->error);
    return (etude_status)batch->status;
}

void etude_batch_drop(etude_batch *batch, const char *name) {
    size_t position = name ? position_of(batch, name) : batch->count;
    if (position == batch->count) return;
    etude_column *at = &batch->columns[position];
    memmove(at, at + 1, (--batch->count - position) * sizeof *at);
}
