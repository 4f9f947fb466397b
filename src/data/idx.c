/* IDX: two zero bytes, a type, a rank, that many big-endian sizes, then the values. */
#include "data/array.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_TYPE = 0x08,
    LAST_TYPE = 0x0e,
    MOST_RANK = 4
};

bool et_is_idx(et_span content) {
    const char *at = content.text;
    return content.length >= 4 && !at[0] && !at[1] && at[2] >= FIRST_TYPE && at[2] <= LAST_TYPE &&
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

et_status et_parse_idx(et_array *out, et_span content, et_error *err) {
    static const et_element types[] = {{'u', true, 1}, {'i', true, 1}, {0},           {'i', true, 2},
                                       {'i', true, 4}, {'f', true, 4}, {'f', true, 8}};
    const uint8_t *bytes = (const uint8_t *)content.text;
    out->element = types[bytes[2] - FIRST_TYPE];
    out->rank = bytes[3];
    size_t header = 4 + 4 * (size_t)out->rank;
    if (content.length < header || !out->element.size)
        return et_fail(err, ET_INVALID, "%s: the IDX header is damaged or cut short", out->path);
    for (size_t i = 4; i < header; i++) out->shape[i / 4 - 1] = out->shape[i / 4 - 1] << 8 | bytes[i];
    out->name = out->rank == 1 ? "label" : "image";
    if (out->rank == 1 && out->element.kind != 'f') out->column_flags = ET_COLUMN_CLASSES;
    return et_array_lay_out(out, (et_span){content.text + header, content.length - header}, false, err);
}
