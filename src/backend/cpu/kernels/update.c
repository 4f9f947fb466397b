/* Optimizers and what precedes them: each is one pass over all the weights of a model. */
#include "graph/ops/update.h"

#include "backend/cpu/kernels/marks.h"

enum {
    AHEAD = 32 * LINE
}; /* far enough to cover a trip to another socket */

/* The bits of 0 * v keep `health` zero until some v is infinite or a NaN. Adding them would be a slower
 * chain. */
INLINE void store_checked(float *to, vf v, int64_t lanes, vf *health) {
    *health = (vf)((vi)*health | (vi)(v * 0));
    prefetch_for_writing(to + AHEAD);
    v_store(to, v, lanes);
}

INLINE vf move_towards(vf average, vf value, float intake) {
    return v_fma(value - average, v_splat(intake), average);
}

static void report_health(et_update_state *state, vf health) {
    if (isnan(v_sum(health))) __atomic_store_n(&state->diverged, 1, __ATOMIC_RELAXED);
}

INLINE gradient_run runs_to_update(const et_call *call, et_worker worker) {
    return own_runs(worker, &call->in[ET_UPDATE_GRADIENT], &call->in[ET_UPDATE_MARKS]);
}

KERNEL(sgd) {
    const et_sgd_attrs *attrs = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *velocity = call->in[ET_UPDATE_MOMENTS].data;
    const float rate = (float)state->learning_rate, decay = (float)attrs->weight_decay;
    const float momentum = (float)attrs->momentum,
                intake = state->step == 1 ? 1 : (float)(1 - attrs->dampening);
    const float inertia = state->step == 1 ? 0 : momentum;
    const bool nesterov = attrs->nesterov;
    vf health = {0};
    for (gradient_run run = runs_to_update(call, worker); next_run(&run);)
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf w = v_load(weights + i, lanes);
            vf g = v_fma(w, v_splat(decay), v_gradient(&run, i, lanes));
            if (velocity) {
                vf v = v_fma(v_load(velocity + i, lanes), v_splat(inertia), g * intake);
                v_store(velocity + i, v, lanes);
                g = nesterov ? v_fma(v, v_splat(momentum), g) : v;
            }
            store_checked(weights + i, v_fma(g, v_splat(-rate), w), lanes, &health);
        });
    report_health(state, health);
}

KERNEL(adam) {
    const et_adam_attrs *attrs = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data;
    float *mean = moments[0].data, *square = moments[1].data, *largest = moments[2].data;
    /* Both bias corrections are folded into the rate and epsilon. */
    double root = sqrt(1 - pow(attrs->beta2, (double)state->step));
    const float rate = (float)(state->learning_rate * root / (1 - pow(attrs->beta1, (double)state->step)));
    const float epsilon = (float)(attrs->epsilon * root);
    const float pull = attrs->decoupled ? 0 : (float)attrs->weight_decay;
    const float shrink = attrs->decoupled ? (float)(1 - state->learning_rate * attrs->weight_decay) : 1;
    const float intake1 = (float)(1 - attrs->beta1), intake2 = (float)(1 - attrs->beta2);
    vf health = {0};
    for (gradient_run run = runs_to_update(call, worker); next_run(&run);)
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf w = v_load(weights + i, lanes);
            vf g = v_fma(w, v_splat(pull), v_gradient(&run, i, lanes));
            vf m = move_towards(v_load(mean + i, lanes), g, intake1);
            vf v = move_towards(v_load(square + i, lanes), g * g, intake2);
            v_store(mean + i, m, lanes);
            store_checked(square + i, v, lanes, &health);
            if (largest) {
                v = v_max(v_load(largest + i, lanes), v);
                v_store(largest + i, v, lanes);
            }
            store_checked(weights + i, v_fma(m / (v_sqrt(v) + epsilon), v_splat(-rate), w * shrink), lanes,
                          &health);
        });
    report_health(state, health);
}

KERNEL(sparse_adam) {
    const et_adam_attrs *attrs = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *mean = moments[0].data, *square = moments[1].data;
    double root = sqrt(1 - pow(attrs->beta2, (double)state->step));
    const float rate = (float)(state->learning_rate * root / (1 - pow(attrs->beta1, (double)state->step)));
    const float epsilon = (float)attrs->epsilon;
    const float intake1 = (float)(1 - attrs->beta1), intake2 = (float)(1 - attrs->beta2);
    vf health = {0};
    for (gradient_run run = runs_to_update(call, worker); next_run(&run);) {
        if (!run.marked) continue;
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf g = v_gradient(&run, i, lanes);
            vf m = move_towards(v_load(mean + i, lanes), g, intake1);
            vf v = move_towards(v_load(square + i, lanes), g * g, intake2);
            vf w = v_fma(m / (v_sqrt(v) + epsilon), v_splat(-rate), v_load(weights + i, lanes));
            health += v * 0 + w * 0;
            v_store(mean + i, m, lanes);
            v_store(square + i, v, lanes);
            v_store(weights + i, w, lanes);
        });
    }
    report_health(state, health);
}

