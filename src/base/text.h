/* Growing text, and small helpers for messages. */
#ifndef ET_BASE_TEXT_H
#define ET_BASE_TEXT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* A zeroed et_text is empty. A failed append is remembered, so callers check `failed` once at the end. */
typedef struct {
    char *data; /* NUL-terminated once anything was appended */
    size_t length, capacity;
    bool failed;
} et_text;

void et_text_append(et_text *text, const char *bytes, size_t length);
void et_text_puts(et_text *text, const char *string);
void et_text_printf(et_text *text, const char *format, ...) ET_PRINTF(2, 3);
void et_text_free(et_text *text);

/* Finds the name most like a misspelt one: set `wanted`, offer each candidate, then read `best`. */
typedef struct {
    const char *wanted;
    const char *best; /* NULL while nothing is close; lent by the caller and not NUL-terminated */
    int best_length;
    size_t distance;
} et_nearest;

void et_nearest_offer(et_nearest *nearest, const char *candidate, size_t length);

#endif
