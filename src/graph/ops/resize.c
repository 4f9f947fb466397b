/* Nearest and bilinear resizing. */
#include "graph/ops/resample.h"

static bool resize_shape(et_call *call) {
    const et_resize_attrs *attrs = call->attrs;
    const et_shape *x = &call->in[0].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, x->dims[0], attrs->height, attrs->width, x->dims[3]);
    return x->rank == 4 && attrs->height > 0 && attrs->width > 0;
}

static double resize_flops(const et_call *call) {
    return 8 * (double)ET_MAX(et_elements(&call->in[0].shape), et_elements(&call->out[0].shape));
}

typedef struct {
    int64_t element;
    double weight;
} corner;

/* One of the four elements of x that element i of y is made of. */
static corner corner_of(const et_call *call, const et_shape *x, const et_shape *y, int64_t i, int which) {
    bool bilinear = ((const et_resize_attrs *)call->attrs)->bilinear, lower = which & 2, right = which & 1;
    int64_t channels = x->dims[3], pixel = i / channels, line = pixel / y->dims[2];
    et_taps down = et_taps_of(line % y->dims[1], y->dims[1], x->dims[1], bilinear);
    et_taps across = et_taps_of(pixel % y->dims[2], y->dims[2], x->dims[2], bilinear);
    int64_t row = line / y->dims[1] * x->dims[1] + (lower ? down.second : down.first);
    return (corner){(row * x->dims[2] + (right ? across.second : across.first)) * channels + i % channels,
                    (lower ? down.weight : 1.0 - down.weight) *
                        (right ? across.weight : 1.0 - across.weight)};
}

static void resize_reference(const et_call *call) {
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double sum = 0;
        for (int which = 0; which < 4; which++) {
            corner from = corner_of(call, &call->in[0].shape, &call->out[0].shape, i, which);
            sum += from.weight * ((const float *)call->in[0].data)[from.element];
        }
        ((float *)call->out[0].data)[i] = (float)sum;
    }
}

static void resize_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_shape *x = et_shape_of(graph, node->inputs[0]);
    et_resize_attrs attrs = {x->dims[1], x->dims[2], ((const et_resize_attrs *)node->attrs)->bilinear};
    dx[0] = ET_APPLY(graph, &et_op_resize_grad, &attrs, dy);
}

const et_op et_op_resize = {
    .name = "resize",
    .attrs_size = sizeof(et_resize_attrs),
    .input_count = 1,
    .shape = resize_shape,
    .flops = resize_flops,
    .reference = resize_reference,
    .gradient = resize_gradient,
};

static void resize_grad_reference(const et_call *call) {
    float *dx = memset(call->out[0].data, 0, et_bytes(&call->out[0].shape));
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        for (int which = 0; which < 4; which++) {
            corner to = corner_of(call, &call->out[0].shape, &call->in[0].shape, i, which);
            dx[to.element] += (float)(to.weight * ((const float *)call->in[0].data)[i]);
        }
    }
}

const et_op et_op_resize_grad = {
    .name = "resize_grad",
    .attrs_size = sizeof(et_resize_attrs),
    .input_count = 1,
    .shape = resize_shape,
    .flops = resize_flops,
    .reference = resize_grad_reference,
};
