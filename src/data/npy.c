/* NumPy's format: a magic string, a version, a Python dictionary that describes the array, then its values.
 */
#include "data/array.h"

static const char magic[] = "\x93NUMPY";

bool et_is_npy(et_span content) {
    return ET_STARTS_WITH(content, magic);
}

static void advance(et_span *text, size_t bytes) {
    *text = (et_span){text->text + bytes, text->length - bytes};
}

/* Takes the next character that is not a space, if it is one of `wanted`. */
static char take(et_span *text, const char *wanted) {
    while (text->length && *text->text == ' ') advance(text, 1);
    char next = text->length ? *text->text : '\0';
    if (!next || !strchr(wanted, next)) return '\0';
    advance(text, 1);
    return next;
}

/* What follows the key's colon; empty if it is absent. */
static et_span value_of(et_span header, const char *key) {
    const char *at = memmem(header.text, header.length, key, strlen(key));
    if (at) advance(&header, (size_t)(at - header.text) + strlen(key));
    return at && take(&header, "'\"") && take(&header, ":") ? header : et_span_of("");
}

static bool take_size(et_span *text, uint64_t *out) {
    char digit = take(text, "0123456789");
    if (!digit) return false;
    for (*out = 0; digit; digit = take(text, "0123456789"))
        *out = ET_MIN(*out * 10 + (uint64_t)(digit - '0'), UINT64_C(1) << 40);
    take(text, "L"); /* Python 2 */
    return true;
}

static et_status refuse(const et_array *array, const char *why, et_error *err) {
    return et_fail(err, ET_INVALID, "%s: array '%.60s': %s", array->path, array->name, why);
}

static et_status parse_element(et_array *array, et_span text, et_error *err) {
    if (take(&text, "["))
        return refuse(array, "arrays of records are not read; save each field as an array of an npz file",
                      err);
    take(&text, "'\"");
    et_element *element = &array->element;
    element->big_endian = take(&text, "<>|=") == '>';
    element->kind = take(&text, "biufSUO");
    if (element->kind == 'O')
        return refuse(array,
                      "it holds pickled Python objects, which are not read; convert it with astype(float) or "
                      "astype(str)",
                      err);
    uint64_t size = 0;
    bool is_text = element->kind == 'S' || element->kind == 'U';
    if (!element->kind || !take_size(&text, &size) || !size ||
        (is_text ? size > ET_MOST_CELL_MIB << 18
                 : size > 8 || size & (size - 1) || (element->kind == 'f' && size == 1)))
        return refuse(
            array,
            "only booleans, integers, floats of up to 64 bits and text are read; convert it with astype",
            err);
    element->size = (uint32_t)size * (element->kind == 'U' ? 4 : 1);
    return ET_OK;
}

static et_status parse_shape(et_array *array, et_span text, et_error *err) {
    bool opened = take(&text, "(");
    for (uint64_t size; take_size(&text, &size); take(&text, ",")) {
        if (array->rank == ET_COUNT(array->shape))
            return et_fail(err, ET_INVALID, "%s: array '%.60s': more than the limit of %d axes in a row",
                           array->path, array->name, ET_MOST_RANK);
        array->shape[array->rank++] = size;
    }
    return opened && take(&text, ")") ? ET_OK : refuse(array, "the npy header is damaged", err);
}

et_status et_parse_npy(et_array *out, et_span content, et_error *err) {
    const unsigned char *bytes = (const unsigned char *)content.text;
    size_t start = content.length > 12 && bytes[6] == 1 ? 10 : 12, length = 0;
    for (size_t i = start; i > 8 && start <= content.length; i--) length = length << 8 | bytes[i - 1];
    if (!et_is_npy(content) || start + length > content.length || bytes[6] < 1 || bytes[6] > 3)
        return refuse(out, "the npy header is damaged or cut short", err);
    et_span header = {content.text + start, length}, order = value_of(header, "fortran_order");
    char fortran = take(&order, "TF");
    if (!fortran) return refuse(out, "the npy header is damaged", err);
    ET_TRY(parse_element(out, value_of(header, "descr"), err));
    ET_TRY(parse_shape(out, value_of(header, "shape"), err));
    advance(&content, start + length);
    return et_array_lay_out(out, content, fortran == 'T', err);
}
