#include "graph/ops/step_convolution.h"

#include "graph/ops/reshape.h"

static int64_t row_of(const et_tensor *offsets, int64_t step) {
    const int32_t *starts = offsets->data;
    int64_t row = 0;
    while (starts[row + 1] <= step) row++;
    return row;
}

/* The step under a tap of a window, or -1 outside the window's row. */
static int64_t step_under(const et_call *call, const et_tensor *of_steps, const et_tensor *of_windows,
                          int64_t window, int64_t tap) {
    et_step_window w = ((const et_step_convolution_attrs *)call->attrs)->window;
    const int32_t *steps = of_steps->data, *windows = of_windows->data;
    int64_t row = row_of(of_windows, window);
    int64_t step = steps[row] + (window - windows[row]) * w.stride + tap * w.dilation - w.before;
    return step >= steps[row] && step < steps[row + 1] ? step : -1;
}

/* Element (window, column) of the unfolded first input. */
static double unfolded(const et_call *call, int64_t window, int64_t column) {
    int64_t channels = et_width(&call->in[0].shape);
    int64_t step = step_under(call, &call->in[1], &call->in[2], window, column / channels);
    return step < 0 ? 0 : ((const float *)call->in[0].data)[step * channels + column % channels];
}

static int64_t taps_of(const et_call *call) {
    return ((const et_step_convolution_attrs *)call->attrs)->window.size;
}

static int64_t depth_of(const et_call *call) {
    return taps_of(call) * et_width(&call->in[0].shape);
}

static bool shape_result(et_call *call, int64_t width) {
    const et_step_convolution_attrs *attrs = call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->capacity, width);
    return et_are_offsets(&call->in[1].shape) && et_same_dims(&call->in[1].shape, &call->in[2].shape);
}

static int64_t real_elements(const et_call *call) {
    return et_packed_steps(&call->in[2]) * et_width(&call->out[0].shape);
}

static et_value fold(et_graph *graph, const et_node *node, et_value windows) {
    et_step_convolution_attrs attrs = {((const et_step_convolution_attrs *)node->attrs)->window,
                                       .capacity = et_height(et_shape_of(graph, node->inputs[0]))};
    return ET_APPLY(graph, &et_op_fold_steps, &attrs, windows, node->inputs[2], node->inputs[1]);
}

/* ---- Convolution ---- */

static bool convolve_shape(et_call *call) {
    const et_shape *w = &call->in[3].shape, *bias = &call->in[4].shape;
    return shape_result(call, et_width(w)) && et_height(w) == depth_of(call) &&
           (!bias->rank || et_elements(bias) == et_width(w));
}

static double convolve_flops(const et_call *call) {
    return 2 * (double)depth_of(call) * (double)et_elements(&call->out[0].shape);
}

static void convolve_reference(const et_call *call) {
    et_activate_attrs after = ((const et_step_convolution_attrs *)call->attrs)->after;
    const float *w = call->in[3].data, *bias = call->in[4].data;
    float *y = call->out[0].data;
    int64_t filters = et_width(&call->out[0].shape);
    et_mask mask = et_mask_of(after.dropout, call->in[5].data, &call->out[0].shape);
    for (int64_t i = 0; i < real_elements(call); i++) {
        double sum = bias ? bias[i % filters] : 0;
        for (int64_t k = 0; k < depth_of(call); k++)
            sum += unfolded(call, i / filters, k) * w[k * filters + i % filters];
        if (after.kind == ET_RELU && sum < 0) sum = 0;
        y[i] = (float)(sum * et_mask_factor(&mask, i));
    }
    et_clear_spare_steps(&call->out[0], &call->in[2]);
}

static void convolve_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_value x = node->inputs[0], from = node->inputs[1], to = node->inputs[2], w = node->inputs[3];
    const et_node *grads = ET_NODE(graph, &et_op_convolve_steps_weight_grad, node->attrs, x, from, to, dy);
    dx[3] = grads->outputs[0];
    dx[4] = grads->outputs[1];
    et_step_window window = ((const et_step_convolution_attrs *)node->attrs)->window;
    if (window.stride > 1) { /* a window over dy would hold mostly zeros */
        et_shape filters = *et_shape_of(graph, w);
        w = et_reshape(graph, w, ET_SHAPE(ET_F32, et_height(&filters), et_width(&filters)));
        dx[0] = fold(graph, node, ET_APPLY(graph, &et_op_dense_input_grad, NULL, dy, w));
        return;
    }
    window.before = (window.size - 1) * window.dilation - window.before;
    et_step_convolution_attrs mirrored = {window, .capacity = et_height(et_shape_of(graph, x))};
    dx[0] = ET_APPLY(graph, &et_op_convolve_steps_input_grad, &mirrored, dy, to, from, w);
}

static bool convolve_absorb(et_node *node, const et_node *next) {
    return et_absorb_activation(node, next, &((et_step_convolution_attrs *)node->attrs)->after, 5);
}

const et_op et_op_convolve_steps = {
    .name = "convolve_steps",
    .attrs_size = sizeof(et_step_convolution_attrs),
    .input_count = 6,
    .shape = convolve_shape,
    .flops = convolve_flops,
    .reference = convolve_reference,
    .gradient = convolve_gradient,
    .absorb = convolve_absorb,
};

