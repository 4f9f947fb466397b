#include "graph/ops/step_pooling.h"

#include "graph/ops/reference.h"

#include <math.h>

static void clear_outputs(const et_call *call) {
    for (int i = 0; i < ET_MAX_OUTPUTS && call->out[i].data; i++)
        memset(call->out[i].data, 0, et_bytes(&call->out[i].shape));
}

static double two_per_step_element(const et_call *call) {
    return 2 * (double)ET_MAX(et_elements(&call->in[0].shape), et_elements(&call->out[0].shape));
}

/* ---- Pooling ---- */

static bool pool_shape(et_call *call) {
    const et_step_pooling_attrs *attrs = call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->capacity, et_width(&call->in[0].shape));
    return et_are_offsets(&call->in[1].shape) &&
           (attrs->size ? et_same_dims(&call->in[1].shape, &call->in[2].shape) : !call->in[2].shape.rank);
}

/* A NaN wins, so that divergence reaches the loss. */
static int64_t step_of_maximum(const float *column, int64_t width, et_range steps) {
    int64_t best = steps.begin;
    for (int64_t t = steps.begin; t < steps.end; t++)
        if (column[t * width] > column[best * width] || isnan(column[t * width])) best = t;
    return best;
}

static void pool_reference(const et_call *call) {
    const et_step_pooling_attrs *attrs = call->attrs;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    clear_outputs(call);
    for (int64_t r = 0; r < et_packed_rows(&call->in[1]); r++) {
        et_pooled_row row = et_pooled_row_of(call, r);
        for (int64_t i = row.windows.begin * width; i < row.windows.end * width; i++) {
            et_range steps = et_pooled_steps(attrs, row, i / width);
            const float *column = x + i % width;
            double sum = 0;
            for (int64_t t = steps.begin; t < steps.end; t++) sum += column[t * width];
            y[i] = attrs->kind == ET_STEPS_MAX ? column[step_of_maximum(column, width, steps) * width]
                                               : (float)(sum / (double)et_pooled_divisor(attrs, row));
        }
    }
}

static void pool_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_step_pooling_attrs attrs = *(const et_step_pooling_attrs *)node->attrs;
    attrs.capacity = et_height(et_shape_of(graph, node->inputs[0]));
    bool is_max = attrs.kind == ET_STEPS_MAX;
    dx[0] = ET_APPLY(graph, &et_op_pool_steps_grad, &attrs, dy, node->inputs[1], node->inputs[2],
                     is_max ? node->inputs[0] : ET_NO_VALUE, is_max ? node->outputs[0] : ET_NO_VALUE);
}

const et_op et_op_pool_steps = {
    .name = "pool_steps",
    .attrs_size = sizeof(et_step_pooling_attrs),
    .input_count = 3,
    .shape = pool_shape,
    .flops = two_per_step_element,
    .reference = pool_reference,
    .gradient = pool_gradient,
};

static void pool_grad_reference(const et_call *call) {
    const et_step_pooling_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data, *x = call->in[3].data, *gate = call->in[5].data;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    clear_outputs(call);
    for (int64_t r = 0; r < et_packed_rows(&call->in[1]); r++) {
        et_pooled_row row = et_pooled_row_of(call, r);
        for (int64_t i = row.windows.begin * width; i < row.windows.end * width; i++) {
            et_range steps = et_pooled_steps(attrs, row, i / width);
            if (attrs->kind == ET_STEPS_MAX) {
                steps.begin = step_of_maximum(x + i % width, width, steps);
                steps.end = steps.begin + 1;
            }
            for (int64_t at = steps.begin * width + i % width; at < steps.end * width; at += width) {
                double factor = !gate ? 1 : gate[at] > 0 ? attrs->gate_scale : 0;
                dx[at] += (float)(dy[i] * factor / (double)et_pooled_divisor(attrs, row));
            }
        }
    }
}

static bool pool_grad_absorb(et_node *node, const et_node *next) {
    return et_absorb_gate(node, next, &((et_step_pooling_attrs *)node->attrs)->gate_scale, 5);
}

const et_op et_op_pool_steps_grad = {
    .name = "pool_steps_grad",
    .attrs_size = sizeof(et_step_pooling_attrs),
    .input_count = 6,
    .shape = pool_shape,
    .flops = two_per_step_element,
    .reference = pool_grad_reference,
    .absorb = pool_grad_absorb,
};

/* ---- Padding ---- */

static bool pad_shape(et_call *call) {
    const et_step_padding_attrs *attrs = call->attrs;
    call->out[0].shape =
        ET_SHAPE(ET_F32, et_packed_rows(&call->in[1]), attrs->longest * et_width(&call->in[0].shape));
    return et_are_offsets(&call->in[1].shape) && et_height(&call->in[0].shape) == attrs->capacity;
}

