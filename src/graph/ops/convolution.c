/* Convolution, its adjoint and the gradient of its weights: each sums the same terms for one of three
 * tensors.
 */
#include "graph/ops/convolution.h"

#include "graph/ops/reference.h"

static et_convolution relate(const et_call *call, int result, const et_shape *x, const et_shape *w,
                             const et_shape *y) {
    const et_convolve_attrs *attrs = call->attrs;
    return (et_convolution){result,     x->dims[0], w->dims[2], w->dims[3], x->dims[1],  x->dims[2],
                            y->dims[1], y->dims[2], w->dims[0], w->dims[1], attrs->down, attrs->across};
}

et_convolution et_convolve_sizes(const et_call *call) {
    return relate(call, ET_COMPUTES_Y, &call->in[0].shape, &call->in[1].shape, &call->out[0].shape);
}

et_convolution et_convolve_transposed_sizes(const et_call *call) {
    return relate(call, ET_COMPUTES_X, &call->out[0].shape, &call->in[1].shape, &call->in[0].shape);
}

et_convolution et_convolve_weight_grad_sizes(const et_call *call) {
    return relate(call, ET_COMPUTES_W, &call->in[0].shape, &call->out[0].shape, &call->in[1].shape);
}

/* ---- Shapes ---- */

static bool slides(et_sliding axis) {
    return axis.stride > 0 && axis.dilation > 0 && axis.before >= 0 && axis.after >= 0;
}

/* Of rank 0 if x and w do not fit together. */
static et_shape convolved_shape(const et_convolve_attrs *attrs, const et_shape *x, const et_shape *w) {
    if (x->rank != 4 || w->rank != 4 || x->dims[3] != w->dims[2] || et_elements(w) < 1 ||
        !slides(attrs->down) || !slides(attrs->across))
        return (et_shape){0};
    int64_t height = et_convolved_size(x->dims[1], w->dims[0], attrs->down);
    int64_t width = et_convolved_size(x->dims[2], w->dims[1], attrs->across);
    return height && width ? ET_SHAPE(ET_F32, x->dims[0], height, width, w->dims[3]) : (et_shape){0};
}

static bool convolves_to(const et_call *call, const et_shape *x, const et_shape *w, const et_shape *y) {
    et_shape expected = convolved_shape(call->attrs, x, w);
    return expected.rank && et_same_dims(&expected, y);
}

static bool bias_fits(const et_call *call) {
    return !call->in[2].shape.rank || et_elements(&call->in[2].shape) == et_width(&call->out[0].shape);
}

static bool convolve_shape(et_call *call) {
    call->out[0].shape = convolved_shape(call->attrs, &call->in[0].shape, &call->in[1].shape);
    return call->out[0].shape.rank && bias_fits(call);
}

static bool transposed_shape(et_call *call) {
    const et_convolve_attrs *attrs = call->attrs;
    const et_shape *y = &call->in[0].shape, *w = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, y->dims[0], attrs->height, attrs->width, w->dims[2]);
    return convolves_to(call, &call->out[0].shape, w, y) && bias_fits(call);
}

static bool weight_grad_shape(et_call *call) {
    const et_convolve_attrs *attrs = call->attrs;
    const et_shape *x = &call->in[0].shape, *y = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->height, attrs->width, et_width(x), et_width(y));
    return convolves_to(call, x, &call->out[0].shape, y);
}

/* Those of the plain sums, however few a kernel needs. */
static double flops_of(const et_shape *w, const et_shape *y) {
    return 2 * (double)et_elements(w) * (double)et_height(y);
}

static double convolve_flops(const et_call *call) {
    return flops_of(&call->in[1].shape, &call->out[0].shape);
}

static double transposed_flops(const et_call *call) {
    return flops_of(&call->in[1].shape, &call->in[0].shape);
}

static double weight_grad_flops(const et_call *call) {
    return flops_of(&call->out[0].shape, &call->in[1].shape);
}

/* ---- References ---- */

/* Of the call's two operands, from `a` and `b` on. */
static double dot(const et_call *call, int64_t a, int64_t b, int64_t b_stride, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += et_element(&call->in[0], a + i) * et_element(&call->in[1], b + i * b_stride);
    return sum;
}

/* The pixel of x that a tap reads for a pixel of y, or -1 in the padding. */
static int64_t pixel_read(const et_convolution *c, int64_t pixel, int64_t tap) {
    int64_t i = pixel / c->y_width % c->y_height, j = pixel % c->y_width;
    i = i * c->down.stride + tap / c->w_width * c->down.dilation - c->down.before;
    j = j * c->across.stride + tap % c->w_width * c->across.dilation - c->across.before;
    if (i < 0 || i >= c->x_height || j < 0 || j >= c->x_width) return -1;
    return (pixel / c->y_width / c->y_height * c->x_height + i) * c->x_width + j;
}

/* The pixel of y for which a tap reads a pixel of x, or -1 if there is none. */
static int64_t pixel_reading(const et_convolution *c, int64_t pixel, int64_t tap) {
    int64_t i = pixel / c->x_width % c->x_height + c->down.before - tap / c->w_width * c->down.dilation;
    int64_t j = pixel % c->x_width + c->across.before - tap % c->w_width * c->across.dilation;
    if (i < 0 || i % c->down.stride || j < 0 || j % c->across.stride) return -1;
    i /= c->down.stride;
    j /= c->across.stride;
    if (i >= c->y_height || j >= c->y_width) return -1;
    return (pixel / c->x_width / c->x_height * c->y_height + i) * c->y_width + j;
}

