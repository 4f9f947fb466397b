/* The C library spells the decimal point as the locale does, so no number passes through it with one. */
#include "config/scalar.h"

#include "base/ascii.h"
#include "config/words.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_NUMBER = 400,
    EXPONENT_CAP = 100000
};

static const char null_words[] = "~ null Null NULL None";
static const char true_words[] = "true True TRUE yes Yes YES on On ON";
static const char false_words[] = "false False FALSE no No NO off Off OFF";

bool et_scalar_is_keyword(const char *text) {
    return !*text || et_words_have(null_words, text) || et_words_have(true_words, text) ||
           et_words_have(false_words, text);
}

/* digits * 10^exponent */
typedef struct {
    char digits[LONGEST_NUMBER + 16];
    size_t length;
    int exponent;
    bool whole; /* written with neither point nor exponent */
} decimal;

/* Returns how many digits it took. Underscores may follow any of them. */
static int take_digits(decimal *number, const char **at) {
    int count = 0;
    for (; et_is_digit(**at) || (count && **at == '_'); ++*at) {
        if (**at == '_') continue;
        number->digits[number->length++] = **at;
        count++;
    }
    return count;
}

static bool take_exponent(decimal *number, const char **at) {
    int sign = **at == '-' ? -1 : 1, size = 0;
    if (**at == '-' || **at == '+') ++*at;
    if (!et_is_digit(**at)) return false;
    for (; et_is_digit(**at); ++*at)
        if (size < EXPONENT_CAP) size = 10 * size + (**at - '0');
    number->exponent += sign * size;
    return true;
}

static bool read_decimal(decimal *number, const char *at) {
    if (strlen(at) > LONGEST_NUMBER) return false;
    if (*at == '-' || *at == '+') number->digits[number->length++] = *at++;
    int count = take_digits(number, &at);
    number->whole = !*at;
    if (*at == '.') {
        at++;
        number->exponent = -take_digits(number, &at);
        count -= number->exponent;
    }
    if (*at == 'e' || *at == 'E') {
        at++;
        if (!take_exponent(number, &at)) return false;
    }
    return count && !*at;
}

json_t *et_scalar_read(const char *text) {
    if (!*text || et_words_have(null_words, text)) return json_null();
    if (et_words_have(true_words, text)) return json_true();
    if (et_words_have(false_words, text)) return json_false();
    decimal number = {0};
    if (!read_decimal(&number, text)) return json_string(text);
    if (number.whole) {
        errno = 0;
        long long whole = strtoll(number.digits, NULL, 10);
        if (errno != ERANGE) return json_integer(whole);
    }
    snprintf(number.digits + number.length, sizeof number.digits - number.length, "e%d", number.exponent);
    double real = strtod(number.digits, NULL);
    return isfinite(real) ? json_real(real) : json_string(text);
}

/* Fills `digits` with the fewest that give back `size`, and returns the first one's power of ten. */
static int shortest_digits(char digits[static 18], double size) {
    char printed[48];
    for (int decimals = 0; decimals <= 16; decimals++) {
        snprintf(printed, sizeof printed, "%.*e", decimals, size);
        if (strtod(printed, NULL) == size) break;
    }
    const char *at = printed;
    for (; *at != 'e'; at++)
        if (et_is_digit(*at)) *digits++ = *at;
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

/* The fewest digits that read back as the finite `value`, in a form that YAML 1.1 also takes for a real. */
static et_numeral numeral_of_real(double value) {
    char digits[18] = "";
    int power = shortest_digits(digits, fabs(value)), count = (int)strlen(digits);
    bool scientific = power < -4 || power > 15;
    int units = scientific ? 0 : power; /* the index of the digit before the point */
    et_numeral out = {""};
    size_t length = 0;
    if (signbit(value)) out.text[length++] = '-';
    for (int i = units < 0 ? units : 0; i < count || i <= units + 1; i++) {
        out.text[length++] = (char)(i >= 0 && i < count ? digits[i] : '0');
        if (i == units) out.text[length++] = '.';
    }
    if (scientific) snprintf(out.text + length, sizeof out.text - length, "e%+03d", power);
    return out;
}

et_numeral et_numeral_of_number(double value) {
    et_numeral out = numeral_of_real(value);
    char *point = strchr(out.text, '.');
    if (point && strcmp(point, ".0") == 0) *point = '\0';
    return out;
}

et_numeral et_numeral_of(const json_t *scalar) {
    if (json_is_real(scalar)) return numeral_of_real(json_real_value(scalar));
    if (json_is_true(scalar)) return (et_numeral){"true"};
    if (json_is_false(scalar)) return (et_numeral){"false"};
    et_numeral out = {"null"};
    if (json_is_integer(scalar))
        snprintf(out.text, sizeof out.text, "%" JSON_INTEGER_FORMAT, json_integer_value(scalar));
    return out;
}
