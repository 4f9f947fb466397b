/* Ops that change the height and width of images [B, H, W, C], each channel alone, as PyTorch's do. */
#ifndef ET_GRAPH_OPS_RESAMPLE_H
#define ET_GRAPH_OPS_RESAMPLE_H

#include "graph/op.h"

/* ---- pool.c ---- */

/* Along one axis, window i starts at i * stride - padding. The padding is at most half the size. */
typedef struct {
    int64_t size, stride, padding;
} et_pool_axis;

typedef struct {
    et_pool_axis down, across;
    int64_t height, width; /* of the larger image, for the ops that give it */
} et_pool_attrs;

enum {
    ET_MOST_PLACES = 256 /* in the window of a max pool */
};

/* Zero if no window fits. */
static inline int64_t et_pooled_size(int64_t inputs, et_pool_axis axis) {
    int64_t room = inputs + 2 * axis.padding - axis.size;
    return room < 0 ? 0 : room / axis.stride + 1;
}

/* (x) -> y, places. A place is a byte that tells where in its window, row by row, the first maximum is. Each
 * pixel has C of them, and zeros up to a whole int32. */
extern const et_op et_op_max_pool;
/* (y, places) -> [B, height, width, C], with each value added at its place. Also the max pool's gradient. */
extern const et_op et_op_unpool;
/* (x, places) -> the values at the places */
extern const et_op et_op_unpool_grad;
/* (x) -> y. The padding counts as zeros. */
extern const et_op et_op_average_pool;
/* (dy) -> dx [B, height, width, C] */
extern const et_op et_op_average_pool_grad;

/* ---- norm.c ---- */

/* (x [B, H, W, N], scale, shift, share) -> y [B, H / 2, W / 2, N], saved, mean, variance: a batch norm, a
 * ReLU and a 2 x 2 max pool. The norm keeps or reverses the order of a channel's values, so the pool can come
 * first, and nothing as large as x is written. The attrs are et_norm_attrs. */
extern const et_op et_op_pooled_norm;
/* (dy, x, scale, saved, shift) -> dx, dscale, dshift */
extern const et_op et_op_pooled_norm_grad;

/* ---- resize.c ---- */

typedef struct {
    int64_t height, width; /* of the result */
    bool bilinear;         /* between the pixels' centres; otherwise each repeats one pixel */
} et_resize_attrs;

/* (x) -> y, and (dy) -> dx */
extern const et_op et_op_resize, et_op_resize_grad;

/* Along one axis, an output takes `weight` of input `second`, and the rest of 1 of input `first`. */
typedef struct {
    int64_t first, second;
    float weight;
} et_taps;

static inline et_taps et_taps_of(int64_t output, int64_t outputs, int64_t inputs, bool bilinear) {
    if (!bilinear) return (et_taps){output * inputs / outputs, output * inputs / outputs, 0};
    int64_t place = ET_MAX((2 * output + 1) * inputs - outputs, 0), unit = 2 * outputs;
    return (et_taps){place / unit, ET_MIN(place / unit + 1, inputs - 1), (float)(place % unit) / (float)unit};
}

#endif
