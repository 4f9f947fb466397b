#include "data/cell.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

et_span et_span_of(const char *text) {
    return (et_span){text, strlen(text)};
}

static char lower(char c) {
    return c >= 'A' && c <= 'Z' ? (char)(c + 32) : c;
}

bool et_span_is_one_of(et_span span, const char *words) {
    while (*words) {
        size_t same = 0;
        while (same < span.length && words[same] > ' ' && lower(span.text[same]) == words[same]) same++;
        if (same == span.length && words[same] <= ' ') return true;
        while (*words && *words++ != ' ') continue;
    }
    return false;
}

/* Covers only letters whose two forms both take two bytes. */
static unsigned lower_two_byte_letter(unsigned c) {
    if ((c >= 0xc0 && c <= 0xde && c != 0xd7) || (c >= 0x391 && c <= 0x3ab) || (c >= 0x410 && c <= 0x42f))
        return c + 32;
    if (c >= 0x400 && c <= 0x40f) return c + 80;
    if ((c >= 0x100 && c <= 0x137 && c != 0x130) || (c >= 0x14a && c <= 0x177)) return c | 1;
    if ((c >= 0x139 && c <= 0x148) || (c >= 0x179 && c <= 0x17e)) return c + (c & 1);
    return c;
}

void et_lower_case(char *text) {
    for (; *text; text++) {
        *text = lower(*text);
        if ((text[0] & 0xe0) != 0xc0 || (text[1] & 0xc0) != 0x80) continue;
        unsigned letter = lower_two_byte_letter((text[0] & 31U) << 6 | (text[1] & 63U));
        *text++ = (char)(0xc0 | letter >> 6);
        *text = (char)(0x80 | (letter & 63));
    }
}

enum {
    EXACT_POWERS = 22,
    RESIDUAL_BIAS = 1 << 25,
    MOST_DIGITS = 400
};

static const double powers_of_ten[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* A number as its digits and a power of ten. */
typedef struct {
    char digits[MOST_DIGITS + 16];
    int count, exponent;
} decimal;

static double decimal_value(decimal *number) {
    if (number->count <= 15 && abs(number->exponent) <= EXACT_POWERS) {
        /* Both operands are exact, so the one rounding is the right one. */
        int64_t whole = 0;
        for (int i = 0; i < number->count; i++) whole = whole * 10 + (number->digits[i] - '0');
        return number->exponent < 0 ? (double)whole / powers_of_ten[-number->exponent]
                                    : (double)whole * powers_of_ten[number->exponent];
    }
    /* With no decimal mark in it, the text reads the same in every locale. */
    snprintf(number->digits + number->count, 16, "e%d", number->exponent);
    return strtod(number->digits, NULL);
}

/* Within a few hundred of the digits that `value` was read from; a plain code holds the difference. */
static int64_t estimate_digits(double value, int decimals) {
    return (int64_t)(fabs(value) * powers_of_ten[decimals]);
}

bool et_parse_plain(et_span span, double *value, uint32_t *code) {
    const char *at = span.text, *end = at + span.length, *point = NULL;
    bool negative = at < end && *at == '-';
    at += negative;
    if (at == end || !et_is_digit(*at) || (*at == '0' && at + 1 < end && at[1] != '.')) return false;
    int64_t digits = 0;
    for (; at < end; at++) {
        if (et_is_digit(*at) && digits < 100000000000000000)
            digits = digits * 10 + (*at - '0');
        else if (*at == '.' && !point && at + 1 < end)
            point = at;
        else
            return false;
    }
    if (point && end - point - 1 > EXACT_POWERS) return false;
    int decimals = point ? (int)(end - point - 1) : 0;
    if (digits < INT64_C(1) << 53) {
        double size = point ? (double)digits / powers_of_ten[decimals] : (double)digits;
        *value = negative ? -size : size;
    } else if (!et_parse_number(span, '.', value)) {
        return false;
    }
    int64_t residual = digits - estimate_digits(*value, decimals);
    *code = ET_PLAIN_CODE | (uint32_t)decimals << 26 | (uint32_t)(residual + RESIDUAL_BIAS);
    return true;
}

const char *et_spell_plain(double value, uint32_t code, et_cell_buffer *buffer) {
    int decimals = et_plain_decimals(code);
    int64_t digits = estimate_digits(value, decimals) + (code & (2 * RESIDUAL_BIAS - 1)) - RESIDUAL_BIAS;
    char *at = buffer->text + sizeof buffer->text;
    *--at = '\0';
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place == decimals && place) *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (signbit(value)) *--at = '-';
    return at;
}

static void advance(et_span *span, size_t bytes) {
    span->text += bytes;
    span->length -= bytes;
}

/* Each removes the first of the NULL-terminated `marks` that it finds at its end of the span. */
static bool take_front(et_span *span, const char *const *marks) {
    for (; *marks && span->length; marks++) {
        if (**marks != *span->text) continue;
        size_t length = strlen(*marks);
        if (length > span->length || memcmp(span->text, *marks, length) != 0) continue;
        advance(span, length);
        return true;
    }
    return false;
}

static bool take_back(et_span *span, const char *const *marks) {
    for (; *marks; marks++) {
        size_t length = strlen(*marks);
        if (length > span->length || memcmp(span->text + span->length - length, *marks, length) != 0)
            continue;
        span->length -= length;
        return true;
    }
    return false;
}

