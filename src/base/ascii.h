/* Classes of characters that, unlike those of ctype.h, do not follow the locale. */
#ifndef ET_BASE_ASCII_H
#define ET_BASE_ASCII_H

#include <stdbool.h>

static inline bool et_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool et_is_letter(char c) {
    return (c | 32) >= 'a' && (c | 32) <= 'z';
}

static inline int et_fold_case(char c) {
    return et_is_letter(c) ? c | 32 : c;
}

#endif
