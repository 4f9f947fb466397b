/* The dense layer and its two gradients. M counts the members of an ensemble. */
#ifndef ET_GRAPH_OPS_DENSE_H
#define ET_GRAPH_OPS_DENSE_H

#include "graph/ops/activate.h"

/* (x [..., K], w [K, N], bias? [N], draw?) -> [..., N], or with a matrix per member,
 * (x [B, M, K], w [M, K, N], bias? [M, N], draw?) -> [B, M, N].
 * The attrs are et_activate_attrs, set by fusion alone and only to identity or ReLU. */
extern const et_op et_op_dense;

typedef struct {
    float gate_scale;
} et_input_grad_attrs;
/* (dy, w, gate?) -> dx. With a gate, which fusion sets, dx is scaled where gate > 0 and zero elsewhere. */
extern const et_op et_op_dense_input_grad;
/* (x, dy) -> dw. The attrs are w's et_shape. */
extern const et_op et_op_dense_weight_grad;

#endif
