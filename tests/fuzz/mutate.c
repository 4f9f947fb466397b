/* Random bytes mostly stop at the JSON parser. These mutations reach what reads the document. */
#include "base/random.h"
#include "fuzz/fuzz.h"

/* clang-format off */
static const char *const extremes[] = {
    "0", "1", "2", "3", "-1", "64", "1000", "65536", "2147483647", "4294967296", "9223372036854775807",
    "-9223372036854775808", "0.5", "-0.5", "1e-320", "1e30", "1e308", "-1e308", "null", "true", "false",
    "\"\"", "\"auto\"", "\"x\"", "\"<é%s\\n\"", "[]", "[0]", "[null]", "[[]]", "[\"\"]", "[{}]", "{}", "{\"\":null}"};
/* clang-format on */

/* An item of a list or a map: from `start` its key, if it has one, and from `value` to `end` its value. */
typedef struct {
    size_t start, value, end;
} item;

static size_t past_string(et_span json, size_t at) {
    for (at++; at < json.length && json.text[at] != '"'; at++) at += json.text[at] == '\\';
    return ET_MIN(at + 1, json.length);
}

/* The first of `stops` that is outside any string, list or map. */
static size_t find_stop(et_span json, size_t at, const char *stops) {
    for (int depth = 0; at < json.length && (depth || !strchr(stops, json.text[at]));) {
        char c = json.text[at];
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        at = c == '"' ? past_string(json, at) : at + 1;
    }
    return at;
}

static item item_at(et_span json, size_t start) {
    size_t stop = find_stop(json, start, ":,]}");
    if (stop == json.length || json.text[stop] != ':') return (item){start, start, stop};
    return (item){start, stop + 1, find_stop(json, stop + 1, ",]}")};
}

/* Any item that starts with `prefix`, or one that ends at 0. */
static item pick(et_span json, et_span prefix, uint64_t key) {
    size_t start = 0;
    for (size_t at = 0, seen = 0; at < json.length;) {
        char c = json.text[at];
        at = c == '"' ? past_string(json, at) : at + 1;
        if ((c == '[' || c == '{' || c == ',') && json.length - at > prefix.length &&
            !memcmp(json.text + at, prefix.text, prefix.length) && et_random_bits(key, at) % ++seen == 0)
            start = at;
    }
    return start ? item_at(json, start) : (item){0};
}

static et_span between(et_span json, size_t start, size_t end) {
    return (et_span){json.text + start, end - start};
}

/* Widens or narrows `place` to what `out` replaces. */
static void choose_edit(et_text *out, item *place, et_span json, uint64_t key) {
    uint64_t choice = et_random_bits(key, 0) % 10, draw = et_random_bits(key, 1);
    char *old = copy_of(between(json, place->value, place->end)), *rest;
    double number = strtod(old, &rest);
    if (choice == 0) { /* removes it, with one comma */
        bool is_first = json.text[place->start - 1] != ',';
        place->value = place->start - !is_first;
        place->end += is_first && place->end < json.length && json.text[place->end] == ',';
    } else if (choice == 1 && place->start == place->value) {
        et_text_printf(out, "%s,%s", old, old);
    } else if (choice < 4 && rest != old) {
        et_text_printf(out, "%.17g", (double[]){number + 1, number - 1, 2 * number, number / 2}[draw % 4]);
    } else if (choice < 6) { /* takes another's value, mostly of the same key */
        item other = pick(json, between(json, place->start, choice == 5 ? place->start : place->value), draw);
        et_text_append(out, json.text + other.value, other.end - other.value);
    } else {
        et_text_puts(out, extremes[draw % ET_COUNT(extremes)]);
    }
    free(old);
}

size_t mutate_json(char *text, size_t size, size_t capacity, unsigned seed) {
    et_span json = {text, size};
    item place = pick(json, et_span_of(seed / 100 % 3 ? "\"" : ""), seed);
    if (!place.end) return 0;
    et_text edited = {0};
    choose_edit(&edited, &place, json, et_random_bits(seed, 0));
    et_text_append(&edited, text + place.end, size - place.end);
    require(!edited.failed);
    size_t total = place.value + edited.length <= capacity ? place.value + edited.length : 0;
    if (total) memcpy(text + place.value, edited.data, edited.length);
    et_text_free(&edited);
    return total;
}
