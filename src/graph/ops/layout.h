/* The gradient of et_op_slice. */
#ifndef ET_GRAPH_OPS_LAYOUT_H
#define ET_GRAPH_OPS_LAYOUT_H

#include "graph/ops.h"

/* (dy) -> [..., width], with dy in the columns from `first` on and zeros around it. The attrs are
 * et_slice_attrs. */
extern const et_op et_op_slice_grad;

#endif
