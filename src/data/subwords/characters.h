/* Characters, and their classes as the `tokenizers` package defines them. */
#ifndef ET_DATA_SUBWORDS_CHARACTERS_H
#define ET_DATA_SUBWORDS_CHARACTERS_H

#include "data/cell.h"

#include <string.h>
#include <utf8proc.h>

enum {
    ET_REPLACEMENT_CHARACTER = 0xfffd
};

/* Reads the character at `*at`, which is within the text, and moves past it. A stray byte is one character.
 */
static inline int32_t et_take_character(et_span text, size_t *at) {
    utf8proc_int32_t code = (unsigned char)text.text[*at];
    utf8proc_ssize_t length = code < 0x80 ? 1
                                          : utf8proc_iterate((const utf8proc_uint8_t *)text.text + *at,
                                                             (utf8proc_ssize_t)(text.length - *at), &code);
    *at += (size_t)ET_MAX(length, 1);
    return length > 0 ? code : ET_REPLACEMENT_CHARACTER;
}

/* The same, backwards from `*at`, which is above 0. */
static inline int32_t et_take_previous(et_span text, size_t *at) {
    do --*at;
    while (*at && (text.text[*at] & 0xc0) == 0x80);
    return et_take_character(text, &(size_t){*at});
}

static inline bool et_in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

static inline bool et_is_white(int32_t code) {
    if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
    return code == 0x85 || et_in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

/* A regular expression's \w. */
static inline bool et_is_wordlike(int32_t code) {
    return et_in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d;
}

/* Where the white space that starts at `at` ends, and where that which ends at `at` starts. */
static inline size_t et_skip_white(et_span text, size_t at) {
    for (size_t next = at; at < text.length && et_is_white(et_take_character(text, &next));) at = next;
    return at;
}

static inline size_t et_skip_white_back(et_span text, size_t at) {
    for (size_t next = at; at && et_is_white(et_take_previous(text, &next));) at = next;
    return at;
}

/* A byte-level vocabulary spells each byte as a visible character. */
static inline int32_t et_byte_character(unsigned char byte) {
    return byte <= 32 ? 256 + byte : byte >= 127 && byte <= 160 ? 162 + byte : byte == 173 ? 323 : byte;
}

/* -1 if it spells none. */
static inline int et_character_byte(int32_t code) {
    int byte = code < 256 ? code : code <= 288 ? code - 256 : code <= 322 ? code - 162 : 173;
    return et_byte_character((unsigned char)byte) == code ? byte : -1;
}

#endif
