#include "graph/ops/cache.h"

#include <math.h>

static bool keep_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *slots = &call->in[1].shape;
    return slots->dtype == ET_I32 && et_elements(slots) == et_height(x) &&
           et_width(x) >= et_width(&call->in[2].shape);
}

static void keep_reference(const et_call *call) {
    const int32_t *slots = call->in[1].data;
    const float *x = call->in[0].data;
    float *cache = call->in[2].data;
    int64_t stride = et_width(&call->in[0].shape), width = et_width(&call->in[2].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++)
        memcpy(cache + slots[row] * width, x + (row + 1) * stride - width, (size_t)width * sizeof *x);
}

const et_op et_op_keep = {
    .name = "keep",
    .input_count = 3,
    .updates = ET_INPUT(2),
    .shape = keep_shape,
    .reference = keep_reference,
};

static bool recall_shape(et_call *call) {
    const et_shape *slots = &call->in[2].shape;
    int64_t width = et_width(&call->in[0].shape);
    call->out[0].shape = ET_SHAPE(ET_F32, et_elements(slots), width);
    return slots->dtype == ET_I32 && et_width(&call->in[1].shape) == width;
}

static void recall_reference(const et_call *call) {
    const float *first = call->in[0].data, *cache = call->in[1].data;
    const int32_t *slots = call->in[2].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    for (int64_t row = 0; row < et_height(&call->out[0].shape); row++)
        memcpy(y + row * width,
               slots[row] < 0 ? first + (-1 - slots[row]) * width : cache + slots[row] * width,
               (size_t)width * sizeof *y);
}

const et_op et_op_recall = {
    .name = "recall",
    .input_count = 3,
    .shape = recall_shape,
    .reference = recall_reference,
};

static bool attend_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *cache = &call->in[1].shape, *lists = &call->in[2].shape;
    int64_t heads = *(const int64_t *)call->attrs, width = et_width(cache) / 2;
    call->out[0].shape = et_with_width(x, width);
    return heads > 0 && et_width(cache) % (2 * heads) == 0 && et_width(x) >= width &&
           lists->dtype == ET_I32 && et_height(lists) == et_height(x);
}

static double attend_flops(const et_call *call) {
    return 4 * (double)et_elements(&call->in[2].shape) * (double)et_width(&call->out[0].shape);
}

static double score_of(const float *query, const float *key, int64_t size) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += (double)query[i] * key[i];
    return sum / sqrt((double)size);
}

/* One head of one row. `keys` points at the head's first column of the cache. */
static void attend_head(const float *query, const float *keys, int64_t width, int64_t size,
                        const int32_t *list, int64_t length, float *y) {
    double largest = -INFINITY;
    for (int64_t j = 0; j < length; j++)
        largest = fmax(largest, score_of(query, keys + 2 * width * list[j], size));
    for (int64_t i = 0; i < size; i++) {
        double sum = 0, total = 0;
        for (int64_t j = 0; j < length; j++) {
            const float *key = keys + 2 * width * list[j];
            double power = exp(score_of(query, key, size) - largest);
            sum += power * key[width + i];
            total += power;
        }
        y[i] = (float)(sum / total);
    }
}

static void attend_reference(const et_call *call) {
    const float *x = call->in[0].data, *cache = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape), size = width / *(const int64_t *)call->attrs;
    int64_t stride = et_width(&call->in[0].shape), longest = et_width(&call->in[2].shape);
    for (int64_t row = 0; row < et_height(&call->out[0].shape); row++) {
        const int32_t *list = (const int32_t *)call->in[2].data + row * longest;
        for (int64_t first = 0; first < width; first += size)
            attend_head(x + row * stride + first, cache + first, width, size, list,
                        et_list_length(list, longest), y + row * width + first);
    }
}

const et_op et_op_attend_cached = {
    .name = "attend_cached",
    .attrs_size = sizeof(int64_t),
    .input_count = 3,
    .shape = attend_shape,
    .flops = attend_flops,
    .reference = attend_reference,
};
