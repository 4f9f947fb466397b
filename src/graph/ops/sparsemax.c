/* Sparsemax (Martins and Astudillo, 2016) and 1.5-entmax (Peters, Niculae and Martins, 2019). */
#include "graph/ops/gates.h"

#include <math.h>

static bool same_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return call->input_count == 1 || et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static double sparsemax_flops(const et_call *call) {
    return 20 * (double)et_elements(&call->in[0].shape);
}

static double mass_of(et_sparsemax_kind kind, double x, double threshold) {
    double above = fmax((kind == ET_ENTMAX15 ? x / 2 : x) - threshold, 0);
    return kind == ET_ENTMAX15 ? above * above : above;
}

static double bisect_threshold(et_sparsemax_kind kind, const float *x, int64_t width) {
    double high = -INFINITY;
    for (int64_t i = 0; i < width; i++) high = fmax(high, kind == ET_ENTMAX15 ? x[i] / 2 : x[i]);
    double low = high - 1;
    for (int round = 0; round < 50; round++) {
        double middle = (low + high) / 2, sum = 0;
        for (int64_t i = 0; i < width; i++) sum += mass_of(kind, x[i], middle);
        *(sum > 1 ? &low : &high) = middle;
    }
    return high;
}

static void sparsemax_reference(const et_call *call) {
    et_sparsemax_kind kind = *(const et_sparsemax_kind *)call->attrs;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++, x += width, y += width) {
        double threshold = bisect_threshold(kind, x, width);
        for (int64_t i = 0; i < width; i++) y[i] = (float)mass_of(kind, x[i], threshold);
    }
}

static void sparsemax_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_sparsemax_grad, node->attrs, dy, node->outputs[0]);
}

const et_op et_op_sparsemax = {
    .name = "sparsemax",
    .attrs_size = sizeof(et_sparsemax_kind),
    .input_count = 1,
    .shape = same_shape,
    .flops = sparsemax_flops,
    .reference = sparsemax_reference,
    .gradient = sparsemax_gradient,
};

/* Of y against x, at a fixed threshold. */
static double slope_of(et_sparsemax_kind kind, double y) {
    return kind == ET_ENTMAX15 ? sqrt(y) : y > 0;
}

static void sparsemax_grad_reference(const et_call *call) {
    et_sparsemax_kind kind = *(const et_sparsemax_kind *)call->attrs;
    const float *dy = call->in[0].data, *y = call->in[1].data;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t first = 0; first < et_elements(&call->in[0].shape); first += width) {
        double slopes = 0, pull = 0;
        for (int64_t i = first; i < first + width; i++) {
            slopes += slope_of(kind, y[i]);
            pull += slope_of(kind, y[i]) * dy[i];
        }
        for (int64_t i = first; i < first + width; i++)
            dx[i] = (float)(slope_of(kind, y[i]) * (dy[i] - pull / slopes));
    }
}

const et_op et_op_sparsemax_grad = {
    .name = "sparsemax_grad",
    .attrs_size = sizeof(et_sparsemax_kind),
    .input_count = 2,
    .shape = same_shape,
    .reference = sparsemax_grad_reference,
};

static bool entropy_shape(et_call *call) {
    call->out[0].shape = et_with_width(&call->in[0].shape, 1);
    call->out[1].shape = call->in[0].shape;
    return call->in[1].shape.rank;
}

static void entropy_reference(const et_call *call) {
    const float *mask = call->in[0].data, *share = call->in[1].data;
    float *losses = call->out[0].data, *dmask = call->out[1].data;
    int64_t rows = et_height(&call->in[0].shape), width = et_width(&call->in[0].shape);
    double weight = (double)*(const float *)call->attrs * *share / (double)rows;
    for (int64_t row = 0; row < rows; row++) {
        double sum = 0;
        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            double raised = mask[i] + ET_ENTROPY_FLOOR;
            sum -= mask[i] * log(raised);
            dmask[i] = (float)(-weight * (log(raised) + mask[i] / raised));
        }
        losses[row] = (float)(weight * sum);
    }
}

const et_op et_op_entropy = {
    .name = "entropy",
    .attrs_size = sizeof(float),
    .input_count = 2,
    .shape = entropy_shape,
    .reference = entropy_reference,
};
