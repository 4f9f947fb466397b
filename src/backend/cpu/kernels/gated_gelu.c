/* The gated GELU, shared out by rows. */
#include "graph/ops/gated_gelu.h"

#include "backend/cpu/kernels/curves.h"

INLINE curve approximate_gelu(vf x) {
    const float linear = (float)ET_GELU_LINEAR, cubic = (float)ET_GELU_CUBIC;
    curve share = logistic(x * (linear + cubic * x * x));
    return gated(x, (curve){share.value, share.slope * (linear + 3 * cubic * x * x)});
}

KERNEL(gated_gelu) {
    int64_t width = et_width(&call->out[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = (const float *)call->in[0].data + 2 * row * width;
        float *y = (float *)call->out[0].data + row * width;
        FOR_VECTORS(j, lanes, 0, width, {
            v_store(y + j, approximate_gelu(v_load(x + j, lanes)).value * v_load(x + width + j, lanes),
                    lanes);
        });
    }
}

KERNEL(gated_gelu_grad) {
    int64_t width = et_width(&call->in[1].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[1].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = (const float *)call->in[0].data + 2 * row * width;
        const float *dy = (const float *)call->in[1].data + row * width;
        float *dx = (float *)call->out[0].data + 2 * row * width;
        FOR_VECTORS(j, lanes, 0, width, {
            curve gate = approximate_gelu(v_load(x + j, lanes));
            vf slope = v_load(dy + j, lanes);
            v_store(dx + j, gate.slope * slope * v_load(x + width + j, lanes), lanes);
            v_store(dx + width + j, gate.value * slope, lanes);
        });
    }
}

KERNELS(gated_gelu) = {
    {.op = &et_op_gated_gelu, .run = gated_gelu},
    {.op = &et_op_gated_gelu_grad, .run = gated_gelu_grad},
    {.op = NULL},
};
