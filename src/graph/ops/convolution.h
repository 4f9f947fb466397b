/* Two-dimensional convolution of images [B, H, W, C], as PyTorch's conv2d and conv_transpose2d define it. */
#ifndef ET_GRAPH_OPS_CONVOLUTION_H
#define ET_GRAPH_OPS_CONVOLUTION_H

#include "graph/ops.h"

/* How the kernel moves along one axis. Its tap t, for output i, reads input i * stride + t * dilation -
 * before. */
typedef struct {
    int64_t stride, dilation; /* from 1 */
    int64_t before, after;    /* zeros around the input */
} et_sliding;

typedef struct {
    et_sliding down, across;
    int64_t height, width; /* of the result, for the ops whose inputs leave it open: all but et_op_convolve */

    /* Set by fusion alone: */
    bool relu;
    float gate_scale;
} et_convolve_attrs;

/* The outputs along an axis. Zero if the kernel does not fit. */
static inline int64_t et_convolved_size(int64_t inputs, int64_t taps, et_sliding axis) {
    int64_t room = axis.before + inputs + axis.after - (taps - 1) * axis.dilation - 1;
    return room < 0 ? 0 : room / axis.stride + 1;
}

/* (x [B, H, W, C], w [KH, KW, C, N], bias? [N]) -> y [B, H', W', N] */
extern const et_op et_op_convolve;

/* (x [B, H', W', N], w [KH, KW, C, N], bias? [C]) -> y [B, height, width, C]: the adjoint of et_op_convolve,
 * for any height and width that convolve to H' and W'. */
extern const et_op et_op_convolve_transposed;

/* (dy, w, none, gate?) -> dx [B, height, width, C]. With a gate, which fusion sets, dx is scaled where
 * gate > 0 and zero elsewhere. */
extern const et_op et_op_convolve_input_grad;
/* (x, dy) -> dw [height, width, C, N] */
extern const et_op et_op_convolve_weight_grad;

/* The three tensors that any of these ops relates, named as in et_op_convolve, and the way the kernel moves.
 */
typedef struct {
    enum {
        ET_COMPUTES_Y,
        ET_COMPUTES_X,
        ET_COMPUTES_W
    } result;
    int64_t batch, channels, filters;
    int64_t x_height, x_width, y_height, y_width, w_height, w_width;
    et_sliding down, across;
} et_convolution;

et_convolution et_convolve_sizes(const et_call *call);
et_convolution et_convolve_transposed_sizes(const et_call *call); /* and of the input gradient */
et_convolution et_convolve_weight_grad_sizes(const et_call *call);

#endif
