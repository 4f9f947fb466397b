/* The softmax cross-entropy of each pixel of a mask. */
#ifndef ET_GRAPH_OPS_PIXEL_LOSS_H
#define ET_GRAPH_OPS_PIXEL_LOSS_H

#include "graph/op.h"

typedef struct {
    const float *class_weights; /* [K], or NULL; must outlive the graph */
} et_pixel_loss_attrs;

/* (scores [B, H, W, K], classes [B, H, W], weights [B]) -> losses [B * H, 1], dscores. A line's loss is the
 * sum over its pixels, times its image's weight. A pixel whose class is negative has no loss. */
extern const et_op et_op_pixel_loss;

#endif