static bool input_grad_shape(et_call *call) {
    const et_shape *w = &call->in[3].shape;
    return shape_result(call, et_height(w) / taps_of(call)) && et_width(w) == et_width(&call->in[0].shape);
}

static void input_grad_reference(const et_call *call) {
    const et_step_convolution_attrs *attrs = call->attrs;
    const float *w = call->in[3].data, *gate = call->in[4].data;
    float *dx = call->out[0].data;
    int64_t channels = et_width(&call->out[0].shape), filters = et_width(&call->in[0].shape);
    for (int64_t i = 0; i < real_elements(call); i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth_of(call); k++) {
            int64_t tap = taps_of(call) - 1 - k / filters;
            sum +=
                unfolded(call, i / channels, k) * w[(tap * channels + i % channels) * filters + k % filters];
        }
        if (gate) sum = gate[i] > 0 ? sum / (1 - attrs->after.dropout.rate) : 0;
        dx[i] = (float)sum;
    }
    et_clear_spare_steps(&call->out[0], &call->in[2]);
}

static bool input_grad_absorb(et_node *node, const et_node *next) {
    const et_activate_attrs *wanted = next->attrs;
    if (next->op != &et_op_activate_grad || wanted->kind != ET_RELU || node->inputs[4] != ET_NO_VALUE)
        return false;
    ((et_step_convolution_attrs *)node->attrs)->after = *wanted;
    node->inputs[4] = next->inputs[1];
    return true;
}

const et_op et_op_convolve_steps_input_grad = {
    .name = "convolve_steps_input_grad",
    .attrs_size = sizeof(et_step_convolution_attrs),
    .input_count = 5,
    .shape = input_grad_shape,
    .flops = convolve_flops,
    .reference = input_grad_reference,
    .absorb = input_grad_absorb,
};

static bool weight_grad_shape(et_call *call) {
    int64_t filters = et_width(&call->in[3].shape);
    bool fits = shape_result(call, filters) && et_same_dims(&call->out[0].shape, &call->in[3].shape);
    call->out[0].shape = ET_SHAPE(ET_F32, taps_of(call), et_width(&call->in[0].shape), filters);
    call->out[1].shape = ET_SHAPE(ET_F32, filters);
    return fits;
}

static double weight_grad_flops(const et_call *call) {
    return 2 * (double)depth_of(call) * (double)et_elements(&call->in[3].shape);
}

static void weight_grad_reference(const et_call *call) {
    const float *dy = call->in[3].data;
    float *dw = call->out[0].data, *dbias = call->out[1].data;
    int64_t filters = et_width(&call->in[3].shape), weights = et_elements(&call->out[0].shape);
    for (int64_t i = 0; i < weights + filters; i++) {
        double sum = 0;
        for (int64_t t = 0; t < et_packed_steps(&call->in[2]); t++)
            sum += (i < weights ? unfolded(call, t, i / filters) : 1) * dy[t * filters + i % filters];
        *(i < weights ? &dw[i] : &dbias[i - weights]) = (float)sum;
    }
}

const et_op et_op_convolve_steps_weight_grad = {
    .name = "convolve_steps_weight_grad",
    .attrs_size = sizeof(et_step_convolution_attrs),
    .input_count = 4,
    .shape = weight_grad_shape,
    .flops = weight_grad_flops,
    .reference = weight_grad_reference,
};

/* ---- Unfolding ---- */

static bool unfold_shape(et_call *call) {
    return shape_result(call, depth_of(call));
}

static void unfold_reference(const et_call *call) {
    float *windows = call->out[0].data;
    for (int64_t i = 0; i < real_elements(call); i++)
        windows[i] = (float)unfolded(call, i / depth_of(call), i % depth_of(call));
    et_clear_spare_steps(&call->out[0], &call->in[2]);
}

static void unfold_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = fold(graph, node, dy);
}

const et_op et_op_unfold_steps = {
    .name = "unfold_steps",
    .attrs_size = sizeof(et_step_convolution_attrs),
    .input_count = 3,
    .shape = unfold_shape,
    .reference = unfold_reference,
    .gradient = unfold_gradient,
};

static bool fold_shape(et_call *call) {
    int64_t depth = et_width(&call->in[0].shape);
    return shape_result(call, depth / taps_of(call)) && depth % taps_of(call) == 0;
}

static double fold_flops(const et_call *call) {
    return (double)et_elements(&call->in[0].shape);
}

static void fold_reference(const et_call *call) {
    const float *windows = call->in[0].data;
    float *x = call->out[0].data;
    int64_t channels = et_width(&call->out[0].shape), taps = taps_of(call);
    memset(x, 0, et_bytes(&call->out[0].shape));
    for (int64_t i = 0; i < et_packed_steps(&call->in[1]) * taps; i++) {
        int64_t step = step_under(call, &call->in[2], &call->in[1], i / taps, i % taps);
        for (int64_t c = 0; step >= 0 && c < channels; c++)
            x[step * channels + c] += windows[i * channels + c];
    }
}

const et_op et_op_fold_steps = {
    .name = "fold_steps",
    .attrs_size = sizeof(et_step_convolution_attrs),
    .input_count = 3,
    .shape = fold_shape,
    .flops = fold_flops,
    .reference = fold_reference,
};
