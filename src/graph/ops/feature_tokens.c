/* Features' tokens and their two gradients: products with a block-diagonal matrix. */
#include "graph/ops/feature_tokens.h"

static int64_t total_size(const et_columns *features) {
    int64_t total = 0;
    for (int64_t c = 0; c < features->count; c++) total += features->sizes[c];
    return total;
}

static int64_t feature_of(const et_columns *features, int64_t column) {
    int64_t c = 0;
    while (column >= features->sizes[c]) column -= features->sizes[c++];
    return c;
}

static bool tokens_shape(et_call *call) {
    const et_columns *features = call->attrs;
    const et_shape *x = &call->in[0].shape, *w = &call->in[1].shape;
    call->out[0].shape = et_with_width(x, features->count * et_width(w));
    return et_width(x) == total_size(features) && et_height(w) == et_width(x) &&
           et_elements(&call->in[2].shape) == et_width(&call->out[0].shape);
}

static double rows_times_weights(const et_call *call) {
    return 2 * (double)et_height(&call->in[0].shape) * (double)et_elements(&call->in[1].shape);
}

static void tokens_reference(const et_call *call) {
    const et_columns *features = call->attrs;
    const float *x = call->in[0].data, *w = call->in[1].data, *bias = call->in[2].data;
    float *y = call->out[0].data;
    int64_t inputs = et_width(&call->in[0].shape), width = et_width(&call->in[1].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++) {
        for (int64_t c = 0, first = 0; c < features->count; first += features->sizes[c++]) {
            for (int64_t h = 0; h < width; h++) {
                double sum = bias[c * width + h];
                for (int64_t k = first; k < first + features->sizes[c]; k++)
                    sum += (double)x[row * inputs + k] * w[k * width + h];
                *y++ = (float)sum;
            }
        }
    }
}

static void tokens_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[2] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, node->inputs[2]), dy);
    dx[1] = ET_APPLY(graph, &et_op_feature_tokens_weight_grad, node->attrs, node->inputs[0], dy);
    dx[0] = ET_APPLY(graph, &et_op_feature_tokens_input_grad, node->attrs, dy, node->inputs[1]);
}

const et_op et_op_feature_tokens = {
    .name = "feature_tokens",
    .attrs_size = sizeof(et_columns),
    .input_count = 3,
    .shape = tokens_shape,
    .flops = rows_times_weights,
    .reference = tokens_reference,
    .gradient = tokens_gradient,
};

static bool input_grad_shape(et_call *call) {
    const et_columns *features = call->attrs;
    const et_shape *dy = &call->in[0].shape, *w = &call->in[1].shape;
    call->out[0].shape = et_with_width(dy, et_height(w));
    return et_height(w) == total_size(features) && et_width(dy) == features->count * et_width(w);
}

static void input_grad_reference(const et_call *call) {
    const float *dy = call->in[0].data, *w = call->in[1].data;
    float *dx = call->out[0].data;
    int64_t inputs = et_width(&call->out[0].shape), width = et_width(&call->in[1].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t k = i % inputs,
                token = i / inputs * et_width(&call->in[0].shape) + feature_of(call->attrs, k) * width;
        double sum = 0;
        for (int64_t h = 0; h < width; h++) sum += (double)dy[token + h] * w[k * width + h];
        dx[i] = (float)sum;
    }
}

const et_op et_op_feature_tokens_input_grad = {
    .name = "feature_tokens_input_grad",
    .attrs_size = sizeof(et_columns),
    .input_count = 2,
    .shape = input_grad_shape,
    .flops = rows_times_weights,
    .reference = input_grad_reference,
};

static bool weight_grad_shape(et_call *call) {
    const et_columns *features = call->attrs;
    const et_shape *x = &call->in[0].shape, *dy = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, et_width(x), et_width(dy) / features->count);
    return et_width(x) == total_size(features) && et_height(x) == et_height(dy);
}

static double weight_grad_flops(const et_call *call) {
    return 2 * (double)et_height(&call->in[0].shape) * (double)et_elements(&call->out[0].shape);
}

static void weight_grad_reference(const et_call *call) {
    const float *x = call->in[0].data, *dy = call->in[1].data;
    float *dw = call->out[0].data;
    int64_t inputs = et_width(&call->in[0].shape), width = et_width(&call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t k = i / width, column = feature_of(call->attrs, k) * width + i % width;
        double sum = 0;
        for (int64_t row = 0; row < et_height(&call->in[0].shape); row++)
            sum += (double)x[row * inputs + k] * dy[row * et_width(&call->in[1].shape) + column];
        dw[i] = (float)sum;
    }
}

const et_op et_op_feature_tokens_weight_grad = {
    .name = "feature_tokens_weight_grad",
    .attrs_size = sizeof(et_columns),
    .input_count = 2,
    .shape = weight_grad_shape,
    .flops = weight_grad_flops,
    .reference = weight_grad_reference,
};