static const char *const minus_signs[] = {"-", "\u2212", NULL};
static const char *const plus_sign[] = {"+", NULL};
static const char *const per_cent_sign[] = {"%", NULL};
static const char *const currencies[] = {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9", NULL};
static const char *const spaces[] = {" ", "\u00a0", "\u202f", "\u2009", NULL};
static const char *const apostrophes[] = {"'", "\u2019", NULL};

/* Strips what surrounds the digits, and returns whether it makes the number negative. */
static bool take_ornaments(et_span *span, decimal *number) {
    bool negative = span->length > 2 && span->text[0] == '(' && span->text[span->length - 1] == ')';
    if (negative) *span = (et_span){span->text + 1, span->length - 2};
    if (!negative && !take_front(span, plus_sign)) negative = take_front(span, minus_signs);
    if (take_front(span, currencies)) {
        take_front(span, spaces);
        negative = negative || take_front(span, minus_signs);
    } else if (span->length && !et_is_digit(span->text[span->length - 1])) {
        if (take_back(span, per_cent_sign))
            number->exponent = -2;
        else if (!take_back(span, currencies))
            negative = negative || take_back(span, minus_signs);
        take_back(span, spaces);
    }
    return negative;
}

static int take_digits(et_span *span, decimal *number) {
    int taken = 0;
    for (; span->length && et_is_digit(*span->text) && number->count < MOST_DIGITS; advance(span, 1), taken++)
        number->digits[number->count++] = *span->text;
    return taken;
}

static bool take_thousands_mark(et_span *span, char decimal_mark) {
    const char *const other[] = {decimal_mark == '.' ? "," : ".", NULL};
    return take_front(span, other) || take_front(span, spaces) || take_front(span, apostrophes);
}

/* Groups have three digits, or two before the last as in India. */
static bool take_whole_part(et_span *span, char decimal_mark, decimal *number) {
    int first = take_digits(span, number), group = 3;
    for (int groups = 0;; groups++) {
        bool comma = span->length && *span->text == ',';
        if (!take_thousands_mark(span, decimal_mark)) return group == 3;
        if (!groups && (first < 1 || first > 3 || number->digits[0] == '0')) return false;
        group = take_digits(span, number);
        if (group != 3 && !(group == 2 && comma)) return false;
    }
}

static bool take_exponent(et_span *span, decimal *number) {
    if (!span->length || lower(*span->text) != 'e') return true;
    advance(span, 1);
    bool negative = !take_front(span, plus_sign) && take_front(span, minus_signs);
    int exponent = 0, digits = 0;
    for (; span->length && et_is_digit(*span->text) && digits < 4; advance(span, 1), digits++)
        exponent = exponent * 10 + (*span->text - '0');
    number->exponent += negative ? -exponent : exponent;
    return digits > 0;
}

bool et_parse_number(et_span span, char decimal_mark, double *value) {
    decimal number;
    number.count = number.exponent = 0;
    double sign = take_ornaments(&span, &number) ? -1 : 1;
    if (span.length && lower(*span.text) == 'i') {
        *value = sign * INFINITY;
        return et_span_is_one_of(span, "inf infinity");
    }
    if (!take_whole_part(&span, decimal_mark, &number)) return false;
    if (span.length && *span.text == decimal_mark) {
        advance(&span, 1);
        number.exponent -= take_digits(&span, &number);
    }
    if (!number.count || !take_exponent(&span, &number) || span.length) return false;
    *value = sign * decimal_value(&number);
    return true;
}

size_t et_parse_vector(const char *text, float *values, size_t capacity) {
    bool bracketed = *text == '[';
    const char *separators = bracketed ? " \t\r\n,]" : " \t\r\n";
    size_t count = 0;
    for (text += bracketed; *(text += strspn(text, separators)); count++) {
        et_span item = {text, strcspn(text, separators)};
        double value;
        uint32_t code;
        bool parsed = et_parse_plain(item, &value, &code) ||
                      (!memchr(item.text, ',', item.length) && et_parse_number(item, '.', &value));
        if (!parsed || fabs(value) > FLT_MAX) return 0;
        if (count < capacity) values[count] = (float)value;
        text += item.length;
    }
    return count;
}

int et_parse_truth(const char *text) {
    et_span span = et_span_of(text);
    if (et_span_is_one_of(span, "true t yes y")) return 1;
    if (et_span_is_one_of(span, "false f no n")) return 0;
    double value;
    if (!et_parse_number(span, '.', &value) && !et_parse_number(span, ',', &value)) return -1;
    return value == 1 ? 1 : value == 0 || value == -1 ? 0 : -1;
}

bool et_spells_missing(et_span span) {
    return !span.length || (span.length <= 4 && et_span_is_one_of(span, "? na n/a #n/a <na> nan null \\n"));
}

bool et_spells_no_number(et_span span) {
    bool dash = span.length == 3 && (!memcmp(span.text, "\u2013", 3) || !memcmp(span.text, "\u2014", 3));
    return dash || et_span_is_one_of(span, "- -- --- . .. none nil missing unknown n.a. -nan #div/0! #value! "
                                           "#num! #ref! #null! #name?");
}
