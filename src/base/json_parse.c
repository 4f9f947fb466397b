/* Reads JSON into Jansson's values. Jansson's own parser is not used: where its token buffer cannot grow it
 * drops a character and goes on, so a lack of memory would change a number or a label in silence. */
#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST_NESTING = 256
};

typedef struct {
    const char *at, *end;
    et_text token;
    et_error *err;
} parser;

static et_status parse_value(parser *in, int depth, json_t **out);

static et_status refuse(const parser *in, const char *problem) {
    return et_fail(in->err, ET_INVALID, "%s", in->at == in->end ? "the text ends too soon" : problem);
}

static bool take_one_of(parser *in, const char *choices) {
    bool found = in->at < in->end && *in->at && strchr(choices, *in->at);
    in->at += found;
    return found;
}

static bool take_run_of(parser *in, const char *choices) {
    const char *start = in->at;
    while (take_one_of(in, choices)) continue;
    return in->at > start;
}

static bool take(parser *in, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(in->end - in->at) >= length && memcmp(in->at, word, length) == 0;
    if (found) in->at += length;
    return found;
}

static void skip_space(parser *in) {
    take_run_of(in, " \t\r\n");
}

static bool take_after_space(parser *in, const char *word) {
    skip_space(in);
    return take(in, word);
}

static et_status parse_number(parser *in, json_t **out) {
    static const char digits[] = "0123456789";
    const char *start = in->at;
    take(in, "-");
    if (!take(in, "0") && !take_run_of(in, digits)) return refuse(in, "expected a value");
    const char *whole_end = in->at;
    if (take(in, ".") && !take_run_of(in, digits)) return refuse(in, "expected a digit");
    if (take_one_of(in, "eE")) {
        take_one_of(in, "+-");
        if (!take_run_of(in, digits)) return refuse(in, "expected a digit");
    }
    in->token.length = 0;
    et_text_append(&in->token, start, (size_t)(in->at - start));
    if (in->token.failed) return et_fail_memory(in->err);

    bool whole = in->at == whole_end;
    errno = 0;
    json_int_t integer = whole ? strtoll(in->token.data, NULL, 10) : 0;
    bool too_long = errno == ERANGE;
    double real = whole ? 0 : strtod(in->token.data, NULL);
    if (too_long || isinf(real)) return et_fail(in->err, ET_INVALID, "a number is out of range");
    *out = whole ? json_integer(integer) : json_real(real);
    return *out ? ET_OK : et_fail_memory(in->err);
}

/* The four digits of a \u escape, or 0. */
static unsigned long take_unit(parser *in) {
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        if (!take_one_of(in, "0123456789abcdefABCDEF")) return 0;
        digits[i] = in->at[-1];
    }
    return strtoul(digits, NULL, 16);
}

static void append_utf8(et_text *out, unsigned long code) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4];
    for (int i = more; i > 0; i--, code >>= 6) bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (unsigned char)(leads[more] | code);
    et_text_append(out, (char *)bytes, (size_t)more + 1);
}

static et_status parse_escape(parser *in) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (take_one_of(in, letters)) {
        et_text_append(&in->token, meanings + (strchr(letters, in->at[-1]) - letters), 1);
        return ET_OK;
    }
    unsigned long code = take(in, "u") ? take_unit(in) : 0;
    if (code >> 10 == 0xd800 >> 10 && take(in, "\\u")) {
        unsigned long low = take_unit(in);
        if (low >> 10 == 0xdc00 >> 10) code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    if (code == 0 || (code >= 0xd800 && code < 0xe000)) return refuse(in, "an escape is not valid");
    append_utf8(&in->token, code);
    return ET_OK;
}

/* From after the opening quote. */
static et_status parse_string(parser *in, json_t **out) {
    in->token.length = 0;
    for (;;) {
        const char *start = in->at;
        while (in->at < in->end && (unsigned char)*in->at >= ' ' && *in->at != '"' && *in->at != '\\')
            in->at++;
        et_text_append(&in->token, start, (size_t)(in->at - start));
        if (take(in, "\"")) break;
        if (!take(in, "\\")) return refuse(in, "a string holds a control character");
        ET_TRY(parse_escape(in));
    }
    if (in->token.failed) return et_fail_memory(in->err);
    errno = 0;
    *out = json_stringn(in->token.data, in->token.length);
    if (*out) return ET_OK;
    return errno == ENOMEM ? et_fail_memory(in->err) : et_fail(in->err, ET_INVALID, "a string is not UTF-8");
}

static et_status parse_item(parser *in, int depth, json_t *array) {
    json_t *item;
    ET_TRY(parse_value(in, depth, &item));
    return json_array_append_new(array, item) == 0 ? ET_OK : et_fail_memory(in->err);
}

static et_status parse_member_value(parser *in, int depth, json_t *object, const char *key) {
    if (json_object_get(object, key))
        return et_fail(in->err, ET_INVALID, "the key \"%s\" is there twice", key);
    if (!take_after_space(in, ":")) return refuse(in, "expected ':'");
    json_t *value;
    ET_TRY(parse_value(in, depth, &value));
    return et_json_set(object, key, value, in->err);
}

static et_status parse_member(parser *in, int depth, json_t *object) {
    if (!take_after_space(in, "\"")) return refuse(in, "expected a key in double quotes");
    json_t *key = NULL;
    ET_TRY(parse_string(in, &key));
    et_status status = parse_member_value(in, depth, object, json_string_value(key));
    json_decref(key);
    return status;
}

/* From after the opening bracket or brace. */
static et_status parse_contents(parser *in, int depth, json_t *container) {
    bool is_array = json_is_array(container);
    const char *closer = is_array ? "]" : "}";
    if (depth > DEEPEST_NESTING) return refuse(in, "values are nested too deeply");
    if (take_after_space(in, closer)) return ET_OK;
    do ET_TRY(is_array ? parse_item(in, depth, container) : parse_member(in, depth, container));
    while (take_after_space(in, ","));
    return take(in, closer) ? ET_OK : refuse(in, is_array ? "expected ',' or ']'" : "expected ',' or '}'");
}

static et_status parse_value(parser *in, int depth, json_t **out) {
    skip_space(in);
    *out = take(in, "true")    ? json_true()
           : take(in, "false") ? json_false()
           : take(in, "null")  ? json_null()
                               : NULL;
    if (*out) return ET_OK;
    if (take(in, "\"")) return parse_string(in, out);
    if (!take_one_of(in, "[{")) return parse_number(in, out);
    json_t *container = in->at[-1] == '[' ? json_array() : json_object();
    et_status status = container ? parse_contents(in, depth + 1, container) : et_fail_memory(in->err);
    if (status == ET_OK)
        *out = container;
    else
        json_decref(container);
    return status;
}

et_status et_json_parse(json_t **out, const char *text, size_t size, et_error *err) {
    parser in = {.at = text, .end = text + size, .err = err};
    et_status status = parse_value(&in, 0, out);
    et_text_free(&in.token);
    if (status == ET_OK) skip_space(&in);
    if (status == ET_OK && in.at < in.end) {
        json_decref(*out);
        *out = NULL;
        status = refuse(&in, "more text follows the value");
    }
    if (status != ET_INVALID) return status;
    size_t line = 1;
    for (const char *c = text; c < in.at; c++) line += *c == '\n';
    et_error_prefix(err, "line %zu", line);
    return ET_INVALID;
}
