#include "config/words.h"

#include "base/ascii.h"

#include <stdio.h>
#include <string.h>

/* Moves `*words` to the start of the next word and returns its length, which is 0 at the end. */
static size_t next_span(const char **words) {
    if (!*words) return 0;
    *words += strspn(*words, " ");
    return strcspn(*words, " ");
}

bool et_words_next(const char **words, et_word *out) {
    int length = (int)next_span(words);
    if (!length) return false;
    int name = (int)strcspn(*words, "= "), value_at = ET_MIN(name + 1, length);
    snprintf(out->name, sizeof out->name, "%.*s", name, *words);
    snprintf(out->value, sizeof out->value, "%.*s", length - value_at, *words + value_at);
    *words += length;
    return true;
}

int et_words_index(const char *words, const char *wanted) {
    int index = 0;
    for (size_t length; (length = next_span(&words)) != 0; words += length, index++)
        if (strncmp(words, wanted, length) == 0 && !wanted[length]) return index;
    return -1;
}

bool et_words_find(const char *words, const char *wanted, et_word *out) {
    while (et_words_next(&words, out))
        if (et_same_word(out->name, wanted)) return true;
    return false;
}

void et_words_offer(const char *words, et_nearest *nearest) {
    for (size_t length; (length = next_span(&words)) != 0; words += length)
        et_nearest_offer(nearest, words, length);
}

void et_words_list(et_text *out, const char *words, const char *quote) {
    et_word word;
    for (const char *comma = ""; et_words_next(&words, &word); comma = ", ")
        et_text_printf(out, "%s%s%s%s", comma, quote, word.name, quote);
}

bool et_same_word(const char *a, const char *b) {
    while (*a && et_fold_case(*a) == et_fold_case(*b)) a++, b++;
    return *a == *b;
}
