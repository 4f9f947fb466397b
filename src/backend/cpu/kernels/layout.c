/* Adding, joining, cutting and converting. */
#include "graph/ops/layout.h"
#include "backend/cpu/kernels/vector.h"

KERNEL(add) {
    const float *a = call->in[0].data, *b = call->in[1].data;
    float *sum = call->out[0].data;
    et_range share = et_worker_share(worker, et_elements(&call->out[0].shape), LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end,
                { v_store(sum + i, v_load(a + i, lanes) + v_load(b + i, lanes), lanes); });
}

/* A band of rows at a time, which are few enough streams for the hardware to fetch ahead. */
KERNEL(sum_rows) {
    enum {
        BAND = 8
    };
    const float *x = call->in[0].data;
    float *sums = call->out[0].data;
    int64_t width = et_elements(&call->out[0].shape), count = et_elements(&call->in[0].shape);
    et_range share = et_worker_share(worker, width, LINE);
    memset(sums + share.begin, 0, (size_t)(share.end - share.begin) * sizeof *sums);
    for (int64_t first = 0; first < count; first += BAND * width) {
        int64_t end = ET_MIN(first + BAND * width, count);
        FOR_VECTORS(j, lanes, share.begin, share.end, {
            vf sum = v_load(sums + j, lanes);
            for (int64_t row = first; row < end; row += width) sum += v_load(x + row + j, lanes);
            v_store(sums + j, sum, lanes);
        });
    }
}

static void copy_columns(float *to, int64_t to_width, const float *from, int64_t from_width, int64_t width,
                         et_range rows) {
    for (int64_t row = rows.begin; row < rows.end; row++)
        copy_floats(to + row * to_width, from + row * from_width, width);
}

KERNEL(concat) {
    const et_shape *shape = &call->out[0].shape;
    float *to = call->out[0].data;
    for (int i = 0; i < call->input_count; i++) {
        int64_t width = et_width(&call->in[i].shape);
        copy_columns(to, et_width(shape), call->in[i].data, width, width,
                     et_worker_share(worker, et_height(shape), 1));
        to += width;
    }
}

KERNEL(slice) {
    const et_slice_attrs *attrs = call->attrs;
    const et_shape *shape = &call->in[0].shape;
    copy_columns(call->out[0].data, attrs->width, (const float *)call->in[0].data + attrs->first,
                 et_width(shape), attrs->width, et_worker_share(worker, et_height(shape), 1));
}

KERNEL(slice_grad) {
    const et_slice_attrs *whole = call->attrs;
    float *dx = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    memset(dx + rows.begin * whole->width, 0, (size_t)((rows.end - rows.begin) * whole->width) * sizeof *dx);
    copy_columns(dx + whole->first, whole->width, call->in[0].data, width, width, rows);
}

KERNEL(narrow) {
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    const float *x = call->in[0].data;
    void *y = call->out[0].data;
    bool as_bfloat16 = call->out[0].shape.dtype == ET_BF16;
    et_range share = et_worker_share(worker, et_elements(&call->out[0].shape), (int64_t)2 * LINE);
    FOR_VECTORS(i, lanes, share.begin, share.end, {
        vu bits = (vu)v_load(x + i, lanes);
        vi is_nan = (vi)(bits & 0x7fffffff) > 0x7f800000;
        vu upper = (vu)v_select(is_nan, (vf)(bits | 0x400000), (vf)(bits + 0x7fff + (bits >> 16 & 1))) >> 16;
        halves packed = __builtin_convertvector(upper, halves);
        if (as_bfloat16)
            memcpy((uint16_t *)y + i, &packed, (size_t)lanes * sizeof(uint16_t));
        else
            v_store((float *)y + i, (vf)(upper << 16), lanes);
    });
}

KERNELS(layout) = {
    {.op = &et_op_add, .run = add, .is_flat = true},
    {.op = &et_op_sum_rows, .run = sum_rows},
    {.op = &et_op_concat, .run = concat},
    {.op = &et_op_slice, .run = slice},
    {.op = &et_op_narrow, .run = narrow, .is_flat = true},
    {.op = &et_op_slice_grad, .run = slice_grad},
    {.op = NULL},
};
