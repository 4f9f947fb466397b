/* The reference spells out the product of the code with its weights; tuned kernels look the result up in
 * running sums. */
#include "graph/ops/piecewise.h"

#include <math.h>

static int64_t total_bins(const et_columns *columns) {
    int64_t bins = 0;
    for (int64_t c = 0; c < columns->count; c++) bins += columns->sizes[c];
    return bins;
}

/* 1 for a bin that the position has passed, 0 for one that it has not reached. */
static double code(float position, int64_t bin) {
    return fmin(fmax(position - (double)bin, 0), 1);
}

static bool piecewise_shape(et_call *call) {
    const et_columns *columns = call->attrs;
    const et_shape *position = &call->in[0].shape, *steps = &call->in[1].shape, *bias = &call->in[2].shape;
    call->out[0].shape = et_with_width(position, columns->count * et_width(steps));
    return et_width(position) == columns->count && et_height(steps) == total_bins(columns) &&
           et_elements(bias) == et_width(&call->out[0].shape) && et_same_dims(bias, &call->in[3].shape) &&
           !call->in[4].shape.rank == !call->in[5].shape.rank;
}

/* Both directions touch each of the batch's values a few times, and each step once. */
static double piecewise_flops(const et_call *call) {
    return 16 * (double)ET_MAX(et_elements(&call->in[0].shape), et_elements(&call->out[0].shape));
}

static void piecewise_reference(const et_call *call) {
    const et_columns *columns = call->attrs;
    const float *position = call->in[0].data, *steps = call->in[1].data, *bias = call->in[2].data;
    const float *missing = call->in[3].data, *value = call->in[4].data, *slope = call->in[5].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[1].shape);
    for (int64_t c = 0; c < columns->count; steps += columns->sizes[c++] * width) {
        for (int64_t i = c; i < et_elements(&call->in[0].shape); i += columns->count) {
            for (int64_t e = 0; e < width; e++) {
                double sum = bias[c * width + e];
                if (position[i] < 0) sum += missing[c * width + e];
                if (value) sum += (double)value[i] * slope[c * width + e];
                for (int64_t bin = 0; bin < columns->sizes[c]; bin++)
                    sum += code(position[i], bin) * steps[bin * width + e];
                y[i * width + e] = (float)sum;
            }
        }
    }
}

static void piecewise_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad =
        ET_NODE(graph, &et_op_piecewise_grad, node->attrs, dy, node->inputs[0], node->inputs[4]);
    memcpy(dx + 1, grad->outputs, 3 * sizeof *dx);
    dx[5] = grad->outputs[3];
}

const et_op et_op_piecewise = {
    .name = "piecewise",
    .attrs_size = sizeof(et_columns),
    .input_count = 6,
    .shape = piecewise_shape,
    .flops = piecewise_flops,
    .reference = piecewise_reference,
    .gradient = piecewise_gradient,
};

static bool piecewise_grad_shape(et_call *call) {
    const et_columns *columns = call->attrs;
    int64_t width = et_width(&call->in[0].shape) / columns->count;
    call->out[0].shape = ET_SHAPE(ET_F32, total_bins(columns), width);
    for (int i = 1; i < 4; i++) call->out[i].shape = ET_SHAPE(ET_F32, columns->count, width);
    return et_width(&call->in[1].shape) == columns->count;
}

static void piecewise_grad_reference(const et_call *call) {
    const et_columns *columns = call->attrs;
    const float *dy = call->in[0].data, *position = call->in[1].data, *value = call->in[2].data;
    float *dsteps = call->out[0].data, *dbias = call->out[1].data;
    float *dmissing = call->out[2].data, *dslope = call->out[3].data;
    int64_t width = et_width(&call->out[0].shape);
    for (int i = 0; i < 4; i++) memset(call->out[i].data, 0, et_bytes(&call->out[i].shape));
    for (int64_t c = 0; c < columns->count; dsteps += columns->sizes[c++] * width) {
        for (int64_t i = c; i < et_elements(&call->in[1].shape); i += columns->count) {
            for (int64_t e = 0; e < width; e++) {
                float gradient = dy[i * width + e];
                dbias[c * width + e] += gradient;
                if (position[i] < 0) dmissing[c * width + e] += gradient;
                if (value) dslope[c * width + e] += gradient * value[i];
                for (int64_t bin = 0; bin < columns->sizes[c]; bin++)
                    dsteps[bin * width + e] += (float)(gradient * code(position[i], bin));
            }
        }
    }
}

const et_op et_op_piecewise_grad = {
    .name = "piecewise_grad",
    .attrs_size = sizeof(et_columns),
    .input_count = 3,
    .shape = piecewise_grad_shape,
    .flops = piecewise_flops,
    .reference = piecewise_grad_reference,
};
