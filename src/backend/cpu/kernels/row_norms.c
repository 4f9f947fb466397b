/* Layer and RMS normalisation. Several rows go together, to hide the latency of their sums. */
#include "backend/cpu/kernels/column_sums.h"
#include "graph/ops/rms_norm.h"

enum {
    GROUP = 4
};

INLINE void standardise_rows(const et_call *call, int64_t row, int count) {
    const et_norm_attrs *attrs = call->attrs;
    const int64_t width = et_width(&call->in[0].shape);
    const float *x = (const float *)call->in[0].data + row * width;
    const float *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = (float *)call->out[0].data + row * width, *saved = (float *)call->out[1].data + row;
    vf sums[GROUP] = {0}, squares[GROUP] = {0};
    float means[GROUP], inverses[GROUP];
    FOR_VECTORS(j, lanes, 0, width, {
        for (int r = 0; r < count; r++) sums[r] += v_load(x + r * width + j, lanes);
    });
    for (int r = 0; r < count; r++) saved[r] = means[r] = v_sum(sums[r]) / (float)width;
    FOR_VECTORS(j, lanes, 0, width, {
        for (int r = 0; r < count; r++) {
            vf centred = v_where(v_first(lanes), v_load(x + r * width + j, lanes) - means[r]);
            squares[r] = v_fma(centred, centred, squares[r]);
        }
    });
    saved += et_width(&call->out[1].shape);
    for (int r = 0; r < count; r++)
        saved[r] = inverses[r] = 1 / sqrtf(v_sum(squares[r]) / (float)width + attrs->epsilon);
    FOR_VECTORS(j, lanes, 0, width, {
        vf factor = v_load(scale + j, lanes);
        vf offset = v_load(shift + j, lanes);
        for (int r = 0; r < count; r++) {
            vf unit = (v_load(x + r * width + j, lanes) - means[r]) * inverses[r];
            v_store(y + r * width + j, v_fma(unit, factor, offset), lanes);
        }
    });
}

KERNEL(layer_norm) {
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), GROUP);
    FOR_ROW_GROUPS(row, count, GROUP, rows, { standardise_rows(call, row, count); });
}

/* Writes the rows' dx, and adds to a part's sums for the scale and the shift. */
INLINE void differentiate_layer_norm(const et_call *call, int64_t row, int count, float *dscale,
                                     float *dshift) {
    const int64_t width = et_width(&call->in[0].shape), rows = et_width(&call->in[3].shape);
    const float *dy = (const float *)call->in[0].data + row * width, *scale = call->in[2].data;
    const float *x = (const float *)call->in[1].data + row * width, *saved = call->in[3].data;
    float *dx = (float *)call->out[0].data + row * width;
    vf totals[GROUP] = {0}, alongs[GROUP] = {0};
    float means[GROUP], inverses[GROUP];
    for (int r = 0; r < count; r++) means[r] = saved[row + r], inverses[r] = saved[rows + row + r];
    FOR_VECTORS(j, lanes, 0, width, {
        vf factor = v_load(scale + j, lanes);
        vf scale_sum = v_load(dscale + j, lanes);
        vf shift_sum = v_load(dshift + j, lanes);
        for (int r = 0; r < count; r++) {
            vf slope = v_load(dy + r * width + j, lanes);
            vf along = slope * ((v_load(x + r * width + j, lanes) - means[r]) * inverses[r]);
            totals[r] = v_fma(slope, factor, totals[r]);
            alongs[r] = v_fma(along, factor, alongs[r]);
            scale_sum += along;
            shift_sum += slope;
        }
        v_store(dscale + j, scale_sum, lanes);
        v_store(dshift + j, shift_sum, lanes);
    });
    for (int r = 0; r < count; r++) {
        float total = v_sum(totals[r]) / (float)width, along = v_sum(alongs[r]) / (float)width * inverses[r];
        FOR_VECTORS(j, lanes, r * width, (r + 1) * width, {
            vf scaled = v_load(dy + j, lanes) * v_load(scale + j - r * width, lanes);
            vf shared = v_fma(v_load(x + j, lanes) - means[r], v_splat(along), v_splat(total));
            v_store(dx + j, (scaled - shared) * inverses[r], lanes);
        });
    }
}

INLINE float inverse_size(const et_rms_norm_attrs *attrs, vf squares, int64_t width) {
    return 1 / sqrtf(v_sum(squares) / (float)width + attrs->epsilon);
}

INLINE void rescale_rows(const et_call *call, int64_t row, int count) {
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
    FOR_ROW_GROUPS(row, count, GROUP, rows, { rescale_rows(call, row, count); });
}

/* Writes the rows' dx, and adds to a part's sums for the scale. */
INLINE void differentiate_rms_norm(const et_call *call, int64_t row, int count, float *dscale) {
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

INLINE void differentiate(const et_call *call, et_worker worker, const bool centres) {
    const et_shape *shape = &call->in[0].shape;
    column_sums sums = column_sums_in(call->workspace, et_height(shape), et_width(shape));
    et_range parts = et_worker_share(worker, sums.parts, 1);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        float *lines = cleared_part_lines(&sums, part);
        FOR_ROW_GROUPS(row, count, GROUP, part_rows(&sums, part), {
            if (centres)
                differentiate_layer_norm(call, row, count, lines, lines + sums.stride);
            else
                differentiate_rms_norm(call, row, count, lines);
        });
    }
    merge_parts(&sums, worker, call->out[1].data, call->out[2].data);
}

KERNEL(layer_norm_grad) {
    differentiate(call, worker, true);
}

KERNEL(rms_norm_grad) {
    differentiate(call, worker, false);
}

KERNELS(row_norms) = {
    {.op = &et_op_layer_norm, .run = layer_norm},
    {.op = &et_op_layer_norm_grad, .run = layer_norm_grad, .workspace_floats = column_sums_floats},
    {.op = &et_op_rms_norm, .run = rms_norm},
    {.op = &et_op_rms_norm_grad, .run = rms_norm_grad, .workspace_floats = column_sums_floats},
    {.op = NULL},
};
