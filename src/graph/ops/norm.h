/* Batch and layer normalisation. */
#ifndef ET_GRAPH_OPS_NORM_H
#define ET_GRAPH_OPS_NORM_H

#include "graph/op.h"

typedef struct {
    float epsilon;
    bool relu; /* ends a batch norm, after any residual has been added */
} et_norm_attrs;

/* (x [..., N], scale [N], shift [N], share [1], offsets?, residual?) -> y, saved [2, N], mean [N],
 * variance [N]. `saved` holds the mean and the inverse deviation. The last two are this shard's part of the
 * batch's statistics: its mean and unbiased variance, times its share of the rows. */
extern const et_op et_op_batch_norm;
/* (x, scale, shift, saved, offsets?) -> y once more */
extern const et_op et_op_batch_norm_replay;
/* (x, scale, shift, mean [N], variance [N], residual?) -> y */
extern const et_op et_op_batch_norm_frozen;
/* (dy, x, scale, saved, offsets?, shift?) -> dx, dscale, dshift. With the shift, dy is from after a ReLU. */
extern const et_op et_op_batch_norm_grad;

/* (x [..., N], scale [N], shift [N]) -> y, saved [2, rows] */
extern const et_op et_op_layer_norm;
/* (dy, x, scale, saved) -> dx, dscale, dshift */
extern const et_op et_op_layer_norm_grad;

#endif