static void finish_element(const et_call *call, int64_t i, double sum) {
    const et_convolve_attrs *attrs = call->attrs;
    if (call->in[2].data) sum += et_element(&call->in[2], i % et_width(&call->out[0].shape));
    if (attrs->relu && sum < 0) sum = 0;
    if (call->input_count > 3 && call->in[3].data)
        sum = et_element(&call->in[3], i) > 0 ? sum * attrs->gate_scale : 0;
    ((float *)call->out[0].data)[i] = (float)sum;
}

static void convolve_reference(const et_call *call) {
    et_convolution c = et_convolve_sizes(call);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double sum = 0;
        for (int64_t tap = 0; tap < c.w_height * c.w_width; tap++) {
            int64_t pixel = pixel_read(&c, i / c.filters, tap);
            int64_t weight = tap * c.channels * c.filters + i % c.filters;
            if (pixel >= 0) sum += dot(call, pixel * c.channels, weight, c.filters, c.channels);
        }
        finish_element(call, i, sum);
    }
}

static void transposed_reference(const et_call *call) {
    et_convolution c = et_convolve_transposed_sizes(call);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double sum = 0;
        for (int64_t tap = 0; tap < c.w_height * c.w_width; tap++) {
            int64_t pixel = pixel_reading(&c, i / c.channels, tap);
            int64_t weight = (tap * c.channels + i % c.channels) * c.filters;
            if (pixel >= 0) sum += dot(call, pixel * c.filters, weight, 1, c.filters);
        }
        finish_element(call, i, sum);
    }
}

static void weight_grad_reference(const et_call *call) {
    et_convolution c = et_convolve_weight_grad_sizes(call);
    float *dw = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t filter = i % c.filters, channel = i / c.filters % c.channels,
                tap = i / c.filters / c.channels;
        double sum = 0;
        for (int64_t y = 0; y < c.batch * c.y_height * c.y_width; y++) {
            int64_t x = pixel_read(&c, y, tap);
            if (x >= 0)
                sum += et_element(&call->in[0], x * c.channels + channel) *
                       et_element(&call->in[1], y * c.filters + filter);
        }
        dw[i] = (float)sum;
    }
}

/* ---- Gradients and fusion ---- */

static et_convolve_attrs resized(const et_node *node, const int64_t *size) {
    const et_convolve_attrs *attrs = node->attrs;
    return (et_convolve_attrs){attrs->down, attrs->across, .height = size[0], .width = size[1]};
}

/* `x` and `y` are the node's input and its result's gradient, in the roles of et_op_convolve. */
static void parameter_gradients(et_graph *graph, const et_node *node, et_value x, et_value y, et_value dy,
                                et_value *dx) {
    et_value bias = node->inputs[2];
    et_convolve_attrs attrs = resized(node, et_shape_of(graph, node->inputs[1])->dims);
    if (bias != ET_NO_VALUE) dx[2] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, bias), dy);
    dx[1] = ET_APPLY(graph, &et_op_convolve_weight_grad, &attrs, x, y);
}

static void convolve_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_convolve_attrs attrs = resized(node, et_shape_of(graph, node->inputs[0])->dims + 1);
    parameter_gradients(graph, node, node->inputs[0], dy, dy, dx);
    dx[0] = ET_APPLY(graph, &et_op_convolve_input_grad, &attrs, dy, node->inputs[1]);
}

static void transposed_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    parameter_gradients(graph, node, dy, node->inputs[0], dy, dx);
    dx[0] = ET_APPLY(graph, &et_op_convolve, node->attrs, dy, node->inputs[1]);
}

static bool absorb_relu(et_node *node, const et_node *next) {
    const et_activate_attrs *wanted = next->attrs;
    if (next->op != &et_op_activate || wanted->kind != ET_RELU || wanted->dropout.rate > 0) return false;
    ((et_convolve_attrs *)node->attrs)->relu = true;
    return true;
}

static bool absorb_gate(et_node *node, const et_node *next) {
    return et_absorb_gate(node, next, &((et_convolve_attrs *)node->attrs)->gate_scale, 3);
}

/* A first layer makes a large map from a few channels, for little arithmetic. */
static bool is_shallow(const et_graph *graph, et_node *copy) {
    const int64_t deepest = 32; /* products in each sum */
    const size_t least_bytes = 32 << 20;
    return et_height(et_shape_of(graph, copy->inputs[1])) <= deepest &&
           et_bytes(et_shape_of(graph, copy->outputs[0])) >= least_bytes;
}

const et_op et_op_convolve = {
    .name = "convolve",
    .attrs_size = sizeof(et_convolve_attrs),
    .input_count = 3,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = convolve_shape,
    .flops = convolve_flops,
    .reference = convolve_reference,
    .gradient = convolve_gradient,
    .absorb = absorb_relu,
    .replay = is_shallow,
};

const et_op et_op_convolve_transposed = {
    .name = "convolve_transposed",
    .attrs_size = sizeof(et_convolve_attrs),
    .input_count = 3,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = transposed_shape,
    .flops = transposed_flops,
    .reference = transposed_reference,
    .gradient = transposed_gradient,
    .absorb = absorb_relu,
};

const et_op et_op_convolve_input_grad = {
    .name = "convolve_input_grad",
    .attrs_size = sizeof(et_convolve_attrs),
    .input_count = 4,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = transposed_shape,
    .flops = transposed_flops,
    .reference = transposed_reference,
    .absorb = absorb_gate,
};

const et_op et_op_convolve_weight_grad = {
    .name = "convolve_weight_grad",
    .attrs_size = sizeof(et_convolve_attrs),
    .input_count = 2,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = weight_grad_shape,
    .flops = weight_grad_flops,
    .reference = weight_grad_reference,
};
