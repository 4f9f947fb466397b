/* Turns tokens back into text. `space_punct` loses the spaces, so each symbol learns from the training texts
 * whether it touches the word before it and the word after it. Its odd and even occurrences in a text learn
 * apart, as a quotation mark opens and closes. */
#ifndef ET_DATA_SPACING_H
#define ET_DATA_SPACING_H

#include "data/feature.h"

typedef enum {
    ET_BEFORE,
    ET_AFTER
} et_side;

/* Of two symbols that touch, either could be the cause, so a symbol before another counts for little. */
enum {
    ET_VOTES_OF_A_WORD = 1024
};

/* [earlier occurrences in the text, modulo 2][side]: the votes for touching, less those against.
 */
typedef struct {
    int64_t lead[2][2];
} et_spacing_votes;

/* A token's character in a feature's `spacing`. */
#define ET_SPACING_MARKS "0123456789abcdef"
char et_spacing_mark(const et_spacing_votes *votes);

/* Replaces `out` with the text of the ids, up to the first end token. Check `out->failed`. */
void et_detokenize(const et_feature *feature, const int32_t *ids, size_t count, et_text *out);

#endif
