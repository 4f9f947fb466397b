/* The fixed binary tree along which a step's shards are added, and which worker computes which of them. */
#ifndef ET_TRAIN_TREE_H
#define ET_TRAIN_TREE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Consecutive shards. Those of a subtree are a power of two, and start at a multiple of it. */
typedef struct {
    size_t first, count;
} et_shards;

/* The coordinator, which has other duties, is among those with the fewest. */
static inline et_shards et_shards_of(int rank, int workers, size_t total) {
    size_t first = total * (size_t)rank / (size_t)workers;
    return (et_shards){first, total * ((size_t)rank + 1) / (size_t)workers - first};
}

static inline bool et_are_siblings(et_shards left, et_shards right) {
    return left.count == right.count && left.first % (2 * left.count) == 0;
}

/* Takes the largest subtree off the front of `rest`, which is not empty. */
static inline et_shards et_take_subtree(et_shards *rest) {
    et_shards taken = {rest->first, 1};
    while (2 * taken.count <= rest->count && taken.first % (2 * taken.count) == 0) taken.count *= 2;
    *rest = (et_shards){rest->first + taken.count, rest->count - taken.count};
    return taken;
}

/* The most subtrees that `count` consecutive shards, or fewer, can make: sizes rise, and then fall. */
static inline size_t et_most_subtrees(size_t count) {
    return ET_MIN(count, 2 * (size_t)(63 - __builtin_clzll(count + 1)));
}

#endif
