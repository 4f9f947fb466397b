/* Batch normalisation, shared out by columns, and layer normalisation, by rows. */
#include "backend/cpu/kernels/vector.h"

/* Normalises one vector of columns, and gives the inverse deviation. */
INLINE vf normalise_columns(const et_call *call, int64_t column, int64_t lanes, vf mean, vf variance) {
    const et_norm_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape), count = et_elements(&call->in[0].shape);
    vf inverse = 1 / v_sqrt(variance + attrs->epsilon);
    vf factor = inverse * v_load(scale + column, lanes), offset = v_load(shift + column, lanes);
    for (int64_t i = column; i < count; i += width)
        v_store(y + i, v_fma(v_load(x + i, lanes) - mean, factor, offset), lanes);
    return inverse;
}

KERNEL(batch_norm) {
    const float *x = call->in[0].data;
    float *saved = call->out[1].data, *mean_part = call->out[2].data, *variance_part = call->out[3].data;
    int64_t width = et_width(&call->in[0].shape), count = et_elements(&call->in[0].shape);
    float rows = (float)et_height(&call->in[0].shape), shard_share = *(const float *)call->in[3].data;
    et_range share = et_worker_share(worker, width, LINE);
    FOR_VECTORS(j, lanes, share.begin, share.end, {
        vf mean = {0};
        vf squares = {0};
        for (int64_t i = j; i < count; i += width) mean += v_load(x + i, lanes);
        mean /= rows;
        for (int64_t i = j; i < count; i += width) {
            vf centred = v_load(x + i, lanes) - mean;
            squares = v_fma(centred, centred, squares);
        }
        v_store(saved + j, mean, lanes);
        v_store(saved + width + j, normalise_columns(call, j, lanes, mean, squares / rows), lanes);
        v_store(mean_part + j, shard_share * mean, lanes);
        v_store(variance_part + j, shard_share * squares / fmaxf(rows - 1, 1), lanes);
    });
}

KERNEL(batch_norm_frozen) {
    const float *mean = call->in[3].data, *variance = call->in[4].data;
    et_range share = et_worker_share(worker, et_width(&call->in[0].shape), LINE);
    FOR_VECTORS(j, lanes, share.begin, share.end,
                { normalise_columns(call, j, lanes, v_load(mean + j, lanes), v_load(variance + j, lanes)); });
}

/* The tensors of either gradient op. `means` and `inverses` have an entry for each normalised line. */
typedef struct {
    const float *dy, *x, *scale, *means, *inverses;
    float *dx, *dscale, *dshift;
    int64_t rows, width;
} norm_grad_call;

static norm_grad_call norm_grad_tensors(const et_call *call) {
    const float *saved = call->in[3].data;
    return (norm_grad_call){call->in[0].data,
                            call->in[1].data,
                            call->in[2].data,
                            saved,
                            saved + et_width(&call->in[3].shape),
                            call->out[0].data,
                            call->out[1].data,
                            call->out[2].data,
                            et_height(&call->in[0].shape),
                            et_width(&call->in[0].shape)};
}

KERNEL(batch_norm_grad) {
    norm_grad_call t = norm_grad_tensors(call);
    et_range share = et_worker_share(worker, t.width, LINE);
    FOR_VECTORS(j, lanes, share.begin, share.end, {
        vf mean = v_load(t.means + j, lanes);
        vf inverse = v_load(t.inverses + j, lanes);
        vf total = {0};
        vf along = {0};
        for (int64_t i = j; i < t.rows * t.width; i += t.width) {
            total += v_load(t.dy + i, lanes);
            along = v_fma(v_load(t.dy + i, lanes), (v_load(t.x + i, lanes) - mean) * inverse, along);
        }
        v_store(t.dscale + j, along, lanes);
        v_store(t.dshift + j, total, lanes);
        vf factor = inverse * v_load(t.scale + j, lanes);
        total /= (float)t.rows;
        along *= inverse / (float)t.rows;
        for (int64_t i = j; i < t.rows * t.width; i += t.width)
            v_store(t.dx + i,
                    factor * (v_load(t.dy + i, lanes) - v_fma(v_load(t.x + i, lanes) - mean, along, total)),
                    lanes);
    });
}

