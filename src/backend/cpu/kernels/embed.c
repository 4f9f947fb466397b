/* Gathers over category columns, sets and tokens. Forward passes are shared out by rows, gradients by their
 * tables. */
#include "backend/cpu/kernels/vector.h"
#include "graph/ops/tokens.h"

KERNEL(one_hot) {
    const et_columns *columns = call->attrs;
    const int32_t *ids = call->in[0].data;
    int64_t width = et_width(&call->out[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    float *y = (float *)call->out[0].data + rows.begin * width;
    memset(y, 0, (size_t)((rows.end - rows.begin) * width) * sizeof *y);
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t c = 0; c < columns->count; y += columns->sizes[c++])
            y[ids[row * columns->count + c]] = 1;
}

KERNEL(embed) {
    const et_columns *columns = call->attrs;
    const int32_t *ids = call->in[0].data;
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    float *y = (float *)call->out[0].data + rows.begin * et_width(&call->out[0].shape);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *table = call->in[1].data;
        for (int64_t c = 0; c < columns->count; c++) {
            int64_t width = columns->widths[c];
            copy_floats(y, table + ids[row * columns->count + c] * width, width);
            y += width;
            table += columns->sizes[c] * width;
        }
    }
}

KERNEL(embed_grad) {
    const et_columns *columns = call->attrs;
    const float *dy = call->in[0].data;
    const int32_t *ids = call->in[1].data;
    float *dtable = call->out[0].data;
    int64_t rows = et_height(&call->in[0].shape), dy_width = et_width(&call->in[0].shape);
    et_range share = et_worker_share(worker, columns->count, 1);
    for (int64_t c = 0; c < share.end; c++) {
        int64_t width = columns->widths[c], count = columns->sizes[c] * width;
        if (c >= share.begin) {
            memset(dtable, 0, (size_t)count * sizeof *dtable);
            for (int64_t row = 0; row < rows; row++) {
                float *to = dtable + ids[row * columns->count + c] * width;
                FOR_VECTORS(e, lanes, 0, width,
                            { v_add_to(to + e, v_load(dy + row * dy_width + e, lanes), lanes); });
            }
        }
        dy += width;
        dtable += count;
    }
}

INLINE void add_times(float *to, const float *from, float factor, int64_t width) {
    FOR_VECTORS(e, lanes, 0, width, { v_add_to(to + e, v_load(from + e, lanes) * factor, lanes); });
}

KERNEL(embed_sum) {
    const float *table = call->in[1].data;
    int64_t room = et_width(&call->in[0].shape), width = et_width(&call->in[1].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int32_t *items = (const int32_t *)call->in[0].data + row * room;
        float *y = (float *)call->out[0].data + row * width;
        memset(y, 0, (size_t)width * sizeof *y);
        for (int64_t i = 0; i < room && items[i + 1]; i += 2)
            add_times(y, table + items[i] * width, (float)items[i + 1], width);
    }
}

KERNEL(embed_sum_grad) {
    const float *dy = call->in[0].data;
    float *dtable = call->out[0].data;
    int64_t room = et_width(&call->in[1].shape), width = et_width(&call->in[0].shape);
    et_range ids = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    memset(dtable + ids.begin * width, 0, (size_t)((ids.end - ids.begin) * width) * sizeof *dtable);
    for (int64_t row = 0; row < et_height(&call->in[1].shape); row++) {
        const int32_t *items = (const int32_t *)call->in[1].data + row * room;
        for (int64_t i = 0; i < room && items[i + 1]; i += 2)
            if (items[i] >= ids.begin && items[i] < ids.end)
                add_times(dtable + items[i] * width, dy + row * width, (float)items[i + 1], width);
    }
}

KERNEL(embed_tokens) {
    const float scale = ((const et_token_attrs *)call->attrs)->scale, *table = call->in[1].data;
    const int32_t *ids = call->in[0].data;
    int64_t width = et_width(&call->out[0].shape), count = et_token_count(&call->in[0], &call->in[2]);
    et_range steps = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    for (int64_t t = steps.begin; t < steps.end; t++) {
        float *y = (float *)call->out[0].data + t * width;
        if (t >= count) {
            memset(y, 0, (size_t)width * sizeof *y);
            continue;
        }
        const float *vector = table + ids[t] * width;
        FOR_VECTORS(e, lanes, 0, width, { v_store(y + e, v_load(vector + e, lanes) * scale, lanes); });
    }
}

KERNEL(embed_tokens_grad) {
    const et_token_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data;
    const int32_t *ids = call->in[1].data;
    float *dtable = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape), count = et_token_count(&call->in[1], &call->in[2]);
    et_range own = et_worker_share(worker, attrs->tokens, 1);
    memset(dtable + own.begin * width, 0, (size_t)((own.end - own.begin) * width) * sizeof *dtable);
    for (int64_t t = 0; t < count; t++)
        if (ids[t] >= own.begin && ids[t] < own.end)
            add_times(dtable + ids[t] * width, dy + t * width, attrs->scale, width);
}

KERNELS(embed) = {
    {.op = &et_op_one_hot, .run = one_hot},
    {.op = &et_op_embed, .run = embed},
    {.op = &et_op_embed_grad, .run = embed_grad},
    {.op = &et_op_embed_sum, .run = embed_sum},
    {.op = &et_op_embed_sum_grad, .run = embed_sum_grad},
    {.op = &et_op_embed_tokens, .run = embed_tokens},
    {.op = &et_op_embed_tokens_grad, .run = embed_tokens_grad},
    {.op = NULL},
};
