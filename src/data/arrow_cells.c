#include "data/arrow_cells.h"

#include "data/date.h"
#include "data/escape.h"

#include <stdlib.h>

/* ---- Types ---- */

static const struct {
    const char *format; /* how it starts */
    et_arrow_kind kind;
    char letter;
    uint8_t size, buffers;
} types[] = {
    {"n", ET_ARROW_NULL, .buffers = 0},     {"b", ET_ARROW_BOOL, 'b', 1, 2},
    {"c", ET_ARROW_NUMBER, 'i', 1, 2},      {"s", ET_ARROW_NUMBER, 'i', 2, 2},
    {"i", ET_ARROW_NUMBER, 'i', 4, 2},      {"l", ET_ARROW_NUMBER, 'i', 8, 2},
    {"C", ET_ARROW_NUMBER, 'u', 1, 2},      {"S", ET_ARROW_NUMBER, 'u', 2, 2},
    {"I", ET_ARROW_NUMBER, 'u', 4, 2},      {"L", ET_ARROW_NUMBER, 'u', 8, 2},
    {"e", ET_ARROW_NUMBER, 'f', 2, 2},      {"f", ET_ARROW_NUMBER, 'f', 4, 2},
    {"g", ET_ARROW_NUMBER, 'f', 8, 2},      {"d:", ET_ARROW_DECIMAL, 'i', 16, 2},
    {"tD", ET_ARROW_DURATION, 'i', 8, 2},   {"tdD", ET_ARROW_DATE, 'i', 4, 2},
    {"tdm", ET_ARROW_DATE, 'i', 8, 2},      {"tts", ET_ARROW_TIME, 'i', 4, 2},
    {"ttm", ET_ARROW_TIME, 'i', 4, 2},      {"tt", ET_ARROW_TIME, 'i', 8, 2},
    {"ts", ET_ARROW_TIMESTAMP, 'i', 8, 2},  {"u", ET_ARROW_TEXT, 'i', 4, 3},
    {"U", ET_ARROW_TEXT, 'i', 8, 3},        {"vu", ET_ARROW_TEXT_VIEW, 'i', 4, 3},
    {"+l", ET_ARROW_LIST, 'i', 4, 2},       {"+L", ET_ARROW_LIST, 'i', 8, 2},
    {"+m", ET_ARROW_LIST, 'i', 4, 2},       {"+vl", ET_ARROW_LIST_VIEW, 'i', 4, 3},
    {"+vL", ET_ARROW_LIST_VIEW, 'i', 8, 3}, {"+w:", ET_ARROW_FIXED_LIST, .buffers = 1},
    {"+s", ET_ARROW_STRUCT, .buffers = 1},
};

/* A date feature reads the local clock, which only the rules of a named zone would give. */
static et_status read_zone(et_arrow_field *field, const char *zone, et_error *err) {
    field->zone = et_span_is_one_of(et_span_of(zone), "utc etc/utc gmt z") ? "+00:00" : zone;
    if (!*field->zone) return ET_OK;
    if (!strchr("+-", *field->zone) || strlen(field->zone) != strlen("+00:00"))
        return et_fail(
            err, ET_INVALID,
            "the Arrow column '%.60s' has the time zone %.60s; give it a fixed offset, or make it text",
            field->name, zone);
    long minutes = 60 * strtol(field->zone + 1, NULL, 10) + strtol(field->zone + 4, NULL, 10);
    field->offset = (int)minutes * (*field->zone == '-' ? -60 : 60);
    return ET_OK;
}

/* d:PRECISION,SCALE or d:PRECISION,SCALE,BITS. */
static void read_decimal(et_arrow_field *field, const char *format) {
    char *rest = strchr(format, ',');
    long scale = rest ? strtol(rest + 1, &rest, 10) : 0,
         bits = rest && *rest ? strtol(rest + 1, NULL, 10) : 128;
    if (labs(scale) > 38 || (bits != 32 && bits != 64 && bits != 128)) field->kind = ET_ARROW_OTHER;
    field->decimals = (int)scale;
    field->element.size = (uint32_t)bits / 8;
}

static et_status read_format(et_arrow_field *field, const char *format, et_error *err) {
    static const char units[] = "smun";
    size_t i = 0;
    while (i < ET_COUNT(types) && strncmp(format, types[i].format, strlen(types[i].format)) != 0) i++;
    if (i == ET_COUNT(types)) return ET_OK;
    field->kind = types[i].kind;
    field->buffer_count = types[i].buffers;
    field->element = (et_element){types[i].letter, .size = types[i].size};
    if (field->kind == ET_ARROW_DECIMAL) read_decimal(field, format);
    if (field->kind == ET_ARROW_FIXED_LIST) field->length = strtol(format + 3, NULL, 10);
    const char *unit = *format == 't' && format[2] ? strchr(units, format[2]) : NULL;
    if (unit) field->decimals = 3 * (int)(unit - units);
    return field->kind == ET_ARROW_TIMESTAMP && unit && format[3] ? read_zone(field, format + 4, err) : ET_OK;
}

