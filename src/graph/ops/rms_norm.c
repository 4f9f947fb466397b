#include "graph/ops/rms_norm.h"

#include <math.h>

static double inverse_size(const et_rms_norm_attrs *attrs, const float *x, int64_t width) {
    double squares = 0;
    for (int64_t j = 0; j < width; j++) squares += (double)x[j] * x[j];
    return 1 / sqrt(squares / (double)width + attrs->epsilon);
}

static bool norm_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return et_elements(&call->in[1].shape) == et_width(&call->in[0].shape);
}

static double norm_flops(const et_call *call) {
    return 4 * (double)et_elements(&call->in[0].shape);
}

static void norm_reference(const et_call *call) {
    const et_rms_norm_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++, x += width, y += width) {
        double factor = attrs->gain * inverse_size(attrs, x, width);
        for (int64_t j = 0; j < width; j++) y[j] = (float)(factor * x[j] * scale[j]);
    }
}

static void norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad =
        ET_NODE(graph, &et_op_rms_norm_grad, node->attrs, dy, node->inputs[0], node->inputs[1]);
    memcpy(dx, grad->outputs, 2 * sizeof *dx);
}

const et_op et_op_rms_norm = {
    .name = "rms_norm",
    .attrs_size = sizeof(et_rms_norm_attrs),
    .input_count = 2,
    .shape = norm_shape,
    .flops = norm_flops,
    .reference = norm_reference,
    .gradient = norm_gradient,
};

static bool norm_grad_shape(et_call *call) {
    call->out[0].shape = call->in[1].shape;
    call->out[1].shape = call->in[2].shape;
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void norm_grad_reference(const et_call *call) {
    const et_rms_norm_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    float *dx = call->out[0].data, *dscale = memset(call->out[1].data, 0, et_bytes(&call->out[1].shape));
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++, x += width, dy += width, dx += width) {
        double inverse = inverse_size(attrs, x, width), factor = attrs->gain * inverse, along = 0;
        for (int64_t j = 0; j < width; j++) along += (double)dy[j] * scale[j] * x[j];
        along *= inverse * inverse / (double)width;
        for (int64_t j = 0; j < width; j++) {
            dscale[j] += (float)(factor * dy[j] * x[j]);
            dx[j] = (float)(factor * ((double)dy[j] * scale[j] - along * x[j]));
        }
    }
}

const et_op et_op_rms_norm_grad = {
    .name = "rms_norm_grad",
    .attrs_size = sizeof(et_rms_norm_attrs),
    .input_count = 3,
    .overwrites = ET_INPUT(0),
    .shape = norm_grad_shape,
    .flops = norm_flops,
    .reference = norm_grad_reference,
};
