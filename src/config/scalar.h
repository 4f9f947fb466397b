/* YAML's plain scalars, read and written whatever the locale. */
#ifndef ET_CONFIG_SCALAR_H
#define ET_CONFIG_SCALAR_H

#include <jansson.h>
#include <stdbool.h>

/* Null, a boolean, an integer, a real or else a string. NULL when memory runs out. */
json_t *et_scalar_read(const char *text);
/* Whether the text is one of the words for null, true and false. */
bool et_scalar_is_keyword(const char *text);

typedef struct et_numeral {
    char text[40];
} et_numeral;

/* The fewest digits that read back as the finite `value`. A whole number has no fraction: for messages. */
et_numeral et_numeral_of_number(double value);
/* Of null, a boolean or a number, as YAML 1.1 reads it back. */
et_numeral et_numeral_of(const json_t *scalar);

#endif
