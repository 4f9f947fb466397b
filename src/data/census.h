/* Counts tokens, and makes a vocabulary of the commonest. */
#ifndef ET_DATA_CENSUS_H
#define ET_DATA_CENSUS_H

#include "data/dictionary.h"
#include "data/feature.h"
#include "data/spacing.h"

typedef struct {
    const char *text; /* once ranked */
    uint64_t count;
    uint32_t cell, repeats; /* the last cell that held it, and how often it came there before */
    et_spacing_votes spacing;
} et_counted_word;

/* A zeroed census is empty. */
typedef struct {
    et_dictionary texts;
    et_counted_word *words;
    uint32_t cell; /* raise it before each cell */
    et_pool pool;
} et_census;

/* The word's entry, valid until the next call; the caller adds to its count. NULL when memory runs out. */
et_counted_word *et_census_meet(et_census *census, et_span text);

/* Sorts the words by falling count. The feature's labels become `reserved` empty places and then at most
 * `most` words, each counted `fewest` times or more. */
et_status et_census_rank(et_census *census, int reserved, int64_t most, int64_t fewest, et_feature *feature,
                         const char ***labels, et_pool *pool, et_error *err);
void et_census_free(et_census *census);

#endif