static void move_steps(const et_call *call, int64_t width, bool pads) {
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    clear_outputs(call);
    for (int64_t row = 0; row < et_packed_rows(&call->in[1]); row++) {
        int64_t packed = offsets[row] * width, padded = et_padded_start(call->attrs, offsets, row) * width;
        for (int64_t i = 0; i < (offsets[row + 1] - offsets[row]) * width; i++)
            y[(pads ? padded : packed) + i] = x[(pads ? packed : padded) + i];
    }
}

static void pad_reference(const et_call *call) {
    move_steps(call, et_width(&call->in[0].shape), true);
}

static void pad_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_unpad_steps, node->attrs, dy, node->inputs[1]);
}

const et_op et_op_pad_steps = {
    .name = "pad_steps",
    .attrs_size = sizeof(et_step_padding_attrs),
    .input_count = 2,
    .shape = pad_shape,
    .reference = pad_reference,
    .gradient = pad_gradient,
};

static bool unpad_shape(et_call *call) {
    const et_step_padding_attrs *attrs = call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->capacity, et_width(&call->in[0].shape) / attrs->longest);
    return et_are_offsets(&call->in[1].shape) &&
           et_height(&call->in[0].shape) == et_packed_rows(&call->in[1]);
}

static void unpad_reference(const et_call *call) {
    move_steps(call, et_width(&call->out[0].shape), false);
}

const et_op et_op_unpad_steps = {
    .name = "unpad_steps",
    .attrs_size = sizeof(et_step_padding_attrs),
    .input_count = 2,
    .shape = unpad_shape,
    .reference = unpad_reference,
};

/* ---- Weighing ---- */

static bool weigh_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, et_packed_rows(&call->in[1]), et_width(x));
    call->out[1].shape = ET_SHAPE(ET_F32, et_height(x), 1);
    return et_are_offsets(&call->in[1].shape) && et_same_dims(&call->in[2].shape, &call->out[1].shape);
}

static void weigh_reference(const et_call *call) {
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[0].data, *scores = call->in[2].data;
    float *y = call->out[0].data, *weights = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    clear_outputs(call);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        et_range steps = {offsets[i / width], offsets[i / width + 1]};
        double top = scores[step_of_maximum(scores, 1, steps)], total = 0, sum = 0;
        for (int64_t t = steps.begin; t < steps.end; t++) total += exp(scores[t] - top);
        for (int64_t t = steps.begin; t < steps.end; t++) {
            double weight = exp(scores[t] - top) / total;
            weights[t] = (float)weight;
            sum += weight * x[t * width + i % width];
        }
        y[i] = (float)sum;
    }
}

static void weigh_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grads =
        ET_NODE(graph, &et_op_weigh_steps_grad, NULL, dy, node->inputs[1], node->inputs[0], node->outputs[1]);
    dx[0] = grads->outputs[0];
    dx[2] = grads->outputs[1];
}

const et_op et_op_weigh_steps = {
    .name = "weigh_steps",
    .input_count = 3,
    .shape = weigh_shape,
    .flops = two_per_step_element,
    .reference = weigh_reference,
    .gradient = weigh_gradient,
};

static bool weigh_grad_shape(et_call *call) {
    call->out[0].shape = call->in[2].shape;
    call->out[1].shape = call->in[3].shape;
    return et_are_offsets(&call->in[1].shape) && et_width(&call->in[0].shape) == et_width(&call->in[2].shape);
}

static void weigh_grad_reference(const et_call *call) {
    const int32_t *offsets = call->in[1].data;
    const float *dy = call->in[0].data, *x = call->in[2].data, *weights = call->in[3].data;
    float *dx = call->out[0].data, *dscores = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    clear_outputs(call);
    for (int64_t row = 0; row < et_packed_rows(&call->in[1]); row++, dy += width) {
        double mean = 0;
        for (int64_t t = offsets[row]; t < offsets[row + 1]; t++)
            mean += weights[t] * et_dot(dy, x + t * width, width);
        for (int64_t t = offsets[row]; t < offsets[row + 1]; t++) {
            dscores[t] = (float)(weights[t] * (et_dot(dy, x + t * width, width) - mean));
            for (int64_t c = 0; c < width; c++) dx[t * width + c] = weights[t] * dy[c];
        }
    }
}

const et_op et_op_weigh_steps_grad = {
    .name = "weigh_steps_grad",
    .input_count = 4,
    .shape = weigh_grad_shape,
    .flops = two_per_step_element,
    .reference = weigh_grad_reference,
};
