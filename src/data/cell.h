/* What the text of one cell spells. Nothing here depends on the locale. */
#ifndef ET_DATA_CELL_H
#define ET_DATA_CELL_H

#include "base/ascii.h"
#include "base/span.h"
#include "data/table.h"

/* Lowers UTF-8 text in place, but for the few letters whose two forms differ in length. */
void et_lower_case(char *text);

/* A plain decimal, such as -12.50: up to 18 digits, with no leading zero and nothing around them. */
typedef struct {
    uint64_t digits;
    unsigned decimals;
    bool negative;
} et_plain;

/* In place of `decimals`, for a fraction from a binary file: `digits` are the bits of a double. */
enum {
    ET_FROM_FLOAT = 30,
    ET_FROM_DOUBLE = 31
};

bool et_scan_plain(et_span span, et_plain *out);
/* A plain decimal is stored as its value and a code from which its exact text follows. Codes have this bit,
 * which levels lack. */
#define ET_PLAIN_CODE 0x80000000U
double et_plain_value(et_plain plain, uint32_t *code);
bool et_parse_plain(et_span span, double *value, uint32_t *code);
const char *et_spell_plain(double value, uint32_t code, et_cell_buffer *buffer);
static inline int et_plain_decimals(uint32_t code) {
    return (int)(code >> 26 & 31);
}

/* Any number as people write it: with an exponent, thousands marks, a currency sign, a per cent sign or an
 * accountant's brackets. `decimal_mark` is '.' or ','. The result is correctly rounded. */
bool et_parse_number(et_span span, char decimal_mark, double *value);
/* Numbers separated by spaces or, within brackets, by commas. Stores the first `capacity` of them, and
 * returns how many there are: 0 if the text is anything else. */
size_t et_parse_vector(const char *text, float *values, size_t capacity);
/* 1, 0, or -1 for text that is no usual word for true or false. */
int et_parse_truth(const char *text);

bool et_spells_missing(et_span span);
/* Text such as "-" or "None", which stands for a missing number but is a fine name for a category. */
bool et_spells_no_number(et_span span);

#endif