static bool is_readable(const et_arrow_field *field) {
    for (int64_t i = 0; i < field->child_count; i++)
        if (!is_readable(&field->children[i])) return false;
    return field->kind != ET_ARROW_OTHER;
}

et_status et_arrow_describe(et_arrow_field *out, const struct ArrowSchema *schema, et_pool *pool, int depth,
                            et_error *err) {
    *out = (et_arrow_field){schema->name ? schema->name : "", .zone = ""};
    if (depth > ET_MOST_NESTING)
        return et_fail(err, ET_INVALID, "the Arrow schema is nested deeper than the limit of %d levels",
                       ET_MOST_NESTING);
    ET_TRY(read_format(out, schema->format ? schema->format : "", err));
    if (schema->dictionary) out->kind = out->kind == ET_ARROW_NUMBER ? ET_ARROW_DICTIONARY : ET_ARROW_OTHER;
    if (out->kind < ET_ARROW_DICTIONARY) return ET_OK;
    out->child_count = schema->dictionary ? 1 : schema->n_children;
    ET_NEW(pool, out->children, out->child_count, err);
    for (int64_t i = 0; i < out->child_count; i++)
        ET_TRY(et_arrow_describe(&out->children[i],
                                 schema->dictionary ? schema->dictionary : schema->children[i], pool,
                                 depth + 1, err));
    if (out->kind != ET_ARROW_STRUCT && (out->child_count != 1 || !is_readable(out)))
        out->kind = ET_ARROW_OTHER;
    return ET_OK;
}

bool et_arrow_fits(const et_arrow_field *field, const struct ArrowArray *array) {
    if (field->kind == ET_ARROW_OTHER) return true;
    if (!array || array->length < 0 || array->n_buffers < field->buffer_count) return false;
    if (field->kind == ET_ARROW_DICTIONARY) return et_arrow_fits(field->children, array->dictionary);
    if (array->n_children != field->child_count) return false;
    for (int64_t i = 0; i < field->child_count; i++)
        if (!et_arrow_fits(&field->children[i], array->children[i])) return false;
    return true;
}

/* ---- Values ---- */

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

static wide load(const void *buffer, int64_t place, et_element element) {
    const char *at = (const char *)buffer + place * element.size;
    wide value = element.kind == 'i' && at[element.size - 1] & 0x80 ? -1 : 0;
    memcpy(&value, at, element.size);
    return value;
}

/* digits / 10^decimals. Unless `is_exact`, without zeros at the end of the fraction. */
static void spell_scaled(et_text *out, wide digits, int decimals, bool is_exact) {
    char text[48], *at = text + sizeof text;
    for (; !is_exact && decimals > 0 && digits % 10 == 0; digits /= 10) decimals--;
    unsigned_wide left = digits < 0 ? -(unsigned_wide)digits : (unsigned_wide)digits;
    for (int place = 0; left || place <= ET_MAX(decimals, 0); place++, left /= 10) {
        if (place == decimals && place) *--at = '.';
        *--at = (char)('0' + (int)(left % 10));
    }
    if (digits < 0) *--at = '-';
    et_text_append(out, at, (size_t)(text + sizeof text - at));
    if (decimals < 0) et_text_printf(out, "e%d", -decimals);
}

static void spell_moment(et_text *out, const et_arrow_field *field, int64_t ticks) {
    int64_t per_second = 1;
    for (int i = 0; i < field->decimals; i++) per_second *= 10;
    if (field->kind == ET_ARROW_DATE && !field->decimals) ticks *= ET_SECONDS_PER_DAY;
    int64_t fraction = (ticks % per_second + per_second) % per_second;
    int64_t whole = ticks / per_second - (ticks % per_second < 0);
    double seconds = (double)whole + field->offset;
    et_calendar day = et_calendar_of(ET_MAX(-ET_FURTHEST_SECONDS, ET_MIN(seconds, ET_FURTHEST_SECONDS)));
    if (field->kind != ET_ARROW_TIME)
        et_text_printf(out, "%04d-%02d-%02d", day.year, day.month + 1, day.day + 1);
    if (field->kind == ET_ARROW_DATE) return;
    int second = day.second_of_day % 60;
    et_text_printf(out, "%s%02d:%02d:%s", field->kind == ET_ARROW_TIME ? "" : " ", day.second_of_day / 3600,
                   day.second_of_day / 60 % 60, second < 10 ? "0" : "");
    spell_scaled(out, second * per_second + fraction, field->decimals, false);
    et_text_puts(out, field->zone);
}

