/* Lists of words separated by spaces, as schemas hold them. NULL is an empty list. */
#ifndef ET_CONFIG_WORDS_H
#define ET_CONFIG_WORDS_H

#include "base/text.h"

/* A word of the form "name=value" is split; in any other, `value` is empty. */
typedef struct {
    char name[96], value[96];
} et_word;

/* Takes the next word and advances `*words`; false at the end. */
bool et_words_next(const char **words, et_word *out);
/* The position of `wanted` among the words, or -1. */
int et_words_index(const char *words, const char *wanted);
static inline bool et_words_have(const char *words, const char *wanted) {
    return et_words_index(words, wanted) >= 0;
}
/* Finds the word whose name is `wanted`, in any letter case. */
bool et_words_find(const char *words, const char *wanted, et_word *out);
void et_words_offer(const char *words, et_nearest *nearest);
/* Appends "a, b, c", each name between two `quote`s. */
void et_words_list(et_text *out, const char *words, const char *quote);

/* Whether two names differ at most in the case of ASCII letters. */
bool et_same_word(const char *a, const char *b);

#endif
