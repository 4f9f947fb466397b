#include "graph/ops/layout.h"

static double one_per_input_element(const et_call *call) {
    return (double)et_elements(&call->in[0].shape);
}

static bool add_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void add_reference(const et_call *call) {
    const float *a = call->in[0].data, *b = call->in[1].data;
    float *sum = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) sum[i] = a[i] + b[i];
}

static void add_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    (void)graph, (void)node;
    dx[0] = dx[1] = dy;
}

const et_op et_op_add = {
    .name = "add",
    .input_count = 2,
    .overwrites = ET_INPUT(0) | ET_INPUT(1),
    .shape = add_shape,
    .flops = one_per_input_element,
    .reference = add_reference,
    .gradient = add_gradient,
};

et_value et_add(et_graph *graph, et_value a, et_value b) {
    if (a == ET_NO_VALUE) return b;
    return b == ET_NO_VALUE ? a : ET_APPLY(graph, &et_op_add, NULL, a, b);
}

static bool sum_rows_shape(et_call *call) {
    call->out[0].shape = *(const et_shape *)call->attrs;
    int64_t width = et_elements(&call->out[0].shape);
    return width > 0 && et_elements(&call->in[0].shape) % width == 0;
}

static void sum_rows_reference(const et_call *call) {
    const float *x = call->in[0].data;
    float *sums = call->out[0].data;
    int64_t width = et_elements(&call->out[0].shape);
    for (int64_t column = 0; column < width; column++) {
        double sum = 0;
        for (int64_t i = column; i < et_elements(&call->in[0].shape); i += width) sum += x[i];
        sums[column] = (float)sum;
    }
}

const et_op et_op_sum_rows = {
    .name = "sum_rows",
    .attrs_size = sizeof(et_shape),
    .input_count = 1,
    .shape = sum_rows_shape,
    .flops = one_per_input_element,
    .reference = sum_rows_reference,
};

static bool concat_shape(et_call *call) {
    int64_t width = 0;
    for (int i = 0; i < call->input_count; i++) {
        if (et_height(&call->in[i].shape) != et_height(&call->in[0].shape)) return false;
        width += et_width(&call->in[i].shape);
    }
    call->out[0].shape = et_with_width(&call->in[0].shape, width);
    return true;
}

static double concat_zeros(const et_call *call) {
    double columns = 0;
    for (int i = 0; i < call->input_count; i++)
        columns += call->in[i].zeros * (double)et_width(&call->in[i].shape);
    return columns / (double)et_width(&call->out[0].shape);
}

static void concat_reference(const et_call *call) {
    float *next = call->out[0].data;
    for (int64_t row = 0; row < et_height(&call->out[0].shape); row++) {
        for (int i = 0; i < call->input_count; i++) {
            const float *part = call->in[i].data;
            int64_t width = et_width(&call->in[i].shape);
            for (int64_t column = 0; column < width; column++) *next++ = part[row * width + column];
        }
    }
}

static void concat_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_slice_attrs slice = {0};
    for (int i = 0; i < node->input_count; i++) {
        slice = (et_slice_attrs){slice.first + slice.width, et_width(et_shape_of(graph, node->inputs[i]))};
        dx[i] = ET_APPLY(graph, &et_op_slice, &slice, dy);
    }
}

const et_op et_op_concat = {
    .name = "concat",
    .shape = concat_shape,
    .zeros = concat_zeros,
    .reference = concat_reference,
    .gradient = concat_gradient,
};

et_value et_concat(et_graph *graph, const et_value *parts, int count) {
    if (count == 0) return ET_NO_VALUE;
    return count == 1 ? parts[0] : et_graph_add(graph, &et_op_concat, NULL, parts, count)->outputs[0];
}

static bool slice_shape(et_call *call) {
    const et_slice_attrs *slice = call->attrs;
    call->out[0].shape = et_with_width(&call->in[0].shape, slice->width);
    return slice->first + slice->width <= et_width(&call->in[0].shape);
}

static void slice_reference(const et_call *call) {
    const et_slice_attrs *slice = call->attrs;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++)
        y[i] = x[i / slice->width * et_width(&call->in[0].shape) + slice->first + i % slice->width];
}

static void slice_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_slice_attrs whole = *(const et_slice_attrs *)node->attrs;
    whole.width = et_width(et_shape_of(graph, node->inputs[0]));
    dx[0] = ET_APPLY(graph, &et_op_slice_grad, &whole, dy);
}

const et_op et_op_slice = {
    .name = "slice",
    .attrs_size = sizeof(et_slice_attrs),
    .input_count = 1,
    .shape = slice_shape,
    .reference = slice_reference,
    .gradient = slice_gradient,
};

static bool slice_grad_shape(et_call *call) {
    const et_slice_attrs *whole = call->attrs;
    call->out[0].shape = et_with_width(&call->in[0].shape, whole->width);
    return whole->first + et_width(&call->in[0].shape) <= whole->width;
}

static void slice_grad_reference(const et_call *call) {
    const et_slice_attrs *whole = call->attrs;
    const float *dy = call->in[0].data;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    memset(dx, 0, et_bytes(&call->out[0].shape));
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        dx[i / width * whole->width + whole->first + i % width] = dy[i];
}

const et_op et_op_slice_grad = {
    .name = "slice_grad",
    .attrs_size = sizeof(et_slice_attrs),
    .input_count = 1,
    .shape = slice_grad_shape,
    .reference = slice_grad_reference,
};

static bool narrow_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    call->out[0].shape.dtype = *(const et_dtype *)call->attrs;
    return call->in[0].shape.dtype == ET_F32;
}

static void narrow_reference(const et_call *call) {
    const float *x = call->in[0].data;
    const et_tensor *y = &call->out[0];
    for (int64_t i = 0; i < et_elements(&y->shape); i++) {
        if (y->shape.dtype == ET_BF16)
            ((uint16_t *)y->data)[i] = et_bf16_from_float(x[i]);
        else
            ((float *)y->data)[i] = et_float_from_bf16(et_bf16_from_float(x[i]));
    }
}

const et_op et_op_narrow = {
    .name = "narrow",
    .attrs_size = sizeof(et_dtype),
    .input_count = 1,
    .shape = narrow_shape,
    .reference = narrow_reference,
};
