/* Pooling. Each op relates the cells of a large image to the windows that are a small one's pixels. */
#include "graph/ops/resample.h"

#include <math.h>

static et_shape pooled(const et_shape *large, const et_pool_attrs *attrs) {
    return ET_SHAPE(ET_F32, large->dims[0], et_pooled_size(large->dims[1], attrs->down),
                    et_pooled_size(large->dims[2], attrs->across), large->dims[3]);
}

static et_shape places_of(const et_shape *small) {
    et_shape places = et_with_width(small, (et_width(small) + 3) / 4);
    places.dtype = ET_I32;
    return places;
}

static int64_t window_cells(const et_pool_attrs *attrs) {
    return attrs->down.size * attrs->across.size;
}

static bool shrinking_shape(et_call *call) {
    call->out[0].shape = pooled(&call->in[0].shape, call->attrs);
    return call->in[0].shape.rank == 4 && et_elements(&call->out[0].shape) > 0;
}

static bool growing_shape(et_call *call) {
    const et_pool_attrs *attrs = call->attrs;
    const et_shape *small = &call->in[0].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, small->dims[0], attrs->height, attrs->width, small->dims[3]);
    et_shape expected = pooled(&call->out[0].shape, attrs);
    return et_same_dims(small, &expected);
}

static double pool_flops(const et_call *call) {
    int64_t windows = ET_MIN(et_elements(&call->in[0].shape), et_elements(&call->out[0].shape));
    return 2 * (double)windows * (double)window_cells(call->attrs);
}

/* The element of `large` at a place of window i, or -1 in the padding. */
static int64_t cell(const et_shape *large, const et_pool_attrs *attrs, int64_t i, int64_t place) {
    et_shape small = pooled(large, attrs);
    if (!small.dims[1] || !small.dims[2]) return -1;
    int64_t channels = large->dims[3], pixel = i / channels, line = pixel / small.dims[2];
    int64_t row =
        line % small.dims[1] * attrs->down.stride - attrs->down.padding + place / attrs->across.size;
    int64_t column =
        pixel % small.dims[2] * attrs->across.stride - attrs->across.padding + place % attrs->across.size;
    if (row < 0 || row >= large->dims[1] || column < 0 || column >= large->dims[2]) return -1;
    return ((line / small.dims[1] * large->dims[1] + row) * large->dims[2] + column) * channels +
           i % channels;
}

static uint8_t *place_of(const et_tensor *places, const et_shape *image, int64_t i) {
    return (uint8_t *)places->data + i / et_width(image) * 4 * et_width(&places->shape) + i % et_width(image);
}

/* The attrs of a gradient that gives the node's input back. */
static et_pool_attrs towards_input(const et_graph *graph, const et_node *node) {
    et_pool_attrs attrs = *(const et_pool_attrs *)node->attrs;
    attrs.height = et_shape_of(graph, node->inputs[0])->dims[1];
    attrs.width = et_shape_of(graph, node->inputs[0])->dims[2];
    return attrs;
}

/* ---- Maxima ---- */

static bool max_pool_shape(et_call *call) {
    bool fits = shrinking_shape(call);
    call->out[1].shape = places_of(&call->out[0].shape);
    return fits && window_cells(call->attrs) <= ET_MOST_PLACES;
}

static void max_pool_reference(const et_call *call) {
    const et_shape *large = &call->in[0].shape;
    const float *x = call->in[0].data;
    memset(call->out[1].data, 0, et_bytes(&call->out[1].shape));
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t best = -1;
        for (int64_t place = 0; place < window_cells(call->attrs); place++) {
            int64_t at = cell(large, call->attrs, i, place);
            if (at < 0 || (best >= 0 && !(x[at] > x[best]) && !isnan(x[at]))) continue;
            best = at;
            *place_of(&call->out[1], large, i) = (uint8_t)place;
        }
        ((float *)call->out[0].data)[i] = x[best];
    }
}

static void max_pool_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_pool_attrs attrs = towards_input(graph, node);
    dx[0] = ET_APPLY(graph, &et_op_unpool, &attrs, dy, node->outputs[1]);
}

const et_op et_op_max_pool = {
    .name = "max_pool",
    .attrs_size = sizeof(et_pool_attrs),
    .input_count = 1,
    .shape = max_pool_shape,
    .flops = pool_flops,
    .reference = max_pool_reference,
    .gradient = max_pool_gradient,
};

static bool unpool_shape(et_call *call) {
    et_shape places = places_of(&call->in[0].shape);
    return growing_shape(call) && et_same_dims(&places, &call->in[1].shape);
}

static void unpool_reference(const et_call *call) {
    const et_shape *large = &call->out[0].shape;
    float *x = memset(call->out[0].data, 0, et_bytes(large));
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        x[cell(large, call->attrs, i, *place_of(&call->in[1], large, i))] +=
            ((const float *)call->in[0].data)[i];
}

static void unpool_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_unpool_grad, node->attrs, dy, node->inputs[1]);
}

static bool as_it_is(const et_graph *graph, et_node *copy) {
    (void)graph;
    (void)copy;
    return true;
}

const et_op et_op_unpool = {
    .name = "unpool",
    .attrs_size = sizeof(et_pool_attrs),
    .input_count = 2,
    .shape = unpool_shape,
    .flops = pool_flops,
    .reference = unpool_reference,
    .gradient = unpool_gradient,
    .replay = as_it_is,
};

static void unpool_grad_reference(const et_call *call) {
    const et_shape *large = &call->in[0].shape;
    const float *x = call->in[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++)
        ((float *)call->out[0].data)[i] = x[cell(large, call->attrs, i, *place_of(&call->in[1], large, i))];
}

const et_op et_op_unpool_grad = {
    .name = "unpool_grad",
    .attrs_size = sizeof(et_pool_attrs),
    .input_count = 2,
    .shape = shrinking_shape,
    .flops = pool_flops,
    .reference = unpool_grad_reference,
};

/* ---- Averages ---- */

static void average_pool_reference(const et_call *call) {
    const float *x = call->in[0].data;
    int64_t cells = window_cells(call->attrs);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double sum = 0;
        for (int64_t place = 0; place < cells; place++) {
            int64_t at = cell(&call->in[0].shape, call->attrs, i, place);
            if (at >= 0) sum += x[at];
        }
        ((float *)call->out[0].data)[i] = (float)(sum / (double)cells);
    }
}

static void average_pool_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_pool_attrs attrs = towards_input(graph, node);
    dx[0] = ET_APPLY(graph, &et_op_average_pool_grad, &attrs, dy);
}

const et_op et_op_average_pool = {
    .name = "average_pool",
    .attrs_size = sizeof(et_pool_attrs),
    .input_count = 1,
    .shape = shrinking_shape,
    .flops = pool_flops,
    .reference = average_pool_reference,
    .gradient = average_pool_gradient,
};

static void average_pool_grad_reference(const et_call *call) {
    const float *dy = call->in[0].data;
    float *dx = memset(call->out[0].data, 0, et_bytes(&call->out[0].shape));
    int64_t cells = window_cells(call->attrs);
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        for (int64_t place = 0; place < cells; place++) {
            int64_t at = cell(&call->out[0].shape, call->attrs, i, place);
            if (at >= 0) dx[at] += dy[i] / (float)cells;
        }
    }
}

const et_op et_op_average_pool_grad = {
    .name = "average_pool_grad",
    .attrs_size = sizeof(et_pool_attrs),
    .input_count = 1,
    .shape = growing_shape,
    .flops = pool_flops,
    .reference = average_pool_grad_reference,
};
