#include "data/escape.h"

#include <string.h>

enum {
    REPLACEMENT = 0xfffd,
    UNIT_LENGTH = 6
};

void et_append_character(et_text *out, uint32_t character) {
    int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    char bytes[4];
    for (int i = extra; i > 0; i--, character >>= 6) bytes[i] = (char)(0x80 | (character & 63));
    bytes[0] = (char)("\0\xc0\xe0\xf0"[extra] | character);
    et_text_append(out, bytes, (size_t)extra + 1);
}

/* The UTF-16 unit of an escape such as \u00e9, or -1. */
static int32_t unit_at(const char *at, const char *end) {
    if (end - at < UNIT_LENGTH || at[0] != '\\' || at[1] != 'u') return -1;
    int32_t unit = 0;
    for (int i = 2; i < UNIT_LENGTH; i++) {
        int letter = (at[i] | 32) - 'a';
        if (!et_is_digit(at[i]) && (letter < 0 || letter > 5)) return -1;
        unit = unit * 16 + (et_is_digit(at[i]) ? at[i] - '0' : letter + 10);
    }
    return unit;
}

/* Returns the position after the escape. */
static const char *append_escape(et_text *out, const char *at, const char *end) {
    static const char names[] = "\"'\\/bfnrt", meanings[] = "\"'\\/\b\f\n\r\t";
    int32_t unit = unit_at(at, end);
    if (unit < 0) {
        const char *name = end - at > 1 ? memchr(names, at[1], sizeof names - 1) : NULL;
        et_text_append(out, name ? &meanings[name - names] : at, 1);
        return at + 1 + (name != NULL);
    }
    at += UNIT_LENGTH;
    int32_t low = unit >> 10 == 0xd800 >> 10 ? unit_at(at, end) : -1;
    if (low >= 0xdc00 && low < 0xe000) {
        et_append_character(out, (uint32_t)(0x10000 + ((unit - 0xd800) << 10) + low - 0xdc00));
        return at + UNIT_LENGTH;
    }
    et_append_character(out, !unit || (unit >= 0xd800 && unit < 0xe000) ? REPLACEMENT : (uint32_t)unit);
    return at;
}

void et_append_unescaped(et_text *out, et_span escaped) {
    const char *at = escaped.text, *end = at + escaped.length;
    for (const char *slash; (slash = memchr(at, '\\', (size_t)(end - at)));) {
        et_text_append(out, at, (size_t)(slash - at));
        at = append_escape(out, slash, end);
    }
    et_text_append(out, at, (size_t)(end - at));
}

void et_append_quoted(et_text *out, et_span text) {
    et_text_puts(out, "\"");
    for (const char *at = text.text; at < text.text + text.length; at++) {
        if (*at == '"' || *at == '\\') et_text_puts(out, "\\");
        if ((unsigned char)*at < ' ')
            et_text_printf(out, "\\u%04x", *at);
        else
            et_text_append(out, at, 1);
    }
    et_text_puts(out, "\"");
}

bool et_list_next(const char **at, et_text *item) {
    const char *begin = *at + strspn(*at, "[], \t\r\n"), *end = begin;
    if (!*begin) return false;
    item->length = 0;
    if (*begin == '"' || *begin == '\'') {
        for (end++; *end && *end != *begin; end++) end += end[0] == '\\' && end[1];
        et_append_unescaped(item, (et_span){begin + 1, (size_t)(end - begin - 1)});
        *at = end + (*end != '\0');
    } else {
        *at = end += strcspn(begin, ",]");
        while ((unsigned char)end[-1] <= ' ' && end - 1 > begin) end--;
        et_text_append(item, begin, (size_t)(end - begin));
    }
    return true;
}
