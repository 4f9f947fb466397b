/* Ops for decoding one step of N hypotheses. A cache [S, C] has a slot for each step taken so far. Hypotheses
 * name the slots of their past, so those with a common past share it and nothing is ever moved. */
#ifndef ET_GRAPH_OPS_CACHE_H
#define ET_GRAPH_OPS_CACHE_H

#include "graph/op.h"

/* (x [N, at least C], slots [N], cache): stores the last C columns of each row of x. The slots differ. */
extern const et_op et_op_keep;

/* (first [B, C], cache, slots [N]) -> [N, C]. The slot -1 - b stands for row b of `first`. */
extern const et_op et_op_recall;

/* (x [N, at least W], cache [S, 2 * W], lists [N, L]) -> [N, W]: scaled dot-product attention. The first W
 * columns of x are queries, and a slot holds a key and then a value. A list has at least one slot, and ends
 * at L or before a negative entry. The attrs are the count of heads, an int64_t. */
extern const et_op et_op_attend_cached;

static inline int64_t et_list_length(const int32_t *list, int64_t longest) {
    int64_t length = 0;
    while (length < longest && list[length] >= 0) length++;
    return length;
}

#endif
