/* Pooling, padding and weighing of packed sequences. Each streams a row's steps once, in order. */
#include "graph/ops/step_pooling.h"
#include "backend/cpu/kernels/steps.h"

enum {
    GROUP = 4 /* steps of a window that pass while a vector stays in a register */
};

INLINE void pool_window(float *y, const float *x, int64_t width, int64_t steps, const bool is_max) {
    const float *so_far = x;
    for (int64_t first = 1; first < steps; first += GROUP, so_far = y) {
        FOR_VECTORS(c, lanes, 0, width, {
            vf a = v_load(so_far + c, lanes);
            for (int64_t t = first; t < ET_MIN(first + GROUP, steps); t++) {
                vf b = v_load(x + t * width + c, lanes);
                a = is_max ? v_select(a == a, v_max(a, b), a) : a + b; /* keeps any NaN */
            }
            v_store(y + c, a, lanes);
        });
    }
    if (steps == 1) copy_floats(y, x, width);
}

KERNEL(pool) {
    const et_step_pooling_attrs attrs = *(const et_step_pooling_attrs *)call->attrs;
    const float *x = call->in[0].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = share_of_rows(&call->in[1], worker);
    for (int64_t r = rows.begin; r < rows.end; r++) {
        et_pooled_row row = et_pooled_row_of(call, r);
        float *y = (float *)call->out[0].data + row.windows.begin * width;
        float scale = 1 / (float)et_pooled_divisor(&attrs, row);
        for (int64_t window = row.windows.begin; window < row.windows.end; window++, y += width) {
            et_range steps = et_pooled_steps(&attrs, row, window);
            if (attrs.kind == ET_STEPS_MAX)
                pool_window(y, x + steps.begin * width, width, steps.end - steps.begin, true);
            else
                pool_window(y, x + steps.begin * width, width, steps.end - steps.begin, false);
            if (scale != 1)
                FOR_VECTORS(c, lanes, 0, width, { v_store(y + c, v_load(y + c, lanes) * scale, lanes); });
        }
    }
    if (call->in[2].data) clear_spare_steps(&call->out[0], &call->in[2], worker);
}

/* `unclaimed` [width rounded up] is the part of a window's gradient that no step has taken yet. */
INLINE void spread_row(const et_call *call, et_pooled_row row, float *unclaimed, const bool is_max) {
    const et_step_pooling_attrs attrs = *(const et_step_pooling_attrs *)call->attrs;
    const float *dy = call->in[0].data, *x = call->in[3].data, *y = call->in[4].data,
                *gate = call->in[5].data;
    float *dx = call->out[0].data;
    const int64_t width = et_width(&call->in[0].shape);
    const float scale = (gate ? attrs.gate_scale : 1) / (float)et_pooled_divisor(&attrs, row);
    int64_t written = row.steps.begin;
    for (int64_t window = row.windows.begin; window < row.windows.end; window++) {
        et_range steps = et_pooled_steps(&attrs, row, window);
        if (written < steps.begin) clear_floats(dx + written * width, (steps.begin - written) * width);
        const float *offered = dy + window * width;
        for (int64_t first = steps.begin; first < steps.end; first += GROUP) {
            const int64_t end = ET_MIN(first + GROUP, steps.end);
            FOR_VECTORS(c, lanes, 0, width, {
                vf left = v_load(offered + c, lanes),
                   best = is_max ? v_load(y + window * width + c, lanes) : left;
                for (int64_t t = first, at = t * width + c; t < end; t++, at += width) {
                    vf v = left;
                    if (is_max) {
                        vi claims = v_load(x + at, lanes) == best;
                        v = v_where(claims, left);
                        left = v_where(~claims, left);
                    }
                    if (gate) v = v_where(v_load(gate + at, lanes) > 0, v);
                    v_store(dx + at, t < written ? v_load(dx + at, lanes) + v * scale : v * scale, lanes);
                }
                if (is_max && end < steps.end) v_store(unclaimed + c, left, LANES);
            });
            if (is_max) offered = unclaimed;
        }
        written = steps.end;
    }
    clear_floats(dx + written * width, (row.steps.end - written) * width);
}

