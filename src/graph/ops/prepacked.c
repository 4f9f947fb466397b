#include "graph/ops/prepacked.h"

static bool panels_shape(et_call *call) {
    const et_shape *w = &call->in[0].shape;
    bool transposed = *(const int *)call->attrs;
    call->out[0].shape = et_panels_shape(w->dims[transposed], w->dims[!transposed]);
    return w->rank == 2;
}

static void panels_reference(const et_call *call) {
    bool transposed = *(const int *)call->attrs;
    int64_t inputs = call->in[0].shape.dims[transposed], outputs = call->in[0].shape.dims[!transposed];
    const float *w = call->in[0].data;
    float *panels = memset(call->out[0].data, 0, et_bytes(&call->out[0].shape));
    for (int64_t k = 0; k < inputs; k++)
        for (int64_t n = 0; n < outputs; n++)
            panels[et_panel_element(inputs, k, n)] = w[transposed ? n * inputs + k : k * outputs + n];
}

const et_op et_op_prepack = {
    .name = "prepack",
    .attrs_size = sizeof(int),
    .input_count = 1,
    .shape = panels_shape,
    .reference = panels_reference,
};

static bool dense_shape(et_call *call) {
    const et_dense_prepacked_attrs *attrs = call->attrs;
    const et_shape *x = &call->in[0].shape, *bias = &call->in[2].shape;
    et_shape panels = et_panels_shape(et_width(x), attrs->width);
    call->out[0].shape = et_with_width(x, attrs->width);
    return et_same_dims(&call->in[1].shape, &panels) && (!bias->rank || et_elements(bias) == attrs->width);
}

static double dense_flops(const et_call *call) {
    return 2 * (double)et_elements(&call->in[0].shape) * (double)et_width(&call->out[0].shape);
}

static void dense_reference(const et_call *call) {
    const et_dense_prepacked_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *panels = call->in[1].data, *bias = call->in[2].data;
    float *y = call->out[0].data;
    int64_t inputs = et_width(&call->in[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        int64_t row = i / attrs->width, n = i % attrs->width;
        double sum = bias ? bias[n] : 0;
        for (int64_t k = 0; k < inputs; k++)
            sum += (double)x[row * inputs + k] * panels[et_panel_element(inputs, k, n)];
        y[i] = attrs->relu && sum < 0 ? 0 : (float)sum;
    }
}

const et_op et_op_dense_prepacked = {
    .name = "dense_prepacked",
    .attrs_size = sizeof(et_dense_prepacked_attrs),
    .input_count = 3,
    .shape = dense_shape,
    .flops = dense_flops,
    .reference = dense_reference,
};
