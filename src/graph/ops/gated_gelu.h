/* The gate of T5 1.1 and Flan-T5. Its GELU is the approximation by tanh, which is x * sigmoid(a cubic). */
#ifndef ET_GRAPH_OPS_GATED_GELU_H
#define ET_GRAPH_OPS_GATED_GELU_H

#include "graph/op.h"

#define ET_GELU_LINEAR 1.5957691216057308 /* 2 sqrt(2 / pi) */
#define ET_GELU_CUBIC (0.044715 * ET_GELU_LINEAR)

/* (x [..., 2 N]) -> [..., N]: GELU of a row's first half, times its second */
extern const et_op et_op_gated_gelu;
/* (x, dy) -> dx */
extern const et_op et_op_gated_gelu_grad;

#endif
