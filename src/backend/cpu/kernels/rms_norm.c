/* RMS normalisation. Several rows go together, to hide the latency of their sums. */
#include "graph/ops/rms_norm.h"

#include "backend/cpu/kernels/column_sums.h"

enum {
    GROUP = 4
};

INLINE float inverse_size(const et_rms_norm_attrs *attrs, vf squares, int64_t width) {
    return 1 / sqrtf(v_sum(squares) / (float)width + attrs->epsilon);
}

INLINE void normalise_rows(const et_call *call, int64_t row, int count) {
    const et_rms_norm_attrs *attrs = call->attrs;
    const int64_t width = et_width(&call->in[0].shape);
    const float *x = (const float *)call->in[0].data + row * width, *scale = call->in[1].data;
    float *y = (float *)call->out[0].data + row * width;
    vf squares[GROUP] = {0};
    FOR_VECTORS(j, lanes, 0, width, {
        for (int r = 0; r < count; r++) {
            vf value = v_load(x + r * width + j, lanes);
            squares[r] = v_fma(value, value, squares[r]);
        }
    });
    for (int r = 0; r < count; r++, x += width, y += width) {
        float factor = attrs->gain * inverse_size(attrs, squares[r], width);
        FOR_VECTORS(j, lanes, 0, width,
                    { v_store(y + j, v_load(x + j, lanes) * factor * v_load(scale + j, lanes), lanes); });
    }
}

KERNEL(rms_norm) {
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), GROUP);
    FOR_ROW_GROUPS(row, count, GROUP, rows, { normalise_rows(call, row, count); });
}

/* Writes the rows' dx, and adds to a part's sums for the scale. */
INLINE void differentiate_rows(const et_call *call, int64_t row, int count, float *dscale) {
    const et_rms_norm_attrs *attrs = call->attrs;
    const int64_t width = et_width(&call->in[0].shape);
    const float *dy = (const float *)call->in[0].data + row * width, *scale = call->in[2].data;
    const float *x = (const float *)call->in[1].data + row * width;
    float *dx = (float *)call->out[0].data + row * width;
    vf squares[GROUP] = {0}, alongs[GROUP] = {0};
    FOR_VECTORS(j, lanes, 0, width, {
        for (int r = 0; r < count; r++) {
            vf value = v_load(x + r * width + j, lanes);
            squares[r] = v_fma(value, value, squares[r]);
            alongs[r] = v_fma(v_load(dy + r * width + j, lanes) * v_load(scale + j, lanes), value, alongs[r]);
        }
    });
    for (int r = 0; r < count; r++, x += width, dy += width, dx += width) {
        float inverse = inverse_size(attrs, squares[r], width), factor = attrs->gain * inverse;
        float along = v_sum(alongs[r]) * inverse * inverse / (float)width;
        FOR_VECTORS(j, lanes, 0, width, {
            vf value = v_load(x + j, lanes);
            vf slope = v_load(dy + j, lanes) * factor;
            v_add_to(dscale + j, slope * value, lanes);
            v_store(dx + j, slope * v_load(scale + j, lanes) - value * (along * factor), lanes);
        });
    }
}

KERNEL(rms_norm_grad) {
    const et_shape *shape = &call->in[0].shape;
    column_sums sums = column_sums_in(call->workspace, et_height(shape), et_width(shape));
    et_range parts = et_worker_share(worker, sums.parts, 1);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        float *line = cleared_part_lines(&sums, part);
        FOR_ROW_GROUPS(row, count, GROUP, part_rows(&sums, part),
                       { differentiate_rows(call, row, count, line); });
    }
    merge_parts(&sums, worker, call->out[1].data,
                part_lines(&sums, 0) + sums.stride); /* there is no second sum */
}

KERNELS(rms_norm) = {
    {.op = &et_op_rms_norm, .run = rms_norm},
    {.op = &et_op_rms_norm_grad, .run = rms_norm_grad, .workspace_floats = column_sums_floats},
    {.op = NULL},
};
