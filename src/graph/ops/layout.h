/* Ops that add, join, cut or convert tensors. */
#ifndef ET_GRAPH_OPS_LAYOUT_H
#define ET_GRAPH_OPS_LAYOUT_H

#include "graph/op.h"

/* (a, b) -> a + b */
extern const et_op et_op_add;
/* (x) -> the sum over its leading dims. The attrs are the result's et_shape. */
extern const et_op et_op_sum_rows;
/* (x [..., N], ...) -> [..., sum of N] */
extern const et_op et_op_concat;

typedef struct {
    int64_t first, width;
} et_slice_attrs;
/* (x [..., N]) -> [..., width] */
extern const et_op et_op_slice;
/* (dy) -> [..., width], with dy in the columns from `first` on and zeros around it */
extern const et_op et_op_slice_grad;
/* (x) -> x rounded to bfloat16. The attrs are the et_dtype in which it is stored. */
extern const et_op et_op_narrow;

/* Either may be none. */
et_value et_add(et_graph *graph, et_value a, et_value b);
/* A single part is given as it is, and no parts give none. */
et_value et_concat(et_graph *graph, const et_value *parts, int count);

static inline et_value et_slice(et_graph *graph, et_value x, int64_t first, int64_t width) {
    return ET_APPLY(graph, &et_op_slice, (&(et_slice_attrs){first, width}), x);
}

#endif
