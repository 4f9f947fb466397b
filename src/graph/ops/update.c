#include "graph/ops/update.h"

#include "graph/ops/sparse.h"

static bool optimizer_shape(et_call *call) {
    for (int i = ET_UPDATE_WEIGHTS; i < ET_UPDATE_MARKS; i++)
        if (call->in[i].shape.rank && !et_same_dims(&call->in[i].shape, &call->in[0].shape)) return false;
    return call->in[ET_UPDATE_STATE].shape.rank && call->in[ET_UPDATE_WEIGHTS].shape.rank &&
           et_marks_fit(&call->in[ET_UPDATE_GRADIENT], &call->in[ET_UPDATE_MARKS]);
}

static et_update load(const et_call *call, int64_t i) {
    const et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *gradient = &call->in[ET_UPDATE_GRADIENT], *marks = &call->in[ET_UPDATE_MARKS];
    et_update u = {.weight = ((const float *)call->in[ET_UPDATE_WEIGHTS].data)[i],
                   .gradient = et_gradient_at(gradient, marks, i),
                   .rate = state->learning_rate,
                   .step = (double)state->step,
                   .is_marked = et_is_held(gradient, marks, i)};
    for (int m = 0; m < ET_MAX_MOMENTS && call->in[ET_UPDATE_MOMENTS + m].data; m++)
        u.moments[u.moment_count++] = ((const float *)call->in[ET_UPDATE_MOMENTS + m].data)[i];
    return u;
}

static void store_checked(const et_call *call, int input, int64_t i, double value) {
    float *place = (float *)call->in[input].data + i;
    *place = (float)value;
    if (!isfinite(*place)) ((et_update_state *)call->in[ET_UPDATE_STATE].data)->diverged = 1;
}

static void store(const et_call *call, int64_t i, const et_update *u) {
    store_checked(call, ET_UPDATE_WEIGHTS, i, u->weight);
    for (int m = 0; m < u->moment_count; m++) store_checked(call, ET_UPDATE_MOMENTS + m, i, u->moments[m]);
}

#define DEFINE_OPTIMIZER(kind, flops_per_weight)                                                             \
    static double kind##_flops(const et_call *call) {                                                        \
        return (double)((flops_per_weight)*et_elements(&call->in[0].shape));                                 \
    }                                                                                                        \
    static void kind##_reference(const et_call *call) {                                                      \
        for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++) {                                      \
            et_update u = load(call, i);                                                                     \
            et_##kind##_rule(call->attrs, &u);                                                               \
            store(call, i, &u);                                                                              \
        }                                                                                                    \
    }                                                                                                        \
    const et_op et_op_##kind = {                                                                             \
        .name = #kind,                                                                                       \
        .attrs_size = sizeof(et_##kind##_attrs),                                                             \
        .input_count = ET_UPDATE_MARKS + 1,                                                                  \
        .updates = ~(ET_INPUT(ET_UPDATE_GRADIENT) | ET_INPUT(ET_UPDATE_MARKS)),                              \
        .shape = optimizer_shape,                                                                            \
        .flops = kind##_flops,                                                                               \
        .reference = kind##_reference,                                                                       \
    };

ET_OPTIMIZERS(DEFINE_OPTIMIZER)