static et_span text_at(const et_arrow_field *field, const struct ArrowArray *array, int64_t place) {
    enum {
        WORDS_IN_VIEW = 4, /* the length, then the text itself or its start, a buffer and an offset */
        LONGEST_IN_VIEW = 12
    };
    if (field->kind == ET_ARROW_TEXT) {
        wide start = load(array->buffers[1], place, field->element);
        size_t length = (size_t)(load(array->buffers[1], place + 1, field->element) - start);
        return (et_span){length ? (const char *)array->buffers[2] + start : "", length};
    }
    const int32_t *view = (const int32_t *)array->buffers[1] + WORDS_IN_VIEW * place;
    return (et_span){view[0] <= LONGEST_IN_VIEW ? (const char *)&view[1]
                                                : (const char *)array->buffers[2 + view[2]] + view[3],
                     (size_t)view[0]};
}

static void spell_list(et_text *out, const et_arrow_field *field, const struct ArrowArray *array,
                       int64_t place) {
    int64_t start = place * field->length, count = field->length;
    if (field->kind != ET_ARROW_FIXED_LIST) start = (int64_t)load(array->buffers[1], place, field->element);
    if (field->kind == ET_ARROW_LIST)
        count = (int64_t)load(array->buffers[1], place + 1, field->element) - start;
    if (field->kind == ET_ARROW_LIST_VIEW) count = (int64_t)load(array->buffers[2], place, field->element);
    const struct ArrowArray *items = array->children[0];
    et_text_puts(out, "[");
    for (int64_t i = 0; i < count; i++) {
        if (i) et_text_puts(out, ", ");
        et_arrow_spell(out, field->children, items, items->offset + start + i, true);
    }
    et_text_puts(out, "]");
}

static void spell_struct(et_text *out, const et_arrow_field *field, const struct ArrowArray *array,
                         int64_t place) {
    et_text_puts(out, "{");
    for (int64_t i = 0; i < field->child_count; i++) {
        if (i) et_text_puts(out, ", ");
        et_append_quoted(out, et_span_of(field->children[i].name));
        et_text_puts(out, ": ");
        et_arrow_spell(out, &field->children[i], array->children[i], array->children[i]->offset + place,
                       true);
    }
    et_text_puts(out, "}");
}

static void spell_present(et_text *out, const et_arrow_field *field, const struct ArrowArray *array,
                          int64_t place, bool in_list) {
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    const char *values = field->buffer_count > 1 ? array->buffers[1] : "", *quote = in_list ? "\"" : "";
    et_span text;
    switch (field->kind) {
    case ET_ARROW_BOOL: et_text_puts(out, truths[in_list][et_arrow_bit(values, place)]); break;
    case ET_ARROW_NUMBER: et_spell_element(out, values + place * field->element.size, field->element); break;
    case ET_ARROW_DECIMAL:
    case ET_ARROW_DURATION:
        spell_scaled(out, load(values, place, field->element), field->decimals,
                     field->kind == ET_ARROW_DECIMAL);
        break;
    case ET_ARROW_DATE:
    case ET_ARROW_TIME:
    case ET_ARROW_TIMESTAMP:
        et_text_puts(out, quote);
        spell_moment(out, field, (int64_t)load(values, place, field->element));
        et_text_puts(out, quote);
        break;
    case ET_ARROW_TEXT:
    case ET_ARROW_TEXT_VIEW:
        text = text_at(field, array, place);
        if (in_list)
            et_append_quoted(out, text);
        else
            et_text_append(out, text.text, text.length);
        break;
    case ET_ARROW_DICTIONARY:
        et_arrow_spell(out, field->children, array->dictionary,
                       array->dictionary->offset + (int64_t)load(values, place, field->element), in_list);
        break;
    default: (field->kind == ET_ARROW_STRUCT ? spell_struct : spell_list)(out, field, array, place);
    }
}

void et_arrow_spell(et_text *out, const et_arrow_field *field, const struct ArrowArray *array, int64_t place,
                    bool in_list) {
    size_t start = out->length;
    if (field->kind != ET_ARROW_NULL && !et_arrow_is_null(array, place))
        spell_present(out, field, array, place, in_list);
    if (in_list && out->length == start) et_text_puts(out, "null");
}