KERNEL(pool_grad) {
    et_range rows = share_of_rows(&call->in[1], worker);
    for (int64_t r = rows.begin; r < rows.end; r++) {
        if (((const et_step_pooling_attrs *)call->attrs)->kind == ET_STEPS_MAX)
            spread_row(call, et_pooled_row_of(call, r), scratch, true);
        else
            spread_row(call, et_pooled_row_of(call, r), scratch, false);
    }
    clear_spare_steps(&call->out[0], &call->in[1], worker);
}

static size_t pool_grad_scratch(const et_call *call) {
    return (size_t)round_up(et_width(&call->in[0].shape), LANES);
}

KERNEL(pad) {
    const et_step_padding_attrs *attrs = call->attrs;
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_packed_rows(&call->in[1]), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t length = offsets[row + 1] - offsets[row], start = et_padded_start(attrs, offsets, row);
        int64_t padding = attrs->pads_left ? row * attrs->longest : start + length;
        copy_floats(y + start * width, x + offsets[row] * width, length * width);
        clear_floats(y + padding * width, (attrs->longest - length) * width);
    }
}

KERNEL(unpad) {
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    et_range rows = share_of_rows(&call->in[1], worker);
    for (int64_t row = rows.begin; row < rows.end; row++)
        copy_floats(y + offsets[row] * width, x + et_padded_start(call->attrs, offsets, row) * width,
                    (offsets[row + 1] - offsets[row]) * width);
    clear_spare_steps(&call->out[0], &call->in[1], worker);
}

static void softmax(float *weights, const float *scores, int64_t count) {
    float top = scores[0];
    for (int64_t t = 1; t < count; t++) top = ET_MAX(top, scores[t]);
    vf totals = {0};
    FOR_VECTORS(t, lanes, 0, count, {
        vf v = v_where(v_first(lanes), v_exp(v_load(scores + t, lanes) - top));
        v_store(weights + t, v, lanes);
        totals += v;
    });
    float total = v_sum(totals);
    FOR_VECTORS(t, lanes, 0, count, { v_store(weights + t, v_load(weights + t, lanes) / total, lanes); });
}

KERNEL(weigh) {
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[0].data, *scores = call->in[2].data;
    float *weights = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = share_of_rows(&call->in[1], worker);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float *y = (float *)call->out[0].data + row * width;
        softmax(weights + offsets[row], scores + offsets[row], offsets[row + 1] - offsets[row]);
        clear_floats(y, width);
        for (int64_t t = offsets[row]; t < offsets[row + 1]; t++)
            FOR_VECTORS(c, lanes, 0, width,
                        { v_add_to(y + c, weights[t] * v_load(x + t * width + c, lanes), lanes); });
    }
    clear_spare_steps(&call->out[1], &call->in[1], worker);
}

KERNEL(weigh_grad) {
    const int32_t *offsets = call->in[1].data;
    const float *x = call->in[2].data, *weights = call->in[3].data;
    float *dx = call->out[0].data, *dscores = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = share_of_rows(&call->in[1], worker);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *dy = (const float *)call->in[0].data + row * width;
        float mean = 0;
        for (int64_t t = offsets[row]; t < offsets[row + 1]; t++) {
            vf dot = {0};
            FOR_VECTORS(c, lanes, 0, width, {
                vf v = v_load(dy + c, lanes);
                dot = v_fma(v, v_load(x + t * width + c, lanes), dot);
                v_store(dx + t * width + c, weights[t] * v, lanes);
            });
            dscores[t] = v_sum(dot);
            mean += weights[t] * dscores[t];
        }
        for (int64_t t = offsets[row]; t < offsets[row + 1]; t++)
            dscores[t] = weights[t] * (dscores[t] - mean);
    }
    clear_spare_steps(&call->out[0], &call->in[1], worker);
    clear_spare_steps(&call->out[1], &call->in[1], worker);
}

KERNELS(step_pooling) = {
    {.op = &et_op_pool_steps, .run = pool},
    {.op = &et_op_pool_steps_grad, .run = pool_grad, .scratch_floats = pool_grad_scratch},
    {.op = &et_op_pad_steps, .run = pad},
    {.op = &et_op_unpad_steps, .run = unpad},
    {.op = &et_op_weigh_steps, .run = weigh},
    {.op = &et_op_weigh_steps_grad, .run = weigh_grad},
    {.op = NULL},
};
