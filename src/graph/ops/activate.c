#include "graph/ops/activate.h"

#include "graph/ops/reference.h"

#include <math.h>

typedef struct {
    double value, slope;
} point;

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static point exponential_linear(double x, double alpha, double scale) {
    return x > 0 ? (point){scale * x, scale} : (point){scale * alpha * expm1(x), scale * alpha * exp(x)};
}

static point hard_sigmoid(double x) {
    return (point){fmin(fmax(x / 6 + 0.5, 0), 1), fabs(x) < 3 ? 1.0 / 6 : 0};
}

/* x * gate(x) */
static point gated(double x, point gate) {
    return (point){x * gate.value, gate.value + x * gate.slope};
}

static point evaluate(et_activation kind, double x) {
    double s = et_sigmoid(x), t = tanh(kind == ET_MISH ? softplus(x) : x);
    switch (kind) {
    case ET_RELU: return (point){x < 0 ? 0 : x, x > 0};
    case ET_RELU6: return (point){fmin(fmax(x, 0), 6), x > 0 && x < 6};
    case ET_LEAKY_RELU: return x > 0 ? (point){x, 1} : (point){ET_LEAKY_SLOPE * x, ET_LEAKY_SLOPE};
    case ET_ELU: return exponential_linear(x, 1, 1);
    case ET_SELU: return exponential_linear(x, ET_SELU_ALPHA, ET_SELU_SCALE);
    case ET_SIGMOID: return (point){s, s * (1 - s)};
    case ET_LOG_SIGMOID: return (point){-softplus(-x), 1 - s};
    case ET_TANH: return (point){t, 1 - t * t};
    case ET_SOFTPLUS: return (point){softplus(x), s};
    case ET_GELU: return gated(x, (point){erfc(-x * M_SQRT1_2) / 2, exp(-x * x / 2) / sqrt(2 * M_PI)});
    case ET_SILU: return gated(x, (point){s, s * (1 - s)});
    case ET_MISH: return gated(x, (point){t, (1 - t * t) * s});
    case ET_HARD_SIGMOID: return hard_sigmoid(x);
    case ET_HARD_SWISH: return gated(x, hard_sigmoid(x));
    default: return (point){x, 1};
    }
}

static bool activate_shape(et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    call->out[0].shape = call->in[0].shape;
    return attrs->dropout.rate == 0 || call->in[call->input_count - 1].shape.rank;
}

static double activate_flops(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    int per_element = (attrs->kind <= ET_LEAKY_RELU ? 2 : 40) + (attrs->dropout.rate > 0 ? 16 : 0);
    return (double)(per_element * et_elements(&call->out[0].shape));
}

double et_activation_zeros(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    return 1 - (attrs->kind == ET_RELU ? 0.5 : 1) * (1 - attrs->dropout.rate);
}

static void activate_reference(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    et_mask mask = et_mask_of(attrs->dropout, call->in[1].data, &call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++)
        y[i] = (float)(evaluate(attrs->kind, x[i]).value * et_mask_factor(&mask, i));
}

static void activate_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_activate_attrs *attrs = node->attrs;
    et_value saved = attrs->kind == ET_RELU ? node->outputs[0] : node->inputs[0];
    dx[0] = ET_APPLY(graph, &et_op_activate_grad, attrs, dy, attrs->kind == ET_IDENTITY ? ET_NO_VALUE : saved,
                     node->inputs[1]);
}

const et_op et_op_activate = {
    .name = "activate",
    .attrs_size = sizeof(et_activate_attrs),
    .input_count = 2,
    .overwrites = ET_INPUT(0),
    .shape = activate_shape,
    .flops = activate_flops,
    .zeros = et_activation_zeros,
    .reference = activate_reference,
    .gradient = activate_gradient,
};

static void activate_grad_reference(const et_call *call) {
    const et_activate_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data, *saved = call->in[1].data;
    float *dx = call->out[0].data;
    et_mask mask = et_mask_of(attrs->dropout, call->in[2].data, &call->out[0].shape);
    for (int64_t i = 0; i < et_elements(&call->out[0].shape); i++) {
        double factor = attrs->kind == ET_RELU ? mask.scale : et_mask_factor(&mask, i);
        dx[i] = (float)(dy[i] * factor * evaluate(attrs->kind, saved ? saved[i] : 0).slope);
    }
}

const et_op et_op_activate_grad = {
    .name = "activate_grad",
    .attrs_size = sizeof(et_activate_attrs),
    .input_count = 3,
    .overwrites = ET_INPUT(0),
    .shape = activate_shape,
    .flops = activate_flops,
    .zeros = et_activation_zeros,
    .reference = activate_grad_reference,
};

bool et_absorb_activation(et_node *node, const et_node *next, et_activate_attrs *own, int draw) {
    const et_activate_attrs *wanted = next->attrs;
    if (next->op != &et_op_activate || own->kind != ET_IDENTITY || own->dropout.rate > 0) return false;
    if (wanted->kind != ET_IDENTITY && wanted->kind != ET_RELU) return false;
    *own = *wanted;
    node->inputs[draw] = next->inputs[1];
    return true;
}

bool et_absorb_gate(et_node *node, const et_node *next, float *scale, int gate) {
    const et_activate_attrs *wanted = next->attrs;
    if (next->op != &et_op_activate_grad || wanted->kind != ET_RELU || node->inputs[gate] != ET_NO_VALUE)
        return false;
    *scale = 1 / (1 - wanted->dropout.rate);
    node->inputs[gate] = next->inputs[1];
    return true;
}
