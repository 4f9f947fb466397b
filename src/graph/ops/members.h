/* Into an ensemble of M members and out of it: each one's scaling of the input, and the mean of their
 * predictions. */
#ifndef ET_GRAPH_OPS_MEMBERS_H
#define ET_GRAPH_OPS_MEMBERS_H

#include "graph/op.h"

/* (x [B, N], scale [M, N]) -> [B, M, N] */
extern const et_op et_op_member_scale;
/* (dy, x, scale) -> dx, dscale */
extern const et_op et_op_member_scale_grad;

typedef enum {
    ET_LINK_IDENTITY,
    ET_LINK_SIGMOID,
    ET_LINK_SOFTMAX
} et_link;

/* (scores [B, N] or [B, M, N]) -> [B, N], the members' mean of link(scores). The sigmoid takes N = 1 and
 * gives [B, 2], the probabilities of false and true. The attrs are an et_link. */
extern const et_op et_op_predict;

#endif
