#include "base/text.h"

#include "base/ascii.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(et_text *text, size_t extra) {
    if (text->failed) return false;
    if (extra < text->capacity - text->length) return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *larger = extra < SIZE_MAX / 4 ? realloc(text->data, capacity) : NULL;
    if (!larger) {
        text->failed = true;
        return false;
    }
    text->data = larger;
    text->capacity = capacity;
    return true;
}

void et_text_append(et_text *text, const char *bytes, size_t length) {
    if (!make_room(text, length)) return;
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void et_text_puts(et_text *text, const char *string) {
    et_text_append(text, string, strlen(string));
}

void et_text_printf(et_text *text, const char *format, ...) {
    size_t needed = 32;
    while (make_room(text, needed)) {
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        needed = (size_t)vsnprintf(text->data + text->length, room, format, arguments);
        va_end(arguments);
        if (needed < room) {
            text->length += needed;
            return;
        }
    }
}

void et_text_free(et_text *text) {
    free(text->data);
    *text = (et_text){0};
}

enum {
    LONGEST_NAME = 128
};

/* Levenshtein distance, ignoring letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (et_fold_case(a[i]) != et_fold_case(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = ET_MIN(replaced, ET_MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_length];
}

void et_nearest_offer(et_nearest *nearest, const char *candidate, size_t length) {
    size_t wanted_length = strlen(nearest->wanted);
    if (length > LONGEST_NAME || wanted_length > LONGEST_NAME) return;
    size_t distance = edit_distance(nearest->wanted, wanted_length, candidate, length);
    bool close = distance <= (ET_MAX(length, wanted_length) + 2) / 3;
    if (close && (!nearest->best || distance < nearest->distance))
        *nearest = (et_nearest){nearest->wanted, candidate, (int)length, distance};
}
