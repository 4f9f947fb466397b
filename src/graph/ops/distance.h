/* A bias of attention by distance: [heads, 2 R + 1], for a query from R steps before its key to R steps after
 * it. Further distances share the ends. */
#ifndef ET_GRAPH_OPS_DISTANCE_H
#define ET_GRAPH_OPS_DISTANCE_H

#include "graph/op.h"

/* T5's buckets: half are for a distance each, and the others widen geometrically up to R. */
typedef struct {
    int64_t buckets, reach; /* `reach` is R */
    bool causal;            /* otherwise each direction has half of the buckets */
} et_bucket_attrs;

/* (table [buckets, heads]) -> bias */
extern const et_op et_op_distance_bias;
/* (dbias) -> dtable */
extern const et_op et_op_distance_bias_grad;

/* Whether some buckets are exact, and R lies beyond those. */
static inline bool et_buckets_fit(const et_bucket_attrs *attrs) {
    int64_t exact = attrs->buckets / (attrs->causal ? 2 : 4);
    return exact > 0 && attrs->reach > exact;
}

static inline bool et_is_optional_bias(const et_shape *shape, int64_t heads) {
    return !shape->rank || (shape->rank == 2 && shape->dims[0] == heads && shape->dims[1] % 2);
}

static inline int64_t et_distance_index(int64_t distance, int64_t distances) {
    return ET_MAX(0, ET_MIN(distance + distances / 2, distances - 1));
}

#endif
