#include "graph/ops/gated_gelu.h"

#include <math.h>

static double share_of(double x) {
    return 1 / (1 + exp(-x * (ET_GELU_LINEAR + ET_GELU_CUBIC * x * x)));
}

static bool gate_shape(et_call *call) {
    call->out[0].shape = et_with_width(&call->in[0].shape, et_width(&call->in[0].shape) / 2);
    return et_width(&call->in[0].shape) % 2 == 0;
}

static double gate_flops(const et_call *call) {
    return 20 * (double)et_elements(&call->in[0].shape);
}

static void gate_reference(const et_call *call) {
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t at = i + i / width * width;
        y[i] = (float)(share_of(x[at]) * x[at] * x[at + width]);
    }
}

static void gate_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_gated_gelu_grad, NULL, node->inputs[0], dy);
}

const et_op et_op_gated_gelu = {
    .name = "gated_gelu",
    .input_count = 1,
    .shape = gate_shape,
    .flops = gate_flops,
    .reference = gate_reference,
    .gradient = gate_gradient,
};

static bool gate_grad_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return et_width(&call->in[0].shape) == 2 * et_width(&call->in[1].shape) &&
           et_height(&call->in[0].shape) == et_height(&call->in[1].shape);
}

static void gate_grad_reference(const et_call *call) {
    const float *x = call->in[0].data, *dy = call->in[1].data;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[1].shape);
    for (int64_t i = 0; i < et_elements(&call->in[1].shape); i++) {
        int64_t at = i + i / width * width;
        double gate = x[at], share = share_of(gate);
        double slope =
            share + gate * share * (1 - share) * (ET_GELU_LINEAR + 3 * ET_GELU_CUBIC * gate * gate);
        dx[at] = (float)(slope * dy[i] * x[at + width]);
        dx[at + width] = (float)(share * gate * dy[i]);
    }
}

const et_op et_op_gated_gelu_grad = {
    .name = "gated_gelu_grad",
    .input_count = 2,
    .overwrites = ET_INPUT(0),
    .shape = gate_grad_shape,
    .flops = gate_flops,
    .reference = gate_grad_reference,
};
