/* Gathers of the features whose rows differ in length. Like the source's own, they allocate nothing, cannot
 * fail and may run on any number of threads. */
#ifndef ET_DATA_SEQUENCE_H
#define ET_DATA_SEQUENCE_H

#include "data/source.h"

/* The first ids of a vocabulary that was fitted, as in Ludwig. A pretrained one has its own. */
enum {
    ET_END_TOKEN,
    ET_START_TOKEN,
    ET_PADDING_TOKEN,
    ET_UNKNOWN_TOKEN,
    ET_FIRST_TOKEN
};

#define ET_OWN_SPECIAL_IDS                                                                                   \
    ((et_special_ids){ET_START_TOKEN, ET_END_TOKEN, ET_PADDING_TOKEN, ET_UNKNOWN_TOKEN})

static inline bool et_has_tokens(const et_feature *feature) {
    return feature->type == ET_SEQUENCE || feature->type == ET_TEXT;
}

/* From the feature's `shortest` to its `longest`, also where the cell is missing. A row of tokens counts its
 * start and its end. */
uint32_t et_sequence_length(const et_source *source, const et_feature *feature, uint32_t row);
/* Tokens `first` to `first + count` of the row, with padding tokens past its end. */
void et_sequence_tokens(const et_source *source, const et_feature *feature, uint32_t row, uint32_t first,
                        uint32_t count, int32_t *out);
/* A series' normalised steps: [length, channels]. */
void et_sequence_steps(const et_source *source, const et_feature *feature, uint32_t row, float *out);
/* Replaces `out` with a target's right answers as they were written, each ended by a NUL, and counts them.
 * There is at least one. Unlike the gathers this allocates: check `out->failed`. */
size_t et_sequence_references(const et_source *source, const et_feature *feature, uint32_t row, et_text *out);

/* Refuses a row that has not one of the `tags` for each token or step of the `input`, unless it lacks the
 * tags or the side with fewer was cut short. */
et_status et_check_row_tags(const et_source *source, const et_feature *input, const et_feature *tags,
                            uint32_t row, et_error *err);

#endif
