/* Another shape for the same values. */
#ifndef ET_GRAPH_OPS_RESHAPE_H
#define ET_GRAPH_OPS_RESHAPE_H

#include "graph/op.h"

/* (x) -> x in the et_shape of the attrs. Nothing is copied if both lie in the arena. */
extern const et_op et_op_reshape;

static inline et_value et_reshape(et_graph *graph, et_value x, et_shape shape) {
    return ET_APPLY(graph, &et_op_reshape, &shape, x);
}

#endif
