/* Packs blocks with known lifetimes into one arena. It knows nothing of ops or devices. */
#ifndef ET_GRAPH_PLANNER_H
#define ET_GRAPH_PLANNER_H

#include "base/error.h"

#include <stddef.h>

enum {
    ET_ALIGNMENT = 64
}; /* a cache line, and the widest vector */

static inline size_t et_align(size_t bytes) {
    return (bytes + ET_ALIGNMENT - 1) / ET_ALIGNMENT * ET_ALIGNMENT;
}

typedef struct {
    size_t bytes;    /* 0: takes no room */
    int first, last; /* the steps through which it is alive */
    size_t offset;   /* the result */
} et_block;

/* Gives aligned offsets such that blocks alive at the same step never overlap. */
et_status et_pack_blocks(et_block *blocks, size_t count, size_t *arena_bytes, et_error *err);

#endif
