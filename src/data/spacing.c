#include "data/spacing.h"

#include <string.h>

char et_spacing_mark(const et_spacing_votes *votes) {
    const int64_t *odd = votes->lead[0], *even = votes->lead[1];
    bool alike = true; /* then the odd occurrences speak for the even ones where those are silent */
    for (int side = 0; side < 2; side++) alike &= !even[side] || (even[side] > 0) == (odd[side] > 0);
    int bits = 0;
    for (int side = 0; side < 2; side++)
        bits |= (odd[side] > 0) << side | (even[side] ? even[side] > 0 : alike && odd[side] > 0)
                                              << (2 + side);
    return ET_SPACING_MARKS[bits];
}

static bool touches(const et_feature *feature, const int32_t *ids, size_t place, et_side side) {
    if (!feature->spacing || feature->spacing[ids[place]] == '0') return false;
    int bits = (int)(strchr(ET_SPACING_MARKS, feature->spacing[ids[place]]) - ET_SPACING_MARKS), turn = 0;
    for (size_t i = 0; i < place; i++) turn ^= ids[i] == ids[place];
    return bits >> (2 * turn + (int)side) & 1;
}

/* transformers' rules, in its order. Each takes the spaces out of one pattern. */
static void clean_up(et_text *text) {
    static const char *const patterns[] = {" .",   " ?",  " !",  " ,",   " ' ",
                                           " n't", " 'm", " 's", " 've", " 're"};
    for (size_t p = 0; p < ET_COUNT(patterns) && !text->failed; p++) {
        size_t kept = 0, length = strlen(patterns[p]);
        for (size_t at = 0, match_end = 0; at < text->length; at++) {
            if (at >= match_end && strncmp(text->data + at, patterns[p], length) == 0)
                match_end = at + length;
            if (at >= match_end || text->data[at] != ' ') text->data[kept++] = text->data[at];
        }
        text->data[text->length = kept] = '\0';
    }
}

void et_detokenize(const et_feature *feature, const int32_t *ids, size_t count, et_text *out) {
    out->length = 0;
    et_text_puts(out, "");
    size_t length = 0;
    while (length < count && ids[length] != feature->special.end) length++;
    if (feature->subwords) et_subwords_decode(feature->subwords, ids, length, out);
    if (feature->cleans_up) clean_up(out);
    for (size_t i = 0; !feature->subwords && i < length; i++) {
        if (i && !touches(feature, ids, i - 1, ET_AFTER) && !touches(feature, ids, i, ET_BEFORE))
            et_text_puts(out, et_token_separator(feature->tokenizer));
        et_text_puts(out, feature->labels[ids[i]]);
    }
}
