/* The columns that a user hands in. */
#include "api/dataset/data.h"
#include "data/intake.h"

static et_element element_of(etude_type type) {
    static const et_element elements[] = {
        [ETUDE_BOOL] = {'b', .size = 1},         [ETUDE_UINT8] = {'u', .size = 1},
        [ETUDE_INT32] = {'i', .size = 4},        [ETUDE_INT64] = {'i', .size = 8},
        [ETUDE_FLOAT32] = {'f', .size = 4},      [ETUDE_FLOAT64] = {'f', .size = 8},
        [ETUDE_TEXT] = {.size = sizeof(char *)}, [ETUDE_LIST] = {.size = sizeof(char *)}};
    return elements[type];
}

size_t et_column_row_bytes(const etude_column *column) {
    size_t bytes = element_of(column->type).size;
    for (size_t axis = 0; axis < column->rank; axis++)
        if (__builtin_mul_overflow(bytes, column->shape[axis], &bytes)) return SIZE_MAX;
    return bytes;
}

static const char *fault_of(const etude_column *column) {
    if (column->type < ETUDE_BOOL || column->type > ETUDE_LIST) return "its type is no etude_type";
    if (column->rows && !column->values) return "it has no values";
    if (column->rows > ET_MOST_ROWS) return "it has more than the limit of 2,147,483,647 rows";
    if (column->rank > ET_MOST_RANK) return "its rows have more than the limit of 8 axes";
    if (column->rank && !column->shape) return "it has a rank and no shape";
    if (column->rank && column->type >= ETUDE_TEXT)
        return "it has several texts in a row; give them as a list";
    size_t bytes = et_column_row_bytes(column);
    if (!bytes || bytes > (size_t)ET_MOST_CELL_MIB << 20) return "a row must take from 1 byte to 16 MiB";
    return column->stride && column->stride < bytes ? "its stride is shorter than a row" : NULL;
}

et_status et_read_column(etude_column *out, const etude_column *columns, size_t index, et_error *err) {
    if (!columns || columns->size < sizeof *out)
        return et_fail(err, ET_INVALID, "an etude_column must start with its size");
    const char *item = (const char *)columns + index * columns->size;
    memcpy(out, item, sizeof *out);
    if (out->size != columns->size || !out->name)
        return et_fail(err, ET_INVALID, "column %zu needs its size and a name", index + 1);
    const char *fault = fault_of(out);
    for (size_t i = sizeof *out; i < out->size; i++)
        if (item[i]) fault = "it sets a field of a later release";
    if (fault) return et_fail(err, ET_INVALID, "column '%.60s': %s", out->name, fault);
    out->size = sizeof *out;
    if (!out->stride) out->stride = et_column_row_bytes(out);
    return ET_OK;
}

et_status et_feed_column(et_intake *intake, const etude_column *column, size_t first, size_t count,
                         uint32_t flags, et_error *err) {
    const char *values = count ? (const char *)column->values + first * column->stride : "";
    if (column->type >= ETUDE_TEXT) {
        flags |= column->type == ETUDE_LIST ? ET_GIVEN_LIST : ET_GIVEN_TEXT;
        ET_TRY(et_intake_column(intake, column->name, flags, err));
        for (size_t row = 0; row < count; row++) {
            const char *text;
            memcpy(&text, values + row * column->stride, sizeof text);
            et_intake_text(intake, et_span_of(text ? text : ""));
        }
        return ET_OK;
    }
    et_array array = {"the data set",
                      column->name,
                      .element = element_of(column->type),
                      .rank = (uint32_t)column->rank + 1,
                      .column_flags = flags,
                      .shape = {count}};
    for (size_t axis = 0; axis < column->rank; axis++) array.shape[axis + 1] = column->shape[axis];
    ET_TRY(et_array_lay_out(&array, (et_span){values, count * et_column_row_bytes(column)}, false, err));
    array.strides[0] = column->stride;
    return et_intake_array(intake, &array, err);
}

et_status et_feed_lists(et_intake *intake, const etude_column *column, et_error *err) {
    ET_TRY(et_intake_column(intake, column->name, ET_GIVEN_LIST, err));
    et_element element = element_of(column->type);
    et_text list = {0};
    for (size_t row = 0; row < column->rows; row++) {
        const char *values = (const char *)column->values + row * column->stride;
        list.length = 0;
        for (size_t i = 0; i < column->shape[0]; i++) {
            et_text_puts(&list, i ? ", " : "[");
            et_spell_element(&list, values + i * element.size, element);
        }
        et_text_puts(&list, "]");
        et_intake_text(intake, (et_span){list.data, list.length});
    }
    bool failed = list.failed;
    et_text_free(&list);
    return failed ? et_fail_memory(err) : ET_OK;
}