KERNEL(layer_norm) {
    const et_norm_attrs *attrs = call->attrs;
    const float *scale = call->in[1].data, *shift = call->in[2].data;
    float *saved = call->out[1].data;
    int64_t rows = et_height(&call->in[0].shape), width = et_width(&call->in[0].shape);
    et_range share = et_worker_share(worker, rows, 1);
    for (int64_t row = share.begin; row < share.end; row++) {
        const float *x = (const float *)call->in[0].data + row * width;
        float *y = (float *)call->out[0].data + row * width;
        vf sum = {0}, squares = {0};
        FOR_VECTORS(j, lanes, 0, width, { sum += v_load(x + j, lanes); });
        float mean = v_sum(sum) / (float)width;
        FOR_VECTORS(j, lanes, 0, width, {
            vf centred = v_where(v_first(lanes), v_load(x + j, lanes) - mean);
            squares = v_fma(centred, centred, squares);
        });
        float inverse = 1 / sqrtf(v_sum(squares) / (float)width + attrs->epsilon);
        FOR_VECTORS(j, lanes, 0, width, {
            vf unit = (v_load(x + j, lanes) - mean) * inverse;
            v_store(y + j, v_fma(unit, v_load(scale + j, lanes), v_load(shift + j, lanes)), lanes);
        });
        saved[row] = mean;
        saved[rows + row] = inverse;
    }
}

INLINE vf normalised_row(const norm_grad_call *t, int64_t row, int64_t column, int64_t lanes) {
    return (v_load(t->x + row * t->width + column, lanes) - t->means[row]) * t->inverses[row];
}

static void layer_norm_row_grad(const norm_grad_call *t, int64_t row) {
    const float *dy = t->dy + row * t->width;
    vf totals = {0}, alongs = {0};
    FOR_VECTORS(j, lanes, 0, t->width, {
        vf scaled = v_load(dy + j, lanes) * v_load(t->scale + j, lanes);
        totals += scaled;
        alongs = v_fma(scaled, normalised_row(t, row, j, lanes), alongs);
    });
    float total = v_sum(totals) / (float)t->width, along = v_sum(alongs) / (float)t->width;
    FOR_VECTORS(j, lanes, 0, t->width, {
        vf scaled = v_load(dy + j, lanes) * v_load(t->scale + j, lanes);
        vf dx = (scaled - total - normalised_row(t, row, j, lanes) * along) * t->inverses[row];
        v_store(t->dx + row * t->width + j, dx, lanes);
    });
}

KERNEL(layer_norm_grad) {
    norm_grad_call t = norm_grad_tensors(call);
    et_range rows = et_worker_share(worker, t.rows, 1), columns = et_worker_share(worker, t.width, LINE);
    for (int64_t row = rows.begin; row < rows.end; row++) layer_norm_row_grad(&t, row);
    FOR_VECTORS(j, lanes, columns.begin, columns.end, {
        vf dscale = {0};
        vf dshift = {0};
        for (int64_t row = 0; row < t.rows; row++) {
            vf dy = v_load(t.dy + row * t.width + j, lanes);
            dscale = v_fma(dy, normalised_row(&t, row, j, lanes), dscale);
            dshift += dy;
        }
        v_store(t.dscale + j, dscale, lanes);
        v_store(t.dshift + j, dshift, lanes);
    });
}

KERNELS(norm) = {
    {.op = &et_op_batch_norm, .run = batch_norm},
    {.op = &et_op_batch_norm_frozen, .run = batch_norm_frozen},
    {.op = &et_op_batch_norm_grad, .run = batch_norm_grad},
    {.op = &et_op_layer_norm, .run = layer_norm},
    {.op = &et_op_layer_norm_grad, .run = layer_norm_grad},
    {.op = NULL},
};
