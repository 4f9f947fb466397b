#include "graph/ops/cache.h"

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
    int64_t heads = ((const et_attend_cached_attrs *)call->attrs)->heads, width = et_width(cache) / 2;
    call->out[0].shape = et_with_width(x, width);
    return heads > 0 && et_width(cache) % (2 * heads) == 0 && et_width(x) >= width &&
           lists->dtype == ET_I32 && et_height(lists) == et_height(x) &&
           et_is_optional_bias(&call->in[3].shape, heads);
}

static double attend_flops(const et_call *call) {
    return 4 * (double)et_elements(&call->in[2].shape) * (double)et_width(&call->out[0].shape);
}

/* One head of one row. */
typedef struct {
    const float *query, *keys; /* at the head's first column */
    const int32_t *list;
    int64_t head, width, size, length;
} lookup;

static double score_of(const et_call *call, const lookup *l, int64_t j) {
    double sum = et_cached_bias(call, l->head, l->length - 1 - j);
    for (int64_t i = 0; i < l->size; i++) sum += (double)l->query[i] * l->keys[2 * l->width * l->list[j] + i];
    return sum * et_cached_scale(call);
}

static void attend_head(const et_call *call, const lookup *l, float *y) {
    double largest = -INFINITY;
    for (int64_t j = 0; j < l->length; j++) largest = fmax(largest, score_of(call, l, j));
    for (int64_t i = 0; i < l->size; i++) {
        double sum = 0, total = 0;
        for (int64_t j = 0; j < l->length; j++) {
            double power = exp(score_of(call, l, j) - largest);
            sum += power * l->keys[2 * l->width * l->list[j] + l->width + i];
            total += power;
        }
        y[i] = (float)(sum / total);
    }
}

static void attend_reference(const et_call *call) {
    const float *x = call->in[0].data, *cache = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape),
            heads = ((const et_attend_cached_attrs *)call->attrs)->heads;
    int64_t stride = et_width(&call->in[0].shape), longest = et_width(&call->in[2].shape),
            size = width / heads;
    for (int64_t row = 0; row < et_height(&call->out[0].shape); row++) {
        const int32_t *list = (const int32_t *)call->in[2].data + row * longest;
        for (int64_t head = 0; head < heads; head++) {
            lookup l = {x + row * stride + head * size, cache + head * size, list, head, width, size,
                        et_list_length(list, longest)};
            attend_head(call, &l, y + row * width + head * size);
        }
    }
}

const et_op et_op_attend_cached = {
    .name = "attend_cached",
    .attrs_size = sizeof(et_attend_cached_attrs),
    .input_count = 4,
    .shape = attend_shape,
    .flops = attend_flops,
    .reference = attend_reference,
};
