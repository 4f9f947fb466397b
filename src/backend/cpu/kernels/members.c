/* Each member's scaling of an ensemble's input. */
#include "backend/cpu/kernels/vector.h"

KERNEL(member_scale) {
    const float *x = call->in[0].data, *scale = call->in[1].data;
    int64_t members = et_height(&call->in[1].shape), width = et_width(&call->in[1].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    float *y = (float *)call->out[0].data + rows.begin * members * width;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t m = 0; m < members; m++, y += width)
            FOR_VECTORS(j, lanes, 0, width, {
                v_store(y + j, v_load(x + row * width + j, lanes) * v_load(scale + m * width + j, lanes),
                        lanes);
            });
}

/* dx is shared out by rows and dscale by members, so that no sum is split. */
KERNEL(member_scale_grad) {
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    float *dx = call->out[0].data, *dscale = call->out[1].data;
    int64_t batch = et_height(&call->in[1].shape);
    int64_t members = et_height(&call->in[2].shape), width = et_width(&call->in[2].shape);
    et_range rows = et_worker_share(worker, batch, 1), own = et_worker_share(worker, members, 1);
    for (int64_t row = rows.begin; row < rows.end; row++)
        FOR_VECTORS(j, lanes, 0, width, {
            vf sum = {0};
            for (int64_t m = 0; m < members; m++)
                sum = v_fma(v_load(dy + (row * members + m) * width + j, lanes),
                            v_load(scale + m * width + j, lanes), sum);
            v_store(dx + row * width + j, sum, lanes);
        });

    int64_t padded = round_up(width, LANES);
    memset(scratch, 0, (size_t)(members * padded) * sizeof *scratch);
    for (int64_t row = 0; row < batch; row++)
        for (int64_t m = own.begin; m < own.end; m++)
            FOR_VECTORS(j, lanes, 0, width, {
                vf gradient = v_load(dy + (row * members + m) * width + j, lanes);
                v_add_to(scratch + m * padded + j, gradient * v_load(x + row * width + j, lanes), LANES);
            });
    for (int64_t m = own.begin; m < own.end; m++)
        copy_floats(dscale + m * width, scratch + m * padded, width);
}

static size_t member_scale_grad_scratch(const et_call *call) {
    return (size_t)(et_height(&call->in[2].shape) * round_up(et_width(&call->in[2].shape), LANES));
}

KERNELS(members) = {
    {.op = &et_op_member_scale, .run = member_scale},
    {.op = &et_op_member_scale_grad, .run = member_scale_grad, .scratch_floats = member_scale_grad_scratch},
    {.op = NULL},
};
