#include "graph/ops/gates.h"

#include <math.h>

static bool modulate_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return !call->in[1].shape.rank || et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void modulate_reference(const et_call *call) {
    const et_modulate_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *factor = call->in[1].data;
    float *y = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        y[i] = (float)(((double)attrs->slope * x[i] + attrs->shift) * (factor ? factor[i] : 1));
}

static void modulate_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_modulate_attrs *attrs = node->attrs;
    dx[0] =
        ET_APPLY(graph, &et_op_modulate, &(et_modulate_attrs){.slope = attrs->slope}, dy, node->inputs[1]);
    dx[1] = ET_APPLY(graph, &et_op_modulate, attrs, node->inputs[0], dy);
}

const et_op et_op_modulate = {
    .name = "modulate",
    .attrs_size = sizeof(et_modulate_attrs),
    .input_count = 2,
    .shape = modulate_shape,
    .reference = modulate_reference,
    .gradient = modulate_gradient,
};

static bool glu_shape(et_call *call) {
    int64_t both = et_width(&call->in[0].shape);
    call->out[0].shape = et_with_width(&call->in[0].shape, both / 2);
    return both % 2 == 0 &&
           (!call->in[1].shape.rank || et_same_dims(&call->in[1].shape, &call->out[0].shape));
}

static double glu_flops(const et_call *call) {
    return 10 * (double)et_elements(&call->out[0].shape);
}

static void glu_reference(const et_call *call) {
    const float *x = call->in[0].data, *residual = call->in[1].data, scale = *(const float *)call->attrs;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t at = i + i / width * width;
        y[i] = (float)(scale * (x[at] / (1 + exp(-(double)x[at + width])) + (residual ? residual[i] : 0)));
    }
}

static void glu_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_glu_grad, node->attrs, dy, node->inputs[0]);
    dx[1] = ET_APPLY(graph, &et_op_modulate, &(et_modulate_attrs){.slope = *(const float *)node->attrs}, dy);
}

const et_op et_op_glu = {
    .name = "glu",
    .attrs_size = sizeof(float),
    .input_count = 2,
    .shape = glu_shape,
    .flops = glu_flops,
    .reference = glu_reference,
    .gradient = glu_gradient,
};

static bool glu_grad_shape(et_call *call) {
    call->out[0].shape = et_with_width(&call->in[0].shape, 2 * et_width(&call->in[0].shape));
    return et_same_dims(&call->in[1].shape, &call->out[0].shape);
}

static void glu_grad_reference(const et_call *call) {
    const float *dy = call->in[0].data, *x = call->in[1].data, scale = *(const float *)call->attrs;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        int64_t at = i + i / width * width;
        double gate = 1 / (1 + exp(-(double)x[at + width]));
        dx[at] = (float)(gate * scale * dy[i]);
        dx[at + width] = (float)(gate * (1 - gate) * x[at] * scale * dy[i]);
    }
}

const et_op et_op_glu_grad = {
    .name = "glu_grad",
    .attrs_size = sizeof(float),
    .input_count = 2,
    .shape = glu_grad_shape,
    .flops = glu_flops,
    .reference = glu_grad_reference,
};
