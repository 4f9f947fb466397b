#include "cli/words.h"

#include <string.h>

enum {
    LONGEST_WORD = 64
};

bool cli_next_word(const char **list, cli_word *word) {
    word->start = *list + strspn(*list, " ");
    word->length = (int)strcspn(word->start, " ");
    *list = word->start + word->length;
    return word->length > 0;
}

bool cli_list_has(const char *list, cli_word wanted) {
    for (cli_word word; cli_next_word(&list, &word);)
        if (word.length == wanted.length && memcmp(word.start, wanted.start, (size_t)word.length) == 0)
            return true;
    return false;
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

/* Levenshtein distance. `b` is at most LONGEST_WORD long. */
static int edit_distance(cli_word a, cli_word b) {
    int row[LONGEST_WORD + 1] = {0};
    for (int j = 0; j <= b.length; j++) row[j] = j;
    for (int i = 0; i < a.length; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < b.length; j++) {
            int replaced = diagonal + (a.start[i] != b.start[j]);
            diagonal = row[j + 1];
            row[j + 1] = smaller(replaced, smaller(row[j], row[j + 1]) + 1);
        }
    }
    return row[b.length];
}

void cli_nearest_offer(cli_nearest *nearest, const char *list) {
    cli_word wanted = nearest->wanted;
    if (wanted.length > LONGEST_WORD) return;
    for (cli_word word; cli_next_word(&list, &word);) {
        bool abbreviates = wanted.length >= 4 && wanted.length < word.length &&
                           memcmp(word.start, wanted.start, (size_t)wanted.length) == 0;
        int distance = abbreviates ? 1 : edit_distance(word, wanted);
        bool close = word.length > 2 && distance <= (word.length + 1) / 3;
        if (close && (!nearest->best.length || distance < nearest->distance))
            *nearest = (cli_nearest){wanted, word, distance};
    }
}
