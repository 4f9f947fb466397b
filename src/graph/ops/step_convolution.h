/* Convolution along packed sequences (graph/packed.h). `from` is the offsets of an op's first input, and `to`
 * those of its result. A window never leaves its row: it reads zeros beyond either end. */
#ifndef ET_GRAPH_OPS_STEP_CONVOLUTION_H
#define ET_GRAPH_OPS_STEP_CONVOLUTION_H

#include "graph/ops.h"
#include "graph/packed.h"

/* Tap k of a row's window t is its step t * stride + k * dilation - before. */
typedef struct {
    int64_t size, stride, dilation, before;
} et_step_window;

typedef struct {
    et_step_window window;
    int64_t capacity;        /* of the result */
    et_activate_attrs after; /* set by fusion alone, and only to identity or ReLU */
} et_step_convolution_attrs;

/* (x [T, C], from, to, w [size, C, N], bias? [N], draw?) -> [capacity, N]: a dense layer over each window.
 */
extern const et_op et_op_convolve_steps;
/* (dy [T, N], from, to, w, gate?) -> dx [capacity, C], for a stride of 1. The window slides over dy and meets
 * w's taps backwards. With a gate, dx is that of `after`'s input. */
extern const et_op et_op_convolve_steps_input_grad;
/* (x, from, to, dy) -> dw, dbias */
extern const et_op et_op_convolve_steps_weight_grad;

/* (x [T, C], from, to) -> [capacity, size * C], the windows themselves. */
extern const et_op et_op_unfold_steps;
/* (windows [T, size * C], from, to) -> [capacity, C], each step's sum over the windows that hold it. */
extern const et_op et_op_fold_steps;

#endif
