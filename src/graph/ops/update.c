/* The optimizers. */
#include "graph/ops/sparse.h"

#include <math.h>

#define OPTIMIZER_UPDATES (~(ET_INPUT(ET_UPDATE_GRADIENT) | ET_INPUT(ET_UPDATE_MARKS)))

static bool optimizer_shape(et_call *call) {
    for (int i = ET_UPDATE_WEIGHTS; i < ET_UPDATE_MARKS; i++)
        if (call->in[i].shape.rank && !et_same_dims(&call->in[i].shape, &call->in[0].shape)) return false;
    return call->in[ET_UPDATE_STATE].shape.rank && call->in[ET_UPDATE_WEIGHTS].shape.rank &&
           et_marks_fit(&call->in[ET_UPDATE_GRADIENT], &call->in[ET_UPDATE_MARKS]);
}

static double optimizer_flops(const et_call *call) {
    return 16 * (double)et_elements(&call->in[0].shape);
}

static double gradient_at(const et_call *call, int64_t element) {
    return et_gradient_at(&call->in[ET_UPDATE_GRADIENT], &call->in[ET_UPDATE_MARKS], element);
}

static double store(float *place, double value, et_update_state *state) {
    *place = (float)value;
    if (!isfinite(*place)) state->diverged = 1;
    return value;
}

static void sgd_reference(const et_call *call) {
    const et_sgd_attrs *sgd = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *velocity = call->in[ET_UPDATE_MOMENTS].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        double g = gradient_at(call, i) + sgd->weight_decay * weights[i];
        if (velocity) {
            double v = state->step == 1 ? g : sgd->momentum * velocity[i] + (1 - sgd->dampening) * g;
            store(&velocity[i], v, state);
            g = sgd->nesterov ? g + sgd->momentum * v : v;
        }
        store(&weights[i], weights[i] - state->learning_rate * g, state);
    }
}

const et_op et_op_sgd = {
    .name = "sgd",
    .attrs_size = sizeof(et_sgd_attrs),
    .input_count = ET_UPDATE_MARKS + 1,
    .updates = OPTIMIZER_UPDATES,
    .shape = optimizer_shape,
    .flops = optimizer_flops,
    .reference = sgd_reference,
};

static void adam_reference(const et_call *call) {
    const et_adam_attrs *adam = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data;
    float *mean = moments[0].data, *square = moments[1].data, *largest = moments[2].data;
    double rate = state->learning_rate, step = (double)state->step;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        double w = weights[i], g = gradient_at(call, i);
        if (adam->decoupled)
            w *= 1 - rate * adam->weight_decay;
        else
            g += adam->weight_decay * w;
        double m = store(&mean[i], adam->beta1 * mean[i] + (1 - adam->beta1) * g, state);
        double v = store(&square[i], adam->beta2 * square[i] + (1 - adam->beta2) * g * g, state);
        if (largest) v = store(&largest[i], fmax(largest[i], v), state);
        m /= 1 - pow(adam->beta1, step);
        v /= 1 - pow(adam->beta2, step);
        store(&weights[i], w - rate * m / (sqrt(v) + adam->epsilon), state);
    }
}

const et_op et_op_adam = {
    .name = "adam",
    .attrs_size = sizeof(et_adam_attrs),
    .input_count = ET_UPDATE_MARKS + 1,
    .updates = OPTIMIZER_UPDATES,
    .shape = optimizer_shape,
    .flops = optimizer_flops,
    .reference = adam_reference,
};

static void sparse_adam_reference(const et_call *call) {
    const et_adam_attrs *adam = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *mean = moments[0].data, *square = moments[1].data;
    double step = (double)state->step;
    double rate = state->learning_rate * sqrt(1 - pow(adam->beta2, step)) / (1 - pow(adam->beta1, step));
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        if (!et_is_held(&call->in[ET_UPDATE_GRADIENT], &call->in[ET_UPDATE_MARKS], i)) continue;
        double g = gradient_at(call, i);
        double m = store(&mean[i], adam->beta1 * mean[i] + (1 - adam->beta1) * g, state);
        double v = store(&square[i], adam->beta2 * square[i] + (1 - adam->beta2) * g * g, state);
        store(&weights[i], weights[i] - rate * m / (sqrt(v) + adam->epsilon), state);
    }
}

const et_op et_op_sparse_adam = {
    .name = "sparse_adam",
    .attrs_size = sizeof(et_adam_attrs),
    .input_count = ET_UPDATE_MARKS + 1,
    .updates = OPTIMIZER_UPDATES,
    .shape = optimizer_shape,
    .reference = sparse_adam_reference,
};

static void rmsprop_reference(const et_call *call) {
    const et_rmsprop_attrs *rms = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *square = moments[0].data;
    float *mean = rms->centered ? moments[1].data : NULL, *velocity = moments[1 + rms->centered].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        double g = gradient_at(call, i) + rms->weight_decay * weights[i];
        double v = store(&square[i], rms->alpha * square[i] + (1 - rms->alpha) * g * g, state);
        if (mean) v -= pow(store(&mean[i], rms->alpha * mean[i] + (1 - rms->alpha) * g, state), 2);
        double change = g / (sqrt(v < 0 ? 0 : v) + rms->epsilon);
        if (velocity) change = store(&velocity[i], rms->momentum * velocity[i] + change, state);
        store(&weights[i], weights[i] - state->learning_rate * change, state);
    }
}

const et_op et_op_rmsprop = {
    .name = "rmsprop",
    .attrs_size = sizeof(et_rmsprop_attrs),
    .input_count = ET_UPDATE_MARKS + 1,
    .updates = OPTIMIZER_UPDATES,
    .shape = optimizer_shape,
    .flops = optimizer_flops,
    .reference = rmsprop_reference,
};

static void adagrad_reference(const et_call *call) {
    const et_adagrad_attrs *adagrad = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *sums = call->in[ET_UPDATE_MOMENTS].data;
    double rate = state->learning_rate / (1 + (double)(state->step - 1) * adagrad->rate_decay);
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {
        double g = gradient_at(call, i) + adagrad->weight_decay * weights[i];
        double sum = adagrad->initial_sum + store(&sums[i], sums[i] + g * g, state);
        store(&weights[i], weights[i] - rate * g / (sqrt(sum) + adagrad->epsilon), state);
    }
}

const et_op et_op_adagrad = {
    .name = "adagrad",
    .attrs_size = sizeof(et_adagrad_attrs),
    .input_count = ET_UPDATE_MARKS + 1,
    .updates = OPTIMIZER_UPDATES,
    .shape = optimizer_shape,
    .flops = optimizer_flops,
    .reference = adagrad_reference,
};
