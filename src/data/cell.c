#include "data/cell.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

void et_lower_case(char *text) {
    for (; *text; text++) {
        *text = (char)et_fold_case(*text);
        if (!(*text & 0x80)) continue;
        utf8proc_int32_t letter;
        utf8proc_uint8_t lowered[4];
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &letter);
        if (length > 0 && utf8proc_encode_char(utf8proc_tolower(letter), lowered) == length)
            memcpy(text, lowered, (size_t)length);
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

/* Rounds digits * 10^exponent correctly, for an exponent within EXACT_POWERS, or returns false. */
static inline bool scale_exactly(uint64_t digits, int exponent, double *value) {
    double power = powers_of_ten[abs(exponent)];
    if (digits < UINT64_C(1) << 53) {
        /* Both operands are exact, so the one rounding is the right one. */
        *value = exponent <= 0 ? (double)(int64_t)digits / power : (double)(int64_t)digits * power;
        return true;
    }
    /* Rounding twice is right unless the first result lies next to a midpoint between doubles. */
    long double wide = exponent < 0 ? (long double)digits / power : (long double)digits * power;
    *value = (double)(wide - wide * 0x1p-62L);
    return LDBL_MANT_DIG >= 64 && *value == (double)(wide + wide * 0x1p-62L);
}

static double decimal_value(decimal *number) {
    if (number->count <= 19 && abs(number->exponent) <= EXACT_POWERS) {
        uint64_t whole = 0;
        double value;
        for (int i = 0; i < number->count; i++) whole = whole * 10 + (uint64_t)(number->digits[i] - '0');
        if (scale_exactly(whole, number->exponent, &value)) return value;
    }
    /* With no decimal mark in it, the text reads the same in every locale. */
    snprintf(number->digits + number->count, 16, "e%d", number->exponent);
    return strtod(number->digits, NULL);
}

/* Within a few hundred of the digits that `value` was read from; a plain code holds the difference. */
static int64_t estimate_digits(double value, int decimals) {
    return (int64_t)(fabs(value) * powers_of_ten[decimals]);
}

/* Up to eight bytes without a sign, all at once. */
static inline bool scan_short_plain(const char *text, size_t length, et_plain *out) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word;
    if (length >= 4) {
        uint32_t head, tail;
        memcpy(&head, text, 4);
        memcpy(&tail, text + length - 4, 4);
        word = head | (uint64_t)tail << 8 * (length - 4);
    } else {
        const unsigned char *bytes = (const unsigned char *)text;
        word = bytes[0] | bytes[length / 2] << 8 * (length / 2) | bytes[length - 1] << 8 * (length - 1);
    }
    if ((word & 0xff) == '0' && length > 1 && (word >> 8 & 0xff) != '.') return false;
    word = (word ^ '0' * ones) << 8 * (8 - length); /* each digit's value, the last in the top byte */
    uint64_t others = (((word & 0x7f * ones) + 0x76 * ones) | word) & 0x80 * ones;
    if (others) {
        unsigned place = (unsigned)__builtin_ctzll(others) / 8;
        if (others & (others - 1) || (word >> 8 * place & 0xff) != ('.' ^ '0') || place == 7 ||
            place == 8 - length)
            return false;
        uint64_t before = (UINT64_C(1) << 8 * place) - 1;
        word = (word & ~before << 8) | (word & before) << 8;
        out->decimals = 7 - place;
    }
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffU;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffU;
    out->digits = (word * 10000 + (word >> 32)) & 0xffffffffU;
    return true;
}

bool et_scan_plain(et_span span, et_plain *out) {
    const char *at = span.text, *end = at + span.length, *point = NULL;
    if (at == end || *at > '9') return false;
    *out = (et_plain){.negative = *at == '-'};
    at += out->negative;
    if (end - at <= 8) return at < end && scan_short_plain(at, (size_t)(end - at), out);
    if (!et_is_digit(*at) || (*at == '0' && at[1] != '.')) return false;
    uint64_t digits = 0;
    for (; at < end; at++) {
        if (et_is_digit(*at) && digits < 100000000000000000)
            digits = digits * 10 + (uint64_t)(*at - '0');
        else if (*at == '.' && !point && at + 1 < end)
            point = at;
        else
            return false;
    }
    out->digits = digits;
    out->decimals = point ? (unsigned)(end - point - 1) : 0;
    return out->decimals <= EXACT_POWERS;
}

double et_plain_value(et_plain plain, uint32_t *code) {
    double size;
    *code = ET_PLAIN_CODE | plain.decimals << 26;
    if (plain.decimals >= ET_FROM_FLOAT) {
        memcpy(&size, &plain.digits, sizeof size);
        return size;
    }
    if (!scale_exactly(plain.digits, -(int)plain.decimals, &size)) {
        char text[40];
        snprintf(text, sizeof text, "%llue-%u", (unsigned long long)plain.digits, plain.decimals);
        size = strtod(text, NULL);
    }
    *code |= (uint32_t)((int64_t)plain.digits - estimate_digits(size, (int)plain.decimals) + RESIDUAL_BIAS);
    return copysign(size, 0.5 - plain.negative);
}

bool et_parse_plain(et_span span, double *value, uint32_t *code) {
    et_plain plain;
    if (!et_scan_plain(span, &plain)) return false;
    *value = et_plain_value(plain, code);
    return true;
}

/* The fewest digits that read back the same. */
static const char *spell_binary(double value, bool is_float, et_cell_buffer *buffer) {
    char *text = buffer->text;
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof buffer->text, "%.*g", digits, value);
        if (is_float ? strtof(text, NULL) == value : strtod(text, NULL) == value) break;
    }
    char *mark = text + strspn(text, "-0123456789");
    size_t mark_length = strcspn(mark, "0123456789e"); /* the locale's */
    if (mark_length) {
        *mark = '.';
        memmove(mark + 1, mark + mark_length, strlen(mark + mark_length) + 1);
    }
    return text;
}

const char *et_spell_plain(double value, uint32_t code, et_cell_buffer *buffer) {
    int decimals = et_plain_decimals(code);
    if (decimals >= ET_FROM_FLOAT) return spell_binary(value, decimals == ET_FROM_FLOAT, buffer);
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
    if (!span->length || et_fold_case(*span->text) != 'e') return true;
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
    if (span.length && et_fold_case(*span.text) == 'i') {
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

static bool separates_items(char c, bool bracketed) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n' ||
           (bracketed && (c == ',' || c == '[' || c == ']'));
}

size_t et_parse_vector(const char *text, float *values, size_t capacity) {
    bool bracketed = *text == '[';
    size_t count = 0;
    for (;; count++) {
        while (separates_items(*text, bracketed)) text++;
        if (!*text) break;
        et_span item = {text, 1};
        while (text[item.length] && !separates_items(text[item.length], bracketed)) item.length++;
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
