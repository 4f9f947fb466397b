/* What a column appears to hold, judged from all of its numbers, and from its texts or, if very many are
 * distinct, a fixed sample of them. */
#ifndef ET_DATA_PROFILE_H
#define ET_DATA_PROFILE_H

#include "data/feature.h"

typedef enum {
    ET_USEFUL,
    ET_ROW_NUMBER, /* counts up from 0 or 1, and is not named as an identifier */
    ET_IDENTIFIER,
    ET_CONSTANT,
    ET_FREE_TEXT,  /* a few words that seldom recur, as names have */
    ET_ANNOTATION, /* a number for each sentence of a text; only inference finds these */
    ET_MEASURE,    /* numbers with a unit in each cell */
    ET_CONTENT_COUNT
} et_content;

typedef struct {
    et_content content;
    et_feature_type type; /* the best fit, even if the column is not useful */
    uint32_t
        whole_values; /* of a target with few whole numbers, which could be classes or amounts; otherwise 0 */
} et_profile;

/* Each trial of a search infers its features again, from a table that stays open. */
typedef struct et_known_profile {
    bool known;
    et_profile profile;
} et_known_profile;

/* `places` are those of `count` columns in the table, and `out` is [count]. */
et_status et_profile_columns(const et_table *table, const uint32_t *places, size_t count, bool are_targets,
                             et_profile *out, et_error *err);

/* Whether a column of texts is mostly in a script that does not part its words, nor have they been parted. */
bool et_lacks_spaces(const et_column *column);

#endif