KERNEL(rmsprop) {
    const et_rmsprop_attrs *attrs = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    const et_tensor *moments = &call->in[ET_UPDATE_MOMENTS];
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *square = moments[0].data;
    float *mean = attrs->centered ? moments[1].data : NULL, *velocity = moments[1 + attrs->centered].data;
    const float rate = (float)state->learning_rate, decay = (float)attrs->weight_decay;
    const float intake = (float)(1 - attrs->alpha), epsilon = (float)attrs->epsilon,
                momentum = (float)attrs->momentum;
    vf health = {0};
    for (gradient_run run = runs_to_update(call, worker); next_run(&run);)
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf w = v_load(weights + i, lanes);
            vf g = v_fma(w, v_splat(decay), v_gradient(&run, i, lanes));
            vf v = move_towards(v_load(square + i, lanes), g * g, intake);
            store_checked(square + i, v, lanes, &health);
            if (mean) {
                vf m = move_towards(v_load(mean + i, lanes), g, intake);
                v_store(mean + i, m, lanes);
                v = v_relu(v - m * m); /* rounding can take the variance below zero */
            }
            vf change = g / (v_sqrt(v) + epsilon);
            if (velocity) {
                change = v_fma(v_load(velocity + i, lanes), v_splat(momentum), change);
                v_store(velocity + i, change, lanes);
            }
            store_checked(weights + i, v_fma(change, v_splat(-rate), w), lanes, &health);
        });
    report_health(state, health);
}

KERNEL(adagrad) {
    const et_adagrad_attrs *attrs = call->attrs;
    et_update_state *state = call->in[ET_UPDATE_STATE].data;
    float *weights = call->in[ET_UPDATE_WEIGHTS].data, *sums = call->in[ET_UPDATE_MOMENTS].data;
    const float rate = (float)(state->learning_rate / (1 + (double)(state->step - 1) * attrs->rate_decay));
    const float decay = (float)attrs->weight_decay, initial = (float)attrs->initial_sum,
                epsilon = (float)attrs->epsilon;
    vf health = {0};
    for (gradient_run run = runs_to_update(call, worker); next_run(&run);)
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf w = v_load(weights + i, lanes);
            vf g = v_fma(w, v_splat(decay), v_gradient(&run, i, lanes));
            vf sum = v_fma(g, g, v_load(sums + i, lanes));
            store_checked(sums + i, sum, lanes, &health);
            store_checked(weights + i, v_fma(g / (v_sqrt(sum + initial) + epsilon), v_splat(-rate), w), lanes,
                          &health);
        });
    report_health(state, health);
}

KERNEL(penalise) {
    const et_penalty_attrs attrs = *(const et_penalty_attrs *)call->attrs;
    const float *weights = call->in[0].data;
    float *gradient = call->in[1].data;
    for (gradient_run run = own_runs(worker, &call->in[1], &call->in[2]); next_run(&run);)
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf w = v_load(weights + i, lanes), pull = attrs.l1 * v_sign(w) + 2 * attrs.l2 * w;
            v_store(gradient + i, v_gradient(&run, i, lanes) + pull, lanes);
        });
    if (call->in[2].data) set_marks(call->in[2].data, own_rows(worker, &call->in[1]), true);
}

KERNEL(sum_squares) {
    const float *x = call->in[0].data;
    float *sums = call->out[0].data;
    int64_t count = et_elements(&call->in[0].shape);
    et_range parts = et_worker_share(worker, ET_NORM_PARTS, 1);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        vf sum = {0};
        et_range elements = {count * part / ET_NORM_PARTS, count * (part + 1) / ET_NORM_PARTS};
        for (gradient_run run = runs_within(&call->in[0], &call->in[1], elements); next_run(&run);)
            if (run.marked)
                FOR_VECTORS(i, lanes, run.begin, run.end,
                            { sum = v_fma(v_load(x + i, lanes), v_load(x + i, lanes), sum); });
        sums[part] = v_sum(sum);
    }
}

KERNEL(clip) {
    const et_clip_attrs limits = *(const et_clip_attrs *)call->attrs;
    const float *squares = call->in[1].data;
    float *gradient = call->in[0].data;
    double sum = 0;
    for (int part = 0; squares && part < ET_NORM_PARTS; part++) sum += squares[part];
    const float scale = squares ? (float)fmin(1, limits.norm / (sqrt(sum) + 1e-6)) : 1;
    for (gradient_run run = own_runs(worker, &call->in[0], &call->in[2]); next_run(&run);) {
        if (!run.marked) continue;
        FOR_VECTORS(i, lanes, run.begin, run.end, {
            vf g = v_load(gradient + i, lanes);
            v_store(gradient + i,
                    v_select(v_abs(g) < INFINITY, v_clamp(g * scale, -limits.value, limits.value), g), lanes);
        });
    }
}

KERNEL(blend) {
    const et_blend_attrs attrs = et_blend_of(call);
    const float *x = call->in[0].data;
    float *into = call->in[1].data;
    et_range share = et_worker_share(worker, et_elements(&call->in[0].shape), LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end, {
        prefetch_for_writing(into + i + AHEAD);
        v_store(into + i, attrs.keep * v_load(into + i, lanes) + attrs.take * v_load(x + i, lanes), lanes);
    });
}

KERNELS(update) = {
    {.op = &et_op_sgd, .run = sgd},
    {.op = &et_op_adam, .run = adam},
    {.op = &et_op_sparse_adam, .run = sparse_adam},
    {.op = &et_op_rmsprop, .run = rmsprop},
    {.op = &et_op_adagrad, .run = adagrad},
    {.op = &et_op_penalise, .run = penalise},
    {.op = &et_op_sum_squares, .run = sum_squares},
    {.op = &et_op_clip, .run = clip},
    {.op = &et_op_blend, .run = blend},
    {.op = NULL},
};
