/* Gates and sparse masks, shared out by rows. */
#include "graph/ops/gates.h"

#include "backend/cpu/kernels/vector.h"

KERNEL(modulate) {
    const et_modulate_attrs attrs = *(const et_modulate_attrs *)call->attrs;
    const float *x = call->in[0].data, *factor = call->in[1].data;
    float *y = call->out[0].data;
    et_range share = et_worker_share(worker, et_elements(&call->in[0].shape), LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end, {
        vf v = attrs.slope * v_load(x + i, lanes) + attrs.shift;
        v_store(y + i, factor ? v * v_load(factor + i, lanes) : v, lanes);
    });
}

KERNEL(glu) {
    const float *residual = call->in[1].data, scale = *(const float *)call->attrs;
    int64_t width = et_width(&call->out[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    for (int64_t first = rows.begin * width; first < rows.end * width; first += width) {
        const float *x = (const float *)call->in[0].data + 2 * first;
        float *y = (float *)call->out[0].data + first;
        FOR_VECTORS(i, lanes, 0, width, {
            vf v = v_load(x + i, lanes) * v_sigmoid(v_load(x + width + i, lanes));
            v_store(y + i, scale * (residual ? v + v_load(residual + first + i, lanes) : v), lanes);
        });
    }
}

KERNEL(glu_grad) {
    const float *dy = call->in[0].data, scale = *(const float *)call->attrs;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t first = rows.begin * width; first < rows.end * width; first += width) {
        const float *x = (const float *)call->in[1].data + 2 * first;
        float *dx = (float *)call->out[0].data + 2 * first;
        FOR_VECTORS(i, lanes, 0, width, {
            vf gate = v_sigmoid(v_load(x + width + i, lanes));
            vf passed = scale * v_load(dy + first + i, lanes) * gate;
            v_store(dx + i, passed, lanes);
            v_store(dx + width + i, passed * (1 - gate) * v_load(x + i, lanes), lanes);
        });
    }
}

/* Newton's method, for a row whose largest value is 0. The row's mass is convex in the threshold and at least
 * 1 at -1, so the steps rise to the answer without sorting; for sparsemax they reach it exactly. */
static float threshold_of(const float *z, int64_t width, bool squared) {
    for (float threshold = -1;;) {
        vf count = {0}, sum = {0}, squares = {0};
        FOR_VECTORS(i, lanes, 0, width, {
            vf above = v_where(v_first(lanes), v_relu(v_load(z + i, lanes) - threshold));
            count += v_where(above > 0, v_splat(1));
            sum += above;
            squares += above * above;
        });
        float step = squared ? (v_sum(squares) - 1) / (2 * v_sum(sum)) : (v_sum(sum) - 1) / v_sum(count);
        if (!(threshold + step > threshold)) return threshold;
        threshold += step;
    }
}

KERNEL(sparsemax) {
    const bool squared = *(const et_sparsemax_kind *)call->attrs == ET_ENTMAX15;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t first = rows.begin * width; first < rows.end * width; first += width) {
        const float *x = (const float *)call->in[0].data + first;
        float *y = (float *)call->out[0].data + first, top = x[0];
        for (int64_t i = 1; i < width; i++) top = ET_MAX(top, x[i]);
        FOR_VECTORS(i, lanes, 0, width,
                    { v_store(y + i, (v_load(x + i, lanes) - top) * (squared ? 0.5F : 1), lanes); });
        float threshold = threshold_of(y, width, squared);
        FOR_VECTORS(i, lanes, 0, width, {
            vf above = v_relu(v_load(y + i, lanes) - threshold);
            v_store(y + i, squared ? above * above : above, lanes);
        });
    }
}

INLINE vf slope_of(vf y, bool squared) {
    return squared ? v_sqrt(y) : v_where(y > 0, v_splat(1));
}

KERNEL(sparsemax_grad) {
    const bool squared = *(const et_sparsemax_kind *)call->attrs == ET_ENTMAX15;
    const float *dy = call->in[0].data, *y = call->in[1].data;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t first = rows.begin * width; first < rows.end * width; first += width) {
        vf slopes = {0}, pull = {0};
        FOR_VECTORS(i, lanes, first, first + width, {
            vf slope = slope_of(v_load(y + i, lanes), squared);
            slopes += slope;
            pull += slope * v_load(dy + i, lanes);
        });
        float mean = v_sum(pull) / v_sum(slopes);
        FOR_VECTORS(i, lanes, first, first + width, {
            v_store(dx + i, slope_of(v_load(y + i, lanes), squared) * (v_load(dy + i, lanes) - mean), lanes);
        });
    }
}

/* Most of a mask is zero, and needs no logarithm. */
KERNEL(entropy) {
    const float *mask = call->in[0].data, *share = call->in[1].data, floor = (float)ET_ENTROPY_FLOOR;
    float *losses = call->out[0].data, *dmask = call->out[1].data;
    int64_t height = et_height(&call->in[0].shape), width = et_width(&call->in[0].shape);
    const float weight = *(const float *)call->attrs * *share / (float)height;
    et_range rows = et_worker_share(worker, height, 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float sum = 0;
        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            float logarithm = mask[i] > 0 ? logf(mask[i] + floor) : logf(floor);
            sum -= mask[i] * logarithm;
            dmask[i] = -weight * (logarithm + mask[i] / (mask[i] + floor));
        }
        losses[row] = weight * sum;
    }
}

KERNELS(gates) = {
    {.op = &et_op_modulate, .run = modulate},
    {.op = &et_op_glu, .run = glu},
    {.op = &et_op_glu_grad, .run = glu_grad},
    {.op = &et_op_sparsemax, .run = sparsemax},
    {.op = &et_op_sparsemax_grad, .run = sparsemax_grad},
    {.op = &et_op_entropy, .run = entropy},
    {.op = NULL},
};
