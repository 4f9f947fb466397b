/* Batch and layer normalisation. They differ in the lines that they normalise: columns, or rows. */
#include "graph/ops.h"

#include <math.h>

/* Element i of line l is at l * line_step + i * item_step. */
typedef struct {
    int64_t count, length, line_step, item_step, width;
} lines;

static lines columns_of(const et_shape *x) {
    return (lines){et_width(x), et_height(x), 1, et_width(x), et_width(x)};
}

static lines rows_of(const et_shape *x) {
    return (lines){et_height(x), et_width(x), et_width(x), 1, et_width(x)};
}

typedef struct {
    double mean, variance;
} moments;

static moments moments_of(const float *x, lines layout, int64_t line) {
    const float *first = x + line * layout.line_step;
    moments result = {0};
    for (int64_t i = 0; i < layout.length; i++) result.mean += first[i * layout.item_step];
    result.mean /= (double)layout.length;
    for (int64_t i = 0; i < layout.length; i++)
        result.variance += pow(first[i * layout.item_step] - result.mean, 2);
    result.variance /= (double)layout.length;
    return result;
}

static void normalise(const et_call *call, lines layout, int64_t line, moments statistics) {
    const et_norm_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = call->out[0].data, *saved = call->out[1].data;
    double inverse = 1 / sqrt(statistics.variance + attrs->epsilon);
    for (int64_t i = 0; i < layout.length; i++) {
        int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
        y[at] = (float)((x[at] - statistics.mean) * inverse * scale[column] + shift[column]);
    }
    if (!saved) return;
    saved[line] = (float)statistics.mean;
    saved[layout.count + line] = (float)inverse;
}

static void normalise_backward(const et_call *call, lines layout) {
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    const float *mean = call->in[3].data, *inverse = mean + layout.count;
    float *dx = call->out[0].data, *dscale = call->out[1].data, *dshift = call->out[2].data;
    for (int64_t column = 0; column < layout.width; column++) dscale[column] = dshift[column] = 0;
    for (int64_t line = 0; line < layout.count; line++) {
        double total = 0, along = 0; /* the gradient's sum, and its product with the normalised line */
        for (int64_t i = 0; i < layout.length; i++) {
            int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
            double unit = ((double)x[at] - mean[line]) * inverse[line];
            total += (double)dy[at] * scale[column];
            along += (double)dy[at] * scale[column] * unit;
            dscale[column] += (float)(dy[at] * unit);
            dshift[column] += dy[at];
        }
        for (int64_t i = 0; i < layout.length; i++) {
            int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
            double unit = ((double)x[at] - mean[line]) * inverse[line];
            dx[at] = (float)(inverse[line] * ((double)dy[at] * scale[column] -
                                              (total + unit * along) / (double)layout.length));
        }
    }
}

static bool norm_shape(et_call *call) {
    int64_t width = et_width(&call->in[0].shape);
    call->out[0].shape = call->in[0].shape;
    return et_elements(&call->in[1].shape) == width && et_elements(&call->in[2].shape) == width;
}

static double norm_flops(const et_call *call) {
    return 8 * (double)et_elements(&call->in[0].shape);
}

static void norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_op *op = node->op == &et_op_batch_norm ? &et_op_batch_norm_grad : &et_op_layer_norm_grad;
    const et_node *grad = ET_NODE(graph, op, NULL, dy, node->inputs[0], node->inputs[1], node->outputs[1]);
    memcpy(dx, grad->outputs, 3 * sizeof *dx);
}

static bool batch_norm_shape(et_call *call) {
    int64_t width = et_width(&call->in[0].shape);
    call->out[1].shape = ET_SHAPE(ET_F32, 2, width);
    call->out[2].shape = call->out[3].shape = ET_SHAPE(ET_F32, width);
    return norm_shape(call) && call->in[3].shape.rank;
}

static void batch_norm_reference(const et_call *call) {
    lines layout = columns_of(&call->in[0].shape);
    double share = *(const float *)call->in[3].data;
    double unbias = (double)layout.length / (double)ET_MAX(layout.length - 1, 1);
    for (int64_t line = 0; line < layout.count; line++) {
        moments statistics = moments_of(call->in[0].data, layout, line);
        normalise(call, layout, line, statistics);
        ((float *)call->out[2].data)[line] = (float)(share * statistics.mean);
        ((float *)call->out[3].data)[line] = (float)(share * statistics.variance * unbias);
    }
}

const et_op et_op_batch_norm = {
    .name = "batch_norm",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 4,
    .shape = batch_norm_shape,
    .flops = norm_flops,
    .reference = batch_norm_reference,
    .gradient = norm_gradient,
};

static void batch_norm_frozen_reference(const et_call *call) {
    lines layout = columns_of(&call->in[0].shape);
    const float *mean = call->in[3].data, *variance = call->in[4].data;
    for (int64_t line = 0; line < layout.count; line++)
        normalise(call, layout, line, (moments){mean[line], variance[line]});
}

const et_op et_op_batch_norm_frozen = {
    .name = "batch_norm_frozen",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 5,
    .shape = norm_shape,
    .flops = norm_flops,
    .reference = batch_norm_frozen_reference,
};

static bool layer_norm_shape(et_call *call) {
    call->out[1].shape = ET_SHAPE(ET_F32, 2, et_height(&call->in[0].shape));
    return norm_shape(call);
}

static void layer_norm_reference(const et_call *call) {
    lines layout = rows_of(&call->in[0].shape);
    for (int64_t line = 0; line < layout.count; line++)
        normalise(call, layout, line, moments_of(call->in[0].data, layout, line));
}

const et_op et_op_layer_norm = {
    .name = "layer_norm",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 3,
    .shape = layer_norm_shape,
    .flops = norm_flops,
    .reference = layer_norm_reference,
    .gradient = norm_gradient,
};

static bool norm_grad_shape(et_call *call) {
    call->out[0].shape = call->in[1].shape;
    call->out[1].shape = call->out[2].shape = call->in[2].shape;
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void batch_norm_grad_reference(const et_call *call) {
    normalise_backward(call, columns_of(&call->in[0].shape));
}

const et_op et_op_batch_norm_grad = {
    .name = "batch_norm_grad",
    .input_count = 4,
    .shape = norm_grad_shape,
    .flops = norm_flops,
    .reference = batch_norm_grad_reference,
};

static void layer_norm_grad_reference(const et_call *call) {
    normalise_backward(call, rows_of(&call->in[0].shape));
}

const et_op et_op_layer_norm_grad = {
    .name = "layer_norm_grad",
    .input_count = 4,
    .shape = norm_grad_shape,
    .flops = norm_flops,
    .reference = layer_norm_grad_reference,
};
