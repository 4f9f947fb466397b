/* Lists of words, separated by spaces. */
#ifndef ET_CLI_WORDS_H
#define ET_CLI_WORDS_H

#include <stdbool.h>

/* A stretch of a longer string. */
typedef struct {
    const char *start;
    int length;
} cli_word;

/* Takes the first word off `*list`. False when there is none. */
bool cli_next_word(const char **list, cli_word *word);
bool cli_list_has(const char *list, cli_word wanted);

/* Finds the word most like a misspelt one: set `wanted`, offer each list, then read `best`. */
typedef struct {
    cli_word wanted;
    cli_word best; /* empty while nothing is close */
    int distance;
} cli_nearest;

void cli_nearest_offer(cli_nearest *nearest, const char *list);

#endif
