#include "graph/ops/dense.h"

#include "graph/ops/layout.h"
#include "graph/ops/reference.h"

/* Row r of x meets matrix r % members. */
typedef struct {
    int64_t members, inputs, outputs;
} layer_sizes;

static layer_sizes sizes_of(const et_shape *w) {
    return (layer_sizes){w->rank == 3 ? w->dims[0] : 1, w->dims[w->rank - 2], w->dims[w->rank - 1]};
}

static bool members_match(const et_shape *x, const et_shape *w) {
    return w->rank == 2 || (w->rank == 3 && x->rank == 3 && x->dims[1] == w->dims[0]);
}

static bool dense_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *w = &call->in[1].shape, *bias = &call->in[2].shape;
    if (!members_match(x, w)) return false;
    layer_sizes sizes = sizes_of(w);
    call->out[0].shape = et_with_width(x, sizes.outputs);
    return et_width(x) == sizes.inputs && (!bias->rank || et_elements(bias) == sizes.members * sizes.outputs);
}

/* Each element of the first operand meets one row of the result's width. */
static double product_flops(const et_call *call) {
    return 2 * (double)et_elements(&call->in[0].shape) * (double)et_width(&call->out[0].shape);
}

static void dense_reference(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    const et_tensor *x = &call->in[0], *w = &call->in[1], *bias = &call->in[2];
    layer_sizes sizes = sizes_of(&w->shape);
    et_mask mask = et_mask_of(attrs->dropout, call->in[3].data, &call->out[0].shape);
    float *y = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t row = i / sizes.outputs, n = i % sizes.outputs, member = row % sizes.members;
        double sum = bias->data ? et_element(bias, member * sizes.outputs + n) : 0;
        for (int64_t k = 0; k < sizes.inputs; k++)
            sum += et_element(x, row * sizes.inputs + k) *
                   et_element(w, (member * sizes.inputs + k) * sizes.outputs + n);
        if (attrs->kind == ET_RELU && sum < 0) sum = 0;
        y[i] = (float)(sum * et_mask_factor(&mask, i));
    }
}

static void dense_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_value x = node->inputs[0], w = node->inputs[1], bias = node->inputs[2];
    if (bias != ET_NO_VALUE) dx[2] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, bias), dy);
    dx[1] = ET_APPLY(graph, &et_op_dense_weight_grad, et_shape_of(graph, w), x, dy);
    dx[0] = ET_APPLY(graph, &et_op_dense_input_grad, NULL, dy, w);
}

static bool dense_absorb(et_node *node, const et_node *next) {
    return et_absorb_activation(node, next, node->attrs, 3);
}

const et_op et_op_dense = {
    .name = "dense",
    .attrs_size = sizeof(et_activate_attrs),
    .input_count = 4,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = dense_shape,
    .flops = product_flops,
    .zeros = et_activation_zeros,
    .reference = dense_reference,
    .gradient = dense_gradient,
    .absorb = dense_absorb,
};

static bool input_grad_shape(et_call *call) {
    const et_shape *dy = &call->in[0].shape, *w = &call->in[1].shape;
    if (!members_match(dy, w)) return false;
    call->out[0].shape = et_with_width(dy, sizes_of(w).inputs);
    return et_width(dy) == et_width(w);
}

static double input_grad_zeros(const et_call *call) {
    return call->in[2].zeros;
}

static void input_grad_reference(const et_call *call) {
    const et_input_grad_attrs *attrs = call->attrs;
    const et_tensor *dy = &call->in[0], *w = &call->in[1], *gate = &call->in[2];
    layer_sizes sizes = sizes_of(&w->shape);
    float *dx = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t row = i / sizes.inputs, k = i % sizes.inputs, member = row % sizes.members;
        double sum = 0;
        for (int64_t n = 0; n < sizes.outputs; n++)
            sum += et_element(dy, row * sizes.outputs + n) *
                   et_element(w, (member * sizes.inputs + k) * sizes.outputs + n);
        if (gate->data) sum = et_element(gate, i) > 0 ? sum * attrs->gate_scale : 0;
        dx[i] = (float)sum;
    }
}

static bool input_grad_absorb(et_node *node, const et_node *next) {
    return et_absorb_gate(node, next, &((et_input_grad_attrs *)node->attrs)->gate_scale, 2);
}

const et_op et_op_dense_input_grad = {
    .name = "dense_input_grad",
    .attrs_size = sizeof(et_input_grad_attrs),
    .input_count = 3,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = input_grad_shape,
    .flops = product_flops,
    .zeros = input_grad_zeros,
    .reference = input_grad_reference,
    .absorb = input_grad_absorb,
};

static bool weight_grad_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *dy = &call->in[1].shape, *w = call->attrs;
    call->out[0].shape = *w;
    return members_match(x, w) && et_height(x) == et_height(dy) && et_width(x) == sizes_of(w).inputs &&
           et_width(dy) == et_width(w);
}

static void weight_grad_reference(const et_call *call) {
    const et_tensor *x = &call->in[0], *dy = &call->in[1];
    layer_sizes sizes = sizes_of(&call->out[0].shape);
    float *dw = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t n = i % sizes.outputs, k = i / sizes.outputs % sizes.inputs;
        double sum = 0;
        for (int64_t row = i / sizes.outputs / sizes.inputs; row < et_height(&x->shape); row += sizes.members)
            sum += et_element(x, row * sizes.inputs + k) * et_element(dy, row * sizes.outputs + n);
        dw[i] = (float)sum;
    }
}

const et_op et_op_dense_weight_grad = {
    .name = "dense_weight_grad",
    .attrs_size = sizeof(et_shape),
    .input_count = 2,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = weight_grad_shape,
    .flops = product_flops,
    .reference = weight_grad_reference,
};
