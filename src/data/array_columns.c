/* Turns arrays into columns. One value per row is a cell like any other; more are stored as they lie. */
#include "data/array.h"
#include "data/escape.h"
#include "data/unicode.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum {
    CHUNK_BYTES = 4 << 20
};

static uint64_t load_bits(const char *at, uint32_t size, bool big_endian) {
    uint64_t bits = 0;
    for (uint32_t i = 0; i < size; i++) bits = bits << 8 | (unsigned char)at[big_endian ? i : size - 1 - i];
    return bits;
}

static int64_t extend_sign(uint64_t bits, uint32_t size) {
    uint32_t unused = (64 - 8 * size) % 64;
    return (int64_t)(bits << unused) >> unused;
}

static double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(fraction + 1024, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double load_number(const char *at, et_element element) {
    float single;
    double value;
    if (element.kind == 'f' && element.size == sizeof value && !element.big_endian) {
        memcpy(&value, at, sizeof value);
        return value;
    }
    uint64_t bits = load_bits(at, element.size, element.big_endian);
    if (element.kind != 'f')
        return element.kind == 'i' ? (double)extend_sign(bits, element.size) : (double)bits;
    memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
    memcpy(&value, &bits, sizeof value);
    return element.size == 2 ? half_value(bits) : element.size == sizeof single ? single : value;
}

static bool is_text(et_element element) {
    return element.kind == 'S' || element.kind == 'U';
}

static void spell_text(const char *at, et_element element, et_text *out) {
    uint32_t step = element.kind == 'U' ? 4 : 1;
    for (uint32_t i = 0, c; i < element.size && (c = (uint32_t)load_bits(at + i, step, element.big_endian));
         i += step) {
        if (step == 1)
            et_text_append(out, at + i, 1);
        else
            et_append_character(out, c > 0x10ffff || (c >= 0xd800 && c < 0xe000) ? 0xfffd : c);
    }
    if (!out->failed) et_mend_utf8(out->data);
}

/* Returns false for a value that must go by its text. */
static bool as_plain(double value, et_element element, et_plain *out) {
    if (is_text(element) || !(fabs(value) <= FLT_MAX)) return false;
    if (fabs(value) < 0x1p53 && value == (double)(int64_t)value) {
        *out = (et_plain){(uint64_t)fabs(value), 0, value < 0};
        return true;
    }
    *out = (et_plain){.decimals = element.size == sizeof value ? ET_FROM_DOUBLE : ET_FROM_FLOAT};
    memcpy(&out->digits, &value, sizeof value);
    return element.kind == 'f';
}

void et_spell_element(et_text *out, const char *at, et_element element) {
    double value = is_text(element) ? 0 : load_number(at, element);
    et_cell_buffer buffer;
    et_plain plain;
    uint32_t code;
    et_text_puts(out, "");
    if (is_text(element)) {
        spell_text(at, element, out);
    } else if (element.kind != 'f') {
        uint64_t bits = load_bits(at, element.size, element.big_endian);
        et_text_printf(out, element.kind == 'i' ? "%lld" : "%llu",
                       element.kind == 'i' ? (unsigned long long)extend_sign(bits, element.size) : bits);
    } else if (as_plain(value, element, &plain)) {
        value = et_plain_value(plain, &code);
        et_text_puts(out, et_spell_plain(value, code, &buffer));
    } else if (!isnan(value)) {
        et_text_printf(out, "%.0e", value);
    }
}

void et_add_element(const et_builder *builder, et_piece *piece, const char *at, et_element element,
                    et_text *scratch) {
    double value = is_text(element) ? 0 : load_number(at, element);
    et_plain plain;
    if (!builder->listed_missing && as_plain(value, element, &plain)) {
        et_piece_add_plain(piece, plain);
        return;
    }
    scratch->length = 0;
    et_spell_element(scratch, at, element);
    if (!scratch->failed)
        et_piece_add(piece, et_trim((et_span){scratch->data, scratch->length}), builder->listed_missing);
}

/* The arrays of one column, linked in order. */
typedef struct array_link {
    const et_array *array;
    struct array_link *next;
} array_link;

typedef struct {
    array_link *first, *last;
    uint64_t rows, row; /* in all, and the next one of `first` */
} array_column;

static uint64_t width_of(const et_array *array) {
    uint64_t width = 1;
    for (uint32_t axis = 1; axis < array->rank; axis++) width *= array->shape[axis];
    return width;
}

static bool holds_bytes(const et_array *array) {
    return array->element.kind == 'u' && array->element.size == 1;
}

et_status et_describe_array(et_stored_column *stored, const et_array *array, et_error *err) {
    stored->flags = array->column_flags;
    if (width_of(array) <= 1) return ET_OK;
    if (is_text(array->element))
        return et_fail(err, ET_INVALID,
                       "%s: array '%.60s' has several texts in a row; set "
                       "preprocessing.reader.split_axis={%.60s: 1} to make a column of each",
                       array->path, array->name, array->name);
    stored->kind = holds_bytes(array) ? ET_COLUMN_BYTES : ET_COLUMN_FLOATS;
    stored->width = (uint32_t)width_of(array);
    stored->rank = array->rank - 1;
    for (uint32_t axis = 0; axis < stored->rank; axis++)
        stored->shape[axis] = (uint32_t)array->shape[axis + 1];
    return ET_OK;
}

static et_status describe(et_stored_column *stored, const et_array *array, bool first, et_error *err) {
    et_stored_column own = {.name = stored->name};
    ET_TRY(et_describe_array(&own, array, err));
    if (!first && (own.kind != stored->kind || memcmp(own.shape, stored->shape, sizeof own.shape) != 0))
        return et_fail(err, ET_INVALID,
                       "%s: the rows of array '%.60s' differ in shape or type from those in the files before",
                       array->path, array->name);
    *stored = own;
    return ET_OK;
}

static et_status group_by_name(et_draft *draft, const et_array *arrays, size_t count, array_column *columns,
                               et_error *err) {
    array_link *links;
    ET_NEW(&draft->pool, links, count, err);
    for (size_t i = 0; i < count; i++) {
        uint32_t position;
        ET_TRY(et_draft_column(draft, et_span_of(arrays[i].name), &position, err));
        array_column *column = &columns[position];
        ET_TRY(describe(&draft->columns[position], &arrays[i], !column->first, err));
        links[i].array = &arrays[i];
        *(column->first ? &column->last->next : &column->first) = &links[i];
        column->last = &links[i];
        column->rows += arrays[i].shape[0];
    }
    for (uint32_t i = 1; i < draft->column_count; i++)
        if (columns[i].rows != columns[0].rows)
            return et_fail(err, ET_INVALID,
                           "%s: '%.60s' has %llu rows and '%.60s' has %llu; preprocessing.reader.arrays "
                           "chooses those that belong together",
                           draft->path, et_dictionary_text(&draft->names, 0).text,
                           (unsigned long long)columns[0].rows, et_dictionary_text(&draft->names, i).text,
                           (unsigned long long)columns[i].rows);
    if (columns[0].rows > ET_MOST_ROWS)
        return et_fail(err, ET_INVALID, "%s: more than the limit of %d rows", draft->path, ET_MOST_ROWS);
    return ET_OK;
}

/* Writes the values below `axis` in row-major order. Returns whether all are finite floats. */
static bool write_values(et_sink *sink, const et_array *array, uint32_t axis, const char *at) {
    et_element element = array->element;
    uint64_t count = array->shape[axis], stride = array->strides[axis];
    bool finite = true;
    if (axis + 1 < array->rank) {
        for (uint64_t i = 0; i < count && !sink->error; i++)
            finite &= write_values(sink, array, axis + 1, at + i * stride);
    } else if (holds_bytes(array)) {
        for (uint64_t i = 0, run = stride == 1 ? count : 1; i < count; i += run)
            et_sink_put(sink, at + i * stride, run);
    } else {
        bool native = element.kind == 'f' && element.size == sizeof(float) && !element.big_endian;
        for (uint64_t i = 0; i < count; i++, at += stride) {
            float value;
            if (native) memcpy(&value, at, sizeof value);
            double wide = native ? value : load_number(at, element);
            value = fabs(wide) <= FLT_MAX ? (float)wide : NAN;
            finite &= !isnan(value);
            et_sink_put(sink, &value, sizeof value);
        }
    }
    return finite;
}

bool et_write_array(et_sink *sink, const et_array *array) {
    return write_values(sink, array, 0, array->values);
}

uint64_t et_reserve_arrays(et_draft *draft, et_stored_column *stored, uint64_t rows) {
    uint64_t *offset = stored->kind == ET_COLUMN_BYTES ? &stored->bytes : &stored->floats;
    return *offset = et_draft_reserve(draft, rows * et_row_bytes(stored));
}

static et_status write_arrays(et_draft *draft, et_stored_column *stored, const array_column *column,
                              et_error *err) {
    et_sink sink;
    et_sink_open(&sink, draft, et_reserve_arrays(draft, stored, column->rows));
    for (const array_link *link = column->first; link; link = link->next)
        if (!et_write_array(&sink, link->array)) stored->flags |= ET_COLUMN_OUT_OF_RANGE;
    return et_sink_close(&sink, err);
}

static et_status add_rows(et_builder *builder, array_column *columns, uint32_t rows, et_chunk *chunk,
                          et_error *err) {
    const et_draft *draft = builder->draft;
    for (uint32_t i = 0; i < draft->column_count; i++) {
        if (draft->columns[i].rank) continue;
        ET_TRY(et_chunk_widen(chunk, chunk->column_count + 1, err));
        et_chunk_column *out = &chunk->columns[chunk->column_count - 1];
        array_column *column = &columns[i];
        out->column = i;
        for (uint32_t row = 0; row < rows && column->first;) {
            const et_array *array = column->first->array;
            for (; row < rows && column->row < array->shape[0]; row++, column->row++)
                et_add_element(builder, &out->piece, array->values + column->row * array->strides[0],
                               array->element, &chunk->scratch);
            if (row == rows) break;
            column->first = column->first->next;
            column->row = 0;
        }
    }
    chunk->rows = rows;
    return et_builder_add(builder, chunk, err);
}

et_status et_store_arrays(et_builder *builder, const et_array *arrays, size_t count, et_error *err) {
    et_draft *draft = builder->draft;
    array_column *columns;
    ET_NEW(&draft->pool, columns, count, err);
    ET_TRY(group_by_name(draft, arrays, count, columns, err));
    uint64_t row_bytes = 1;
    for (uint32_t i = 0; i < draft->column_count; i++) {
        if (draft->columns[i].rank) ET_TRY(write_arrays(draft, &draft->columns[i], &columns[i], err));
        if (columns[i].first)
            row_bytes += ET_MAX(columns[i].first->array->element.size, ET_LONGEST_PACKED_CELL);
    }
    et_chunk chunk = {0};
    et_status status = ET_OK;
    while (status == ET_OK && draft->rows < columns[0].rows) {
        uint64_t rows = ET_MIN(columns[0].rows - draft->rows, CHUNK_BYTES / row_bytes + 1);
        status = add_rows(builder, columns, (uint32_t)rows, &chunk, err);
    }
    et_chunk_free(&chunk);
    return status;
}
