/* What happens to a batch's results besides the optimizer: adding shards, penalties, clipping, statistics.
 * The marks are those of a row-sparse gradient (sparse.h). */
#ifndef ET_GRAPH_OPS_ADJUST_H
#define ET_GRAPH_OPS_ADJUST_H

#include "graph/op.h"

typedef struct {
    float l1, l2;
} et_penalty_attrs;
/* (weights, gradient, marks?): adds the gradient of l1 * |w| + l2 * w^2. That reaches every row, and so marks
 * them all. */
extern const et_op et_op_penalise;

enum {
    ET_NORM_PARTS = 64
};
/* (x, marks?) -> [ET_NORM_PARTS], the sums of squares of that many runs of x. */
extern const et_op et_op_sum_squares;

typedef struct {
    float norm, value; /* the limits; `value` may be infinite */
} et_clip_attrs;
/* (gradient, squares?, marks?): scales it down to the norm, then clamps it. What is not finite stays so. */
extern const et_op et_op_clip;

typedef struct {
    float keep, take;
} et_blend_attrs;
/* (x, into, take? [1]): into = keep * into + take * x. A `take` that is an input replaces both attrs, and
 * keeps the rest of 1. Adds shards' gradients, and moves running statistics and averaged weights. */
extern const et_op et_op_blend;

static inline et_blend_attrs et_blend_of(const et_call *call) {
    const float *take = call->in[2].data;
    return take ? (et_blend_attrs){1 - *take, *take} : *(const et_blend_attrs *)call->attrs;
}

#endif
