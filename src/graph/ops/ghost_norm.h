/* Ghost batch norm (Hoffer, Hubara and Soudry, 2017): groups of rows are each normalised by their own
 * statistics. */
#ifndef ET_GRAPH_OPS_GHOST_NORM_H
#define ET_GRAPH_OPS_GHOST_NORM_H

#include "base/pool.h"
#include "graph/op.h"

typedef struct {
    int64_t groups; /* G, of at least two rows each */
    float epsilon;
} et_ghost_attrs;

/* (x [B, N], scale [N], shift [N], share [1]) -> y, saved [G, 2, N], mean [N], variance [N].
 * As a batch norm's, with each group counted as a shard is: by its share of the rows. */
extern const et_op et_op_ghost_norm;
/* (dy, x, scale, saved) -> dx, dscale, dshift */
extern const et_op et_op_ghost_norm_grad;

/* The first groups take the rows that are left over. */
static inline int64_t et_ghost_start(const et_call *call, int64_t group) {
    int64_t rows = et_height(&call->in[0].shape), groups = ((const et_ghost_attrs *)call->attrs)->groups;
    return group * (rows / groups) + ET_MIN(group, rows % groups);
}

#endif
