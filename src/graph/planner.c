#include "graph/planner.h"

#include <stdint.h>
#include <stdlib.h>

static int larger_first(const void *left, const void *right) {
    const et_block *a = *(et_block *const *)left, *b = *(et_block *const *)right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

/* The start of the tightest gap between the blocks that live alongside `block`, or else their end.
 * `placed` is sorted by offset. */
static size_t best_offset(const et_block *block, et_block *const *placed, size_t count) {
    size_t end = 0, best = 0, best_gap = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const et_block *other = placed[i];
        if (other->last < block->first || block->last < other->first) continue;
        size_t gap = other->offset > end ? other->offset - end : 0;
        if (gap >= block->bytes && gap < best_gap) {
            best = end;
            best_gap = gap;
        }
        end = ET_MAX(end, other->offset + et_align(other->bytes));
    }
    return best_gap == SIZE_MAX ? end : best;
}

et_status et_pack_blocks(et_block *blocks, size_t count, size_t *arena_bytes, et_error *err) {
    et_block **order = calloc(count + 1, sizeof(et_block *));
    if (!order) return et_fail_memory(err);
    for (size_t i = 0; i < count; i++) order[i] = &blocks[i];
    qsort(order, count, sizeof(et_block *), larger_first);
    *arena_bytes = 0;
    /* The front of `order` holds the placed blocks, kept sorted by offset. */
    for (size_t i = 0; i < count && order[i]->bytes; i++) {
        et_block *block = order[i];
        block->offset = best_offset(block, order, i);
        *arena_bytes = ET_MAX(*arena_bytes, block->offset + et_align(block->bytes));
        size_t at = i;
        for (; at > 0 && order[at - 1]->offset > block->offset; at--) order[at] = order[at - 1];
        order[at] = block;
    }
    free(order);
    return ET_OK;
}
