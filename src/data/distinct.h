/* Numbers the distinct texts among more than memory holds. */
#ifndef ET_DATA_DISTINCT_H
#define ET_DATA_DISTINCT_H

#include "data/piece.h"

/* The pieces of one column, in order. */
typedef struct {
    size_t count;
    et_packed (*get)(const void *user, size_t index);
    const void *user;
    uint32_t level_count; /* of all pieces together */
} et_pieces;

typedef struct {
    uint32_t count;
    uint64_t bytes; /* with a NUL after each */
} et_distinct;

/* Gives each level of each piece its id in the whole column, counting in order of first appearance.
 * `ids`: [level_count], zeroed. `folder` is for working files. */
et_status et_number_levels(const et_pieces *pieces, uint32_t *ids, et_distinct *out, const char *folder,
                           et_error *err);

#endif
