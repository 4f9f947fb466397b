#include "graph/ops/members.h"

#include <math.h>

static bool member_scale_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *scale = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, x->dims[0], scale->dims[0], et_width(x));
    return x->rank == 2 && scale->rank == 2 && et_width(x) == et_width(scale);
}

static double member_scale_flops(const et_call *call) {
    return (double)et_elements(&call->out[0].shape);
}

static double member_scale_zeros(const et_call *call) {
    return call->in[0].zeros;
}

static void member_scale_reference(const et_call *call) {
    const float *x = call->in[0].data, *scale = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape), span = et_elements(&call->in[1].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++)
        y[i] = x[i / span * width + i % width] * scale[i % span];
}

static void member_scale_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad =
        ET_NODE(graph, &et_op_member_scale_grad, NULL, dy, node->inputs[0], node->inputs[1]);
    memcpy(dx, grad->outputs, 2 * sizeof *dx);
}

const et_op et_op_member_scale = {
    .name = "member_scale",
    .input_count = 2,
    .shape = member_scale_shape,
    .flops = member_scale_flops,
    .zeros = member_scale_zeros,
    .reference = member_scale_reference,
    .gradient = member_scale_gradient,
};

static bool member_scale_grad_shape(et_call *call) {
    call->out[0].shape = call->in[1].shape;
    call->out[1].shape = call->in[2].shape;
    return et_elements(&call->in[0].shape) == et_height(&call->in[1].shape) * et_elements(&call->in[2].shape);
}

static double four_per_input_element(const et_call *call) {
    return 4 * (double)et_elements(&call->in[0].shape);
}

static void member_scale_grad_reference(const et_call *call) {
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    float *dx = call->out[0].data, *dscale = call->out[1].data;
    int64_t width = et_width(&call->in[1].shape), span = et_elements(&call->in[2].shape);
    memset(dx, 0, et_bytes(&call->out[0].shape));
    memset(dscale, 0, et_bytes(&call->out[1].shape));
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        int64_t at = i / span * width + i % width;
        dx[at] += dy[i] * scale[i % span];
        dscale[i % span] += dy[i] * x[at];
    }
}

const et_op et_op_member_scale_grad = {
    .name = "member_scale_grad",
    .input_count = 3,
    .shape = member_scale_grad_shape,
    .flops = four_per_input_element,
    .reference = member_scale_grad_reference,
};

static bool predict_shape(et_call *call) {
    const et_shape *scores = &call->in[0].shape;
    bool sigmoid = *(const et_link *)call->attrs == ET_LINK_SIGMOID;
    call->out[0].shape = ET_SHAPE(ET_F32, scores->dims[0], sigmoid ? 2 : et_width(scores));
    return !sigmoid || et_width(scores) == 1;
}

static double predict_flops(const et_call *call) {
    return 40 * (double)et_elements(&call->in[0].shape);
}

static double apply_link(et_link link, const float *scores, int64_t width, int64_t column) {
    if (link == ET_LINK_IDENTITY) return scores[column];
    if (link == ET_LINK_SIGMOID) return 1 / (1 + exp((double)(column == 0 ? scores[0] : -scores[0])));
    double sum = 0;
    for (int64_t other = 0; other < width; other++) sum += exp((double)scores[other] - scores[column]);
    return 1 / sum;
}

static void predict_reference(const et_call *call) {
    const et_shape *shape = &call->in[0].shape;
    const float *scores = call->in[0].data;
    float *y = call->out[0].data;
    int64_t members = et_height(shape) / shape->dims[0], width = et_width(shape);
    int64_t columns = et_width(&call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double sum = 0;
        for (int64_t m = 0; m < members; m++)
            sum += apply_link(*(const et_link *)call->attrs, scores + (i / columns * members + m) * width,
                              width, i % columns);
        y[i] = (float)(sum / (double)members);
    }
}

const et_op et_op_predict = {
    .name = "predict",
    .attrs_size = sizeof(et_link),
    .input_count = 1,
    .shape = predict_shape,
    .flops = predict_flops,
    .reference = predict_reference,
};
