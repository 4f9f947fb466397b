/* IDX: two zero bytes, a type, a rank, that many big-endian sizes, then the values. */
#include "data/reader.h"

#include <stdio.h>
#include <string.h>

enum {
    UNSIGNED_BYTES = 0x08,
    LAST_TYPE = 0x0e,
    MOST_RANK = 4
};

typedef struct {
    const uint8_t *values; /* NULL: there is no such file */
    uint32_t rank, rows, width;
} idx_array;

bool et_is_idx(et_span content) {
    const char *at = content.text;
    return content.length >= 4 && !at[0] && !at[1] && at[2] >= UNSIGNED_BYTES && at[2] <= LAST_TYPE &&
           at[3] >= 1 && at[3] <= MOST_RANK;
}

/* Accepts the partner whether or not it is still compressed. */
static bool find_either_form(et_path *path) {
    if (et_path_exists(path->text)) return true;
    size_t length = strlen(path->text);
    if (length > 3 && !strcmp(path->text + length - 3, ".gz"))
        path->text[length - 3] = '\0';
    else
        snprintf(path->text + length, sizeof path->text - length, ".gz");
    return et_path_exists(path->text);
}

bool et_idx_partner(const char *path, et_path *out) {
    static const char *const pairs[][2] = {{"images-idx3", "labels-idx1"}, {"images.idx3", "labels.idx1"}};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < 2 * ET_COUNT(pairs); i++) {
        const char *own = pairs[i / 2][i % 2], *other = pairs[i / 2][!(i % 2)], *at = strstr(name, own);
        if (!at) continue;
        snprintf(out->text, sizeof out->text, "%.*s%s%s", (int)(at - path), path, other, at + strlen(own));
        return find_either_form(out);
    }
    return false;
}

static et_status parse_array(idx_array *out, et_span content, const char *path, et_error *err) {
    if (!et_is_idx(content)) return et_fail(err, ET_INVALID, "%s: this is not an IDX file", path);
    const uint8_t *bytes = (const uint8_t *)content.text;
    if (bytes[2] != UNSIGNED_BYTES)
        return et_fail(err, ET_INVALID,
                       "%s: only IDX files of unsigned bytes are read, and this has type 0x%02x", path,
                       bytes[2]);
    size_t rank = bytes[3], header = 4 + 4 * rank;
    if (content.length < header) return et_fail(err, ET_INVALID, "%s: the IDX header is cut short", path);
    uint64_t rows = 0, width = 1;
    for (size_t i = 0; i < rank; i++) {
        const uint8_t *at = bytes + 4 + 4 * i;
        uint64_t size = (uint64_t)at[0] << 24 | (uint64_t)at[1] << 16 | (uint64_t)at[2] << 8 | at[3];
        if (i == 0) rows = size;
        if (i > 0) width *= size;
        if (!width || width > (uint64_t)ET_MOST_CELL_MIB << 20 || rows > ET_MOST_ROWS)
            return et_fail(err, ET_INVALID,
                           "%s: the IDX sizes are outside the limits of %d rows of 1 byte to %d MiB", path,
                           ET_MOST_ROWS, ET_MOST_CELL_MIB);
    }
    if (content.length - header != rows * width)
        return et_fail(err, ET_INVALID,
                       "%s: the IDX header promises %zu bytes of values, and the file has %zu", path,
                       (size_t)(rows * width), content.length - header);
    *out = (idx_array){bytes + header, (uint32_t)rank, (uint32_t)rows, (uint32_t)width};
    return ET_OK;
}

static et_status make_label_column(et_column *out, idx_array labels, et_pool *pool, et_error *err) {
    double *numbers;
    uint32_t *codes, whole_number;
    ET_NEW(pool, numbers, labels.rows, err);
    ET_NEW(pool, codes, labels.rows, err);
    double zero;
    et_parse_plain(et_span_of("0"), &zero, &whole_number); /* small whole numbers all have the same code */
    for (uint32_t row = 0; row < labels.rows; row++) {
        numbers[row] = labels.values[row];
        codes[row] = whole_number;
    }
    *out = (et_column){"label", ET_COLUMN_NUMBERS, ET_COLUMN_CLASSES, numbers, .levels.codes = codes};
    return ET_OK;
}

et_status et_read_idx(et_draft *draft, et_span content, et_span partner, const char *partner_path,
                      et_error *err) {
    et_table *table = &draft->table;
    idx_array given, other = {0};
    ET_TRY(parse_array(&given, content, table->path, err));
    if (partner.text) ET_TRY(parse_array(&other, partner, partner_path, err));
    if (other.values && (other.rows != given.rows || (other.rank == 1) == (given.rank == 1)))
        return et_fail(err, ET_INVALID, "%s (%u rows) and %s (%u rows) are not images and their labels",
                       table->path, given.rows, partner_path, other.rows);
    idx_array images = given.rank > 1 ? given : other, labels = given.rank > 1 ? other : given;
    et_column *columns;
    ET_NEW(&draft->pool, columns, 2, err);
    table->columns = columns;
    table->rows = given.rows;
    table->has_header = true;
    if (images.values)
        columns[table->column_count++] =
            (et_column){"image", ET_COLUMN_BYTES, .width = images.width, .bytes = images.values};
    if (labels.values) ET_TRY(make_label_column(&columns[table->column_count++], labels, &draft->pool, err));
    if (!other.values) et_remark(draft, "found no file of %s beside it", images.values ? "labels" : "images");
    return ET_OK;
}
