/* Two-dimensional convolution. One list of layers serves all four ops. */
#include "cases.h"
#include "graph/ops/convolution.h"

typedef struct {
    int64_t batch, height, width, channels, filters;
    int64_t taps_down, taps_across;
    et_sliding down, across;
} layer;

#define SQUARE(taps, stride, dilation, padding)                                                              \
    taps, taps, {stride, dilation, padding, padding}, {                                                      \
        stride, dilation, padding, padding                                                                   \
    }

static const layer layers[] = {
    /* By patches: */
    {1, 1, 1, 1, 1, SQUARE(1, 1, 1, 0)},
    {2, 5, 6, 1, 5, SQUARE(3, 1, 1, 1)},
    {2, 5, 4, 3, 2, SQUARE(3, 2, 1, 1)},
    {1, 13, 12, 3, 17, SQUARE(7, 2, 1, 3)},
    {3, 4, 5, 19, 35, SQUARE(1, 1, 1, 0)},
    {2, 5, 6, 9, 3, SQUARE(1, 2, 1, 0)}, /* most inputs meet no tap */
    {2, 6, 4, 5, 7, SQUARE(2, 2, 1, 0)},
    {1, 7, 8, 2, 3, SQUARE(3, 1, 2, 2)},
    {1, 9, 9, 2, 3, SQUARE(3, 2, 2, 1)},
    {1, 11, 9, 3, 2, SQUARE(4, 3, 2, 4)},
    {1, 2, 1, 2, 2, SQUARE(2, 4, 1, 3)},  /* the stride and the padding exceed the image */
    {2, 1, 1, 70, 9, SQUARE(3, 1, 1, 1)}, /* blocks of terms that are all padding */
    {2, 4, 3, 3, 16, SQUARE(3, 1, 1, 1)}, /* summed in place */
    {1, 6, 7, 4, 6, 2, 5, {1, 2, 0, 1}, {2, 1, 3, 0}},
    {1, 3, 3, 70, 66, SQUARE(3, 2, 1, 1)}, /* blocks of terms that cut a tap */
    {1, 2, 2, 3, 261, SQUARE(2, 1, 1, 0)}, /* two cells across */
    {3, 23, 25, 1, 2, SQUARE(2, 1, 1, 0)}, /* blocks of pixels, and partial sums */

    /* By Winograd's method: */
    {1, 2, 2, 8, 8, SQUARE(3, 1, 1, 1)},
    {2, 5, 6, 9, 11, SQUARE(3, 1, 1, 1)}, /* tiles of 2 by 2 */
    {1, 4, 4, 16, 8, SQUARE(3, 1, 1, 1)},
    {2, 7, 7, 17, 9, SQUARE(3, 1, 1, 1)},
    {1, 9, 13, 8, 1, SQUARE(3, 1, 1, 0)},
    {1, 5, 8, 8, 10, 3, 3, {1, 1, 0, 4}, {1, 1, 3, 1}},
    {1, 3, 4, 35, 67, SQUARE(3, 1, 1, 1)},
    {1, 2, 2, 131, 133, SQUARE(3, 1, 1, 1)}, /* four cells */
    {515, 2, 1, 8, 2, SQUARE(3, 1, 1, 1)},   /* blocks of tiles, and partial sums */
    {1, 1, 2, 4100, 33, SQUARE(3, 1, 1, 1)}, /* slices of filters */
};

/* `fused` has bits for a bias or a gate, and for ReLU. */
static void visit_layer(case_visitor *visitor, const layer *l, unsigned fused, et_dtype dtype) {
    et_convolve_attrs attrs = {l->down, l->across, l->height, l->width, .gate_scale = 1.25F};
    et_shape x = ET_SHAPE(dtype, l->batch, l->height, l->width, l->channels);
    et_shape w = ET_SHAPE(dtype, l->taps_down, l->taps_across, l->channels, l->filters);
    et_shape y = ET_SHAPE(dtype, l->batch, et_convolved_size(l->height, l->taps_down, l->down),
                          et_convolved_size(l->width, l->taps_across, l->across), l->filters);
    if (visitor->op == &et_op_convolve_weight_grad) {
        attrs.height = l->taps_down;
        attrs.width = l->taps_across;
        CASE(visitor, &attrs, .in = {LIKE(NORMAL, x), LIKE(NORMAL, y)});
    } else if (visitor->op == &et_op_convolve_input_grad) {
        operand gate = only_if(fused & 1, LIKE(EXTREME, et_with_width(&x, l->channels)));
        CASE(visitor, &attrs, .in = {LIKE(NORMAL, y), LIKE(NORMAL, w), [3] = gate});
    } else {
        bool forward = visitor->op == &et_op_convolve;
        operand bias = only_if(fused & 1, IN(NORMAL, forward ? l->filters : l->channels));
        attrs.relu = fused & 2;
        CASE(visitor, &attrs, {LIKE(NORMAL, forward ? x : y), LIKE(NORMAL, w), bias},
             attrs.relu || dtype != ET_F32 || et_elements(&w) > 2000);
    }
}

static void convolutions(case_visitor *visitor) {
    const layer in_place = {1, 2, 3, 16, 16, SQUARE(1, 1, 1, 0)};
    for (unsigned i = 0; i < ET_COUNT(layers); i++) visit_layer(visitor, &layers[i], i % 4, ET_F32);
    for (unsigned fused = 0; fused < 4; fused++) {
        visit_layer(visitor, &in_place, fused, ET_F32);
        visit_layer(visitor, &layers[1 + fused], fused, ET_BF16);
    }
}

/* Winograd's transforms cost about two bits. */
const op_cases convolution_cases[] = {
    {&et_op_convolve, convolutions, 4 * LONG_SUM},
    {&et_op_convolve_transposed, convolutions, 4 * LONG_SUM},
    {&et_op_convolve_input_grad, convolutions, 4 * LONG_SUM},
    {&et_op_convolve_weight_grad, convolutions, 4 * LONG_SUM},
    {0},
};
