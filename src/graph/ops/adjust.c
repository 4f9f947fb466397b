#include "graph/ops/adjust.h"

#include "graph/ops/sparse.h"

#include <math.h>

static bool pair_shape(et_call *call) {
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void blend_reference(const et_call *call) {
    et_blend_attrs blend = et_blend_of(call);
    const float *x = call->in[0].data;
    float *into = call->in[1].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        into[i] = blend.keep * into[i] + blend.take * x[i];
}

const et_op et_op_blend = {
    .name = "blend",
    .attrs_size = sizeof(et_blend_attrs),
    .input_count = 3,
    .updates = ET_INPUT(1),
    .shape = pair_shape,
    .reference = blend_reference,
};

static bool penalise_shape(et_call *call) {
    return pair_shape(call) && et_marks_fit(&call->in[1], &call->in[2]);
}

static void penalise_reference(const et_call *call) {
    const et_penalty_attrs *penalty = call->attrs;
    const float *weights = call->in[0].data;
    float *gradient = call->in[1].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        double sign = (weights[i] > 0) - (weights[i] < 0);
        double before = et_gradient_at(&call->in[1], &call->in[2], i);
        gradient[i] = (float)(before + penalty->l1 * sign + 2.0 * penalty->l2 * weights[i]);
    }
    if (call->in[2].data) memset(call->in[2].data, 0xff, et_bytes(&call->in[2].shape));
}

const et_op et_op_penalise = {
    .name = "penalise",
    .attrs_size = sizeof(et_penalty_attrs),
    .input_count = 3,
    .updates = ET_INPUT(1) | ET_INPUT(2),
    .shape = penalise_shape,
    .reference = penalise_reference,
};

static bool sum_squares_shape(et_call *call) {
    call->out[0].shape = ET_SHAPE(ET_F32, ET_NORM_PARTS);
    return call->in[0].shape.dtype == ET_F32 && et_marks_fit(&call->in[0], &call->in[1]);
}

static void sum_squares_reference(const et_call *call) {
    float *sums = call->out[0].data;
    int64_t count = et_elements(&call->in[0].shape);
    for (int64_t part = 0; part < ET_NORM_PARTS; part++) {
        double sum = 0;
        for (int64_t i = count * part / ET_NORM_PARTS; i < count * (part + 1) / ET_NORM_PARTS; i++)
            sum += pow(et_gradient_at(&call->in[0], &call->in[1], i), 2);
        sums[part] = (float)sum;
    }
}

const et_op et_op_sum_squares = {
    .name = "sum_squares",
    .input_count = 2,
    .shape = sum_squares_shape,
    .reference = sum_squares_reference,
};

static bool clip_shape(et_call *call) {
    return (!call->in[1].shape.rank || et_elements(&call->in[1].shape) == ET_NORM_PARTS) &&
           et_marks_fit(&call->in[0], &call->in[2]);
}

static void clip_reference(const et_call *call) {
    const et_clip_attrs *limits = call->attrs;
    const float *squares = call->in[1].data;
    float *gradient = call->in[0].data;
    double sum = 0;
    for (int part = 0; squares && part < ET_NORM_PARTS; part++) sum += squares[part];
    double scale = squares ? fmin(1, limits->norm / (sqrt(sum) + 1e-6)) : 1;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        if (et_is_held(&call->in[0], &call->in[2], i) && isfinite(gradient[i]))
            gradient[i] = (float)fmin(fmax(gradient[i] * scale, -limits->value), limits->value);
}

const et_op et_op_clip = {
    .name = "clip",
    .attrs_size = sizeof(et_clip_attrs),
    .input_count = 3,
    .updates = ET_INPUT(0),
    .shape = clip_shape,
    .reference = clip_reference,
};
