/* Block-style YAML that readers of YAML 1.1 and 1.2 both take as it is meant. */
#include "config/config.h"
#include "config/scalar.h"

#include <string.h>

enum {
    INDENT = 2,
    WIDEST_FLOW = 80,
    LONGEST_SIMPLE_KEY = 1000 /* YAML looks no further than 1024 characters for a key's colon */
};

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool can_be_plain(const char *text, size_t length) {
    return length && strspn(text, LETTERS "_/") && strspn(text, LETTERS "0123456789_/.+-() ") == length &&
           text[length - 1] != ' ' && !et_scalar_is_keyword(text);
}

/* Returns the length of the UTF-8 character at `bytes`, which Jansson has validated. */
static size_t decode(const unsigned char *bytes, unsigned *code) {
    size_t length = *bytes < 0x80 ? 1 : *bytes < 0xE0 ? 2 : *bytes < 0xF0 ? 3 : 4;
    *code = length == 1 ? *bytes : *bytes & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) *code = *code << 6 | (bytes[i] & 0x3FU);
    return length;
}

/* Controls, and what YAML takes for a line break or a byte-order mark. */
static bool needs_escape(unsigned code) {
    return code < 0x20 || (code >= 0x7F && code <= 0xA0) || code == 0x2028 || code == 0x2029 ||
           code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

static void write_string(et_text *out, const char *text, size_t length) {
    if (can_be_plain(text, length)) {
        et_text_append(out, text, length);
        return;
    }
    et_text_puts(out, "\"");
    for (size_t at = 0, size; at < length; at += size) {
        unsigned code;
        size = decode((const unsigned char *)text + at, &code);
        if (code == '"' || code == '\\')
            et_text_printf(out, "\\%c", text[at]);
        else if (code == '\n' || code == '\t')
            et_text_puts(out, code == '\n' ? "\\n" : "\\t");
        else if (needs_escape(code))
            et_text_printf(out, "\\u%04X", code);
        else
            et_text_append(out, text + at, size);
    }
    et_text_puts(out, "\"");
}

/* Scalars, empty containers and short lists of scalars. */
static bool fits_on_a_line(const json_t *value) {
    if (json_is_object(value)) return json_object_size(value) == 0;
    size_t width = 0;
    for (size_t i = 0; i < json_array_size(value) && width <= WIDEST_FLOW; i++) {
        const json_t *item = json_array_get(value, i);
        if (json_is_object(item) || json_is_array(item)) return false;
        width += 2 + (json_is_string(item) ? json_string_length(item) : strlen(et_numeral_of(item).text));
    }
    return width <= WIDEST_FLOW;
}

static void write_flow(et_text *out, const json_t *value) {
    if (json_is_string(value)) {
        write_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_array(value)) {
        et_text_puts(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i) et_text_puts(out, ", ");
            write_flow(out, json_array_get(value, i));
        }
        et_text_puts(out, "]");
    } else {
        et_text_puts(out, json_is_object(value) ? "{}" : et_numeral_of(value).text);
    }
}

static void write_key(et_text *out, const char *key, int indent) {
    bool is_long = strlen(key) * strlen("\\u0000") > LONGEST_SIMPLE_KEY;
    if (is_long) et_text_puts(out, "? ");
    write_string(out, key, strlen(key));
    if (is_long) et_text_printf(out, "\n%*s", indent, "");
    et_text_puts(out, ":");
}

/* The first line is indented already. */
static void write_value(et_text *out, json_t *value, int indent) {
    if (fits_on_a_line(value)) {
        write_flow(out, value);
        et_text_puts(out, "\n");
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        et_text_printf(out, "%*s- ", i ? indent : 0, "");
        write_value(out, json_array_get(value, i), indent + INDENT);
    }
    size_t written = 0;
    const char *key;
    json_t *item;
    json_object_foreach(value, key, item) {
        et_text_printf(out, "%*s", written++ ? indent : 0, "");
        write_key(out, key, indent);
        if (fits_on_a_line(item))
            et_text_puts(out, " ");
        else
            et_text_printf(out, "\n%*s", indent + INDENT, "");
        write_value(out, item, indent + INDENT);
    }
}

void et_yaml_write(et_text *out, const json_t *value) {
    write_value(out, (json_t *)value, 0);
}
