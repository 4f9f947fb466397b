/* One step of decoding, shared out by hypotheses. */
#include "graph/ops/cache.h"

#include "backend/cpu/kernels/vector.h"

KERNEL(keep) {
    const int32_t *slots = call->in[1].data;
    const float *x = call->in[0].data;
    float *cache = call->in[2].data;
    int64_t stride = et_width(&call->in[0].shape), width = et_width(&call->in[2].shape);
    et_range rows = et_worker_share(worker, et_height(&call->in[0].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++)
        copy_floats(cache + slots[row] * width, x + (row + 1) * stride - width, width);
}

KERNEL(recall) {
    const float *first = call->in[0].data, *cache = call->in[1].data;
    const int32_t *slots = call->in[2].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    et_range rows = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++)
        copy_floats(y + row * width,
                    slots[row] < 0 ? first + (-1 - slots[row]) * width : cache + slots[row] * width, width);
}

/* [heads, L]: one hypothesis's scores, and then its weights. */
static size_t attend_scratch(const et_call *call) {
    return (size_t)(((const et_attend_cached_attrs *)call->attrs)->heads * et_width(&call->in[2].shape));
}

INLINE void softmax_in_place(float *scores, int64_t count, float scale) {
    float largest = scores[0];
    for (int64_t j = 1; j < count; j++) largest = ET_MAX(scores[j], largest);
    vf sum = {0};
    FOR_VECTORS(j, lanes, 0, count, {
        vf power = v_where(v_first(lanes), v_exp((v_load(scores + j, lanes) - largest) * scale));
        v_store(scores + j, power, lanes);
        sum += power;
    });
    float factor = 1 / v_sum(sum);
    FOR_VECTORS(j, lanes, 0, count, { v_store(scores + j, v_load(scores + j, lanes) * factor, lanes); });
}

/* Each slot is read whole and in order, for all heads at once, and fetched ahead: the cache is too large to
 * stay near. */
KERNEL(attend_cached) {
    const float *cache = call->in[1].data;
    const int64_t heads = ((const et_attend_cached_attrs *)call->attrs)->heads,
                  longest = et_width(&call->in[2].shape);
    const int64_t width = et_width(&call->out[0].shape), size = width / heads;
    et_range rows = et_worker_share(worker, et_height(&call->out[0].shape), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *query = (const float *)call->in[0].data + row * et_width(&call->in[0].shape);
        const int32_t *list = (const int32_t *)call->in[2].data + row * longest;
        float *y = memset((float *)call->out[0].data + row * width, 0, (size_t)width * sizeof *y);
        int64_t length = et_list_length(list, longest);
        for (int64_t j = 0; j < length; j++) {
            const float *key = cache + 2 * width * list[j];
            const float *coming = cache + 2 * width * list[ET_MIN(j + 2, length - 1)];
            for (int64_t head = 0; head < heads; head++) {
                vf sum = {0};
                FOR_VECTORS(i, lanes, head * size, (head + 1) * size, {
                    __builtin_prefetch(coming + i);
                    sum = v_fma(v_load(query + i, lanes), v_load(key + i, lanes), sum);
                });
                scratch[head * length + j] = v_sum(sum);
            }
        }
        for (int64_t head = 0; head < heads; head++) {
            float *scores = scratch + head * length;
            for (int64_t j = 0; call->in[3].data && j < length; j++)
                scores[j] += et_cached_bias(call, head, length - 1 - j);
            softmax_in_place(scores, length, et_cached_scale(call));
        }
        for (int64_t j = 0; j < length; j++) {
            const float *value = cache + 2 * width * list[j] + width;
            const float *coming = cache + 2 * width * list[ET_MIN(j + 2, length - 1)] + width;
            for (int64_t head = 0; head < heads; head++) {
                vf weight = v_splat(scratch[head * length + j]);
                FOR_VECTORS(i, lanes, head * size, (head + 1) * size, {
                    __builtin_prefetch(coming + i);
                    v_store(y + i, v_fma(weight, v_load(value + i, lanes), v_load(y + i, lanes)), lanes);
                });
            }
        }
    }
}

KERNELS(cache) = {
    {.op = &et_op_keep, .run = keep},
    {.op = &et_op_recall, .run = recall},
    {.op = &et_op_attend_cached, .run = attend_cached, .scratch_floats = attend_scratch},
    {.op = NULL},
};
