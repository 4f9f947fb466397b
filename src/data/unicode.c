#include "data/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Whether it holds a mark, a Hangul letter apart from its syllable, or the ohm, kelvin or angstrom sign. */
static bool may_compose(const utf8proc_uint8_t *at, const utf8proc_uint8_t *end) {
    for (; at < end; at++) {
        utf8proc_int32_t c;
        if (*at < 0xcc || utf8proc_iterate(at, end - at, &c) < 0) continue; /* below U+0300, or within one */
        utf8proc_category_t category = utf8proc_category(c);
        if (category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || c >> 8 == 0x11 ||
            (c >= 0x2126 && c <= 0x212b))
            return true;
    }
    return false;
}

static void make_spaces_plain(et_text *text, size_t start) {
    char *to = memchr(text->data + start, '\xc2', text->length - start);
    if (!to) return;
    for (const char *from = to, *end = text->data + text->length; from < end; from++) {
        bool no_break = from[0] == '\xc2' && from[1] == '\xa0';
        *to++ = no_break ? ' ' : *from;
        from += no_break;
    }
    *to = '\0';
    text->length = (size_t)(to - text->data);
}

void et_compose(et_text *text, size_t start) {
    if (text->failed || start == text->length) return;
    make_spaces_plain(text, start);
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text->data;
    if (!may_compose(bytes + start, bytes + text->length)) return;
    utf8proc_uint8_t *composed;
    utf8proc_ssize_t length = utf8proc_map(bytes + start, (utf8proc_ssize_t)(text->length - start), &composed,
                                           UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    text->failed = length == UTF8PROC_ERROR_NOMEM;
    if (length < 0) return;
    text->length = start;
    et_text_append(text, (const char *)composed, (size_t)length);
    free(composed);
}

void et_mend_utf8(char *text) {
    for (size_t left = strlen(text); left;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)left, &character);
        if (length < 0) *text = '?';
        text += ET_MAX(length, 1);
        left -= (size_t)ET_MAX(length, 1);
    }
}

/* The letters and digits of a name, decomposed and folded, one at a time. */
typedef struct {
    const char *at;
    utf8proc_int32_t parts[18]; /* Unicode's longest decomposition */
    utf8proc_ssize_t next, count;
} spelling;

/* 0 at the end. */
static utf8proc_int32_t next_significant(spelling *name) {
    for (;;) {
        while (name->next < name->count) {
            utf8proc_int32_t part = name->parts[name->next++];
            utf8proc_category_t category = utf8proc_category(part);
            bool symbol = part > 127 && category >= UTF8PROC_CATEGORY_SM && category <= UTF8PROC_CATEGORY_SO;
            if (category <= UTF8PROC_CATEGORY_NO || symbol) return part;
        }
        utf8proc_int32_t character;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)name->at,
                                                   (utf8proc_ssize_t)strnlen(name->at, 4), &character);
        if (!length) return 0;
        if (length < 0) return -(unsigned char)*name->at++;
        name->at += length;
        name->next = 0;
        name->count = utf8proc_decompose_char(character, name->parts, ET_COUNT(name->parts),
                                              UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD, &(int){0});
    }
}

bool et_same_but_for_style(const char *a, const char *b) {
    spelling left = {.at = a}, right = {.at = b};
    for (bool any = false;; any = true) {
        utf8proc_int32_t character = next_significant(&left);
        if (character != next_significant(&right)) return false;
        if (!character) return any;
    }
}

/* The length of the space that starts the text, or 0. Zero-width spaces and byte-order marks count. */
static size_t space_length(const char *at, size_t length) {
    if (length && (*at == ' ' || *at == '\t')) return 1;
    if (length > 1 && !memcmp(at, "\u00a0", 2)) return 2;
    if (length < 3 || (*at & 0xf0) != 0xe0) return 0;
    static const char wide[] = "\u2009\u200b\u202f\u3000\ufeff";
    for (const char *space = wide; *space; space += 3)
        if (!memcmp(at, space, 3)) return 3;
    return 0;
}

et_span et_trim(et_span span) {
    for (size_t space; (space = space_length(span.text, span.length)); span.text += space)
        span.length -= space;
    for (size_t space = 1; space <= 3 && space <= span.length; space++) {
        if (space_length(span.text + span.length - space, space) != space) continue;
        span.length -= space;
        space = 0;
    }
    return span;
}
