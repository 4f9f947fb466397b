/* Values that scale other values, and the sparse masks that choose among them. */
#ifndef ET_GRAPH_OPS_GATES_H
#define ET_GRAPH_OPS_GATES_H

#include "graph/op.h"

/* ---- gates.c ---- */

typedef struct {
    float slope, shift;
} et_modulate_attrs;
/* (x, factor?) -> (slope * x + shift) * factor */
extern const et_op et_op_modulate;

/* (x [..., 2 * N], residual? [..., N]) -> scale * (a * sigmoid(b) + residual), where a and b are the halves
 * of x. The attrs are the scale, a float. */
extern const et_op et_op_glu;
/* (dy, x) -> dx */
extern const et_op et_op_glu_grad;

/* ---- sparsemax.c ---- */

typedef enum {
    ET_SPARSEMAX, /* y = max(x - t, 0) */
    ET_ENTMAX15   /* y = max(x / 2 - t, 0)^2 */
} et_sparsemax_kind;

/* (x [..., N]) -> y, with the threshold t that makes each row add up to 1. The attrs are the kind. */
extern const et_op et_op_sparsemax;
/* (dy, y) -> dx */
extern const et_op et_op_sparsemax_grad;

#define ET_ENTROPY_FLOOR 1e-5
/* (mask [B, N], share [1]) -> losses [B, 1], dmask. A row's loss is the sum of -mask * log(mask + floor),
 * times the attrs' float, over the rows of the whole batch. */
extern const et_op et_op_entropy;

#endif
