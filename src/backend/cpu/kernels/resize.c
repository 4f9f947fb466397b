/* Resizing, one axis after the other. Threads share out the lines of the result. */
#include "backend/cpu/kernels/vector.h"
#include "graph/ops/resample.h"

/* Scratch holds the taps of each column of y, and then a line of y. */
static size_t resize_scratch(const et_call *call) {
    int64_t width = ET_MAX(call->in[0].shape.dims[2], call->out[0].shape.dims[2]);
    return (size_t)width * (sizeof(et_taps) / sizeof(float) + (size_t)et_width(&call->in[0].shape));
}

static et_taps *column_taps(float *scratch, const et_shape *x, const et_shape *y, bool bilinear) {
    et_taps *taps = (et_taps *)scratch;
    for (int64_t i = 0; i < y->dims[2]; i++) taps[i] = et_taps_of(i, y->dims[2], x->dims[2], bilinear);
    return taps;
}

INLINE void mix(float *to, const float *from, et_taps taps, int64_t count) {
    const float *first = from + taps.first * count, *second = from + taps.second * count;
    FOR_VECTORS(j, lanes, 0, count, {
        vf start = v_load(first + j, lanes);
        v_store(to + j, v_fma(v_load(second + j, lanes) - start, v_splat(taps.weight), start), lanes);
    });
}

INLINE void add_weighted(float *to, const float *from, float weight, int64_t count) {
    if (weight != 0)
        FOR_VECTORS(j, lanes, 0, count, { v_add_to(to + j, weight * v_load(from + j, lanes), lanes); });
}

KERNEL(resize) {
    const et_shape x = call->in[0].shape, y = call->out[0].shape;
    bool bilinear = ((const et_resize_attrs *)call->attrs)->bilinear;
    int64_t channels = x.dims[3], x_line = x.dims[2] * channels;
    et_taps *across = column_taps(scratch, &x, &y, bilinear);
    float *mixed = (float *)(across + y.dims[2]);
    et_range share = et_worker_share(worker, y.dims[0] * y.dims[1], 1);
    for (int64_t line = share.begin; line < share.end; line++) {
        const float *image = (const float *)call->in[0].data + line / y.dims[1] * x.dims[1] * x_line;
        float *to = (float *)call->out[0].data + line * y.dims[2] * channels;
        mix(mixed, image, et_taps_of(line % y.dims[1], y.dims[1], x.dims[1], bilinear), x_line);
        for (int64_t i = 0; i < y.dims[2]; i++) mix(to + i * channels, mixed, across[i], channels);
    }
}

KERNEL(resize_grad) {
    const et_shape x = call->out[0].shape, y = call->in[0].shape;
    bool bilinear = ((const et_resize_attrs *)call->attrs)->bilinear;
    int64_t channels = x.dims[3], x_line = x.dims[2] * channels, y_line = y.dims[2] * channels;
    et_taps *across = column_taps(scratch, &x, &y, bilinear);
    float *summed = (float *)(across + y.dims[2]);
    et_range share = et_worker_share(worker, x.dims[0] * x.dims[1], 1);
    for (int64_t line = share.begin; line < share.end; line++) {
        const float *dy = (const float *)call->in[0].data + line / x.dims[1] * y.dims[1] * y_line;
        float *dx = memset((float *)call->out[0].data + line * x_line, 0, (size_t)x_line * sizeof(float));
        int64_t row = line % x.dims[1];
        memset(summed, 0, (size_t)y_line * sizeof(float));
        for (int64_t i = ET_MAX(row - 1, 0) * y.dims[1] / x.dims[1]; i < y.dims[1]; i++) {
            et_taps down = et_taps_of(i, y.dims[1], x.dims[1], bilinear);
            if (down.first > row) break;
            float weight = (down.first == row ? 1 - down.weight : 0) + (down.second == row ? down.weight : 0);
            add_weighted(summed, dy + i * y_line, weight, y_line);
        }
        for (int64_t i = 0; i < y.dims[2]; i++) {
            add_weighted(dx + across[i].first * channels, summed + i * channels, 1 - across[i].weight,
                         channels);
            add_weighted(dx + across[i].second * channels, summed + i * channels, across[i].weight, channels);
        }
    }
}

KERNELS(resize) = {
    {.op = &et_op_resize, .run = resize, .scratch_floats = resize_scratch},
    {.op = &et_op_resize_grad, .run = resize_grad, .scratch_floats = resize_scratch},
    {.op = NULL},
};
