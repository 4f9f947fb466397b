/* Ops for decoding one step of N hypotheses. A cache [S, C] has a slot for each step taken so far. Hypotheses
 * name the slots of their past, so those with a common past share it and nothing is ever moved. */
#ifndef ET_GRAPH_OPS_CACHE_H
#define ET_GRAPH_OPS_CACHE_H

#include "graph/ops/distance.h"

#include <math.h>

/* (x [N, at least C], slots [N], cache): stores the last C columns of each row of x. The slots differ. */
extern const et_op et_op_keep;

/* (first [B, C], cache, slots [N]) -> [N, C]. The slot -1 - b stands for row b of `first`. */
extern const et_op et_op_recall;

typedef struct {
    int64_t heads;
    float scale; /* of the scores; 0 stands for 1 / sqrt(W / heads) */
} et_attend_cached_attrs;
/* (x [N, at least W], cache [S, 2 * W], lists [N, L], bias?) -> [N, W]: scaled dot-product attention. The
 * first W columns of x are queries, and a slot holds a key and then a value. A list has at least one slot,
 * and ends at L or before a negative entry. With a bias by distance, its last slot is the query's own step.
 */
extern const et_op et_op_attend_cached;

/* (x [N, W], states [S, D], lists [N, L], w [D, 2 * W]) -> [N, W]: the same, with the same attrs, for the
 * cache states * w, which is never made. */
extern const et_op et_op_attend_states;

static inline float et_cached_scale(const et_call *call) {
    const et_attend_cached_attrs *attrs = call->attrs;
    int64_t size = et_width(&call->out[0].shape) / attrs->heads;
    return attrs->scale != 0 ? attrs->scale : 1 / sqrtf((float)size);
}

/* What a head adds to the dot product with the key that is `distance` steps back. */
static inline float et_cached_bias(const et_call *call, int64_t head, int64_t distance) {
    const float *bias = call->in[3].data;
    int64_t distances = et_width(&call->in[3].shape);
    return bias ? bias[head * distances + et_distance_index(distance, distances)] : 0;
}

static inline int64_t et_list_length(const int32_t *list, int64_t longest) {
    int64_t length = 0;
    while (length < longest && list[length] >= 0) length++;
    return length;
}

#endif
