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
    const float *query; /* the row's */
    const int32_t *list;
    int64_t length, head, first, end; /* the last two bound the head's columns */
    bool projects;                    /* the second input is states, and the fourth their weights */
} lookup;

static double cached(const et_call *call, const lookup *l, int64_t j, int64_t column) {
    int64_t depth = et_width(&call->in[1].shape);
    const float *slot = (const float *)call->in[1].data + l->list[j] * depth, *w = call->in[3].data;
    if (!l->projects) return slot[column];
    double sum = 0;
    for (int64_t k = 0; k < depth; k++) sum += (double)slot[k] * w[k * et_width(&call->in[3].shape) + column];
    return sum;
}

static double score_of(const et_call *call, const lookup *l, int64_t j) {
    double sum = l->projects ? 0 : et_cached_bias(call, l->head, l->length - 1 - j);
    for (int64_t i = l->first; i < l->end; i++) sum += l->query[i] * cached(call, l, j, i);
    return sum * et_cached_scale(call);
}

static void attend_head(const et_call *call, const lookup *l, float *y) {
    double largest = -INFINITY;
    for (int64_t j = 0; j < l->length; j++) largest = fmax(largest, score_of(call, l, j));
    for (int64_t i = l->first; i < l->end; i++) {
        double sum = 0, total = 0;
        for (int64_t j = 0; j < l->length; j++) {
            double power = exp(score_of(call, l, j) - largest);
            sum += power * cached(call, l, j, et_width(&call->out[0].shape) + i);
            total += power;
        }
        y[i] = (float)(sum / total);
    }
}

static void attend_rows(const et_call *call, bool projects) {
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape),
            heads = ((const et_attend_cached_attrs *)call->attrs)->heads;
    int64_t stride = et_width(&call->in[0].shape), longest = et_width(&call->in[2].shape),
            size = width / heads;
    for (int64_t row = 0; row < et_height(&call->out[0].shape); row++) {
        const int32_t *list = (const int32_t *)call->in[2].data + row * longest;
        for (int64_t head = 0; head < heads; head++) {
            lookup l = {x + row * stride,  list,    et_list_length(list, longest), head, head * size,
                        (head + 1) * size, projects};
            attend_head(call, &l, y + row * width);
        }
    }
}

static void attend_reference(const et_call *call) {
    attend_rows(call, false);
}

const et_op et_op_attend_cached = {
    .name = "attend_cached",
    .attrs_size = sizeof(et_attend_cached_attrs),
    .input_count = 4,
    .shape = attend_shape,
    .flops = attend_flops,
    .reference = attend_reference,
};

static bool states_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *lists = &call->in[2].shape;
    et_shape w = ET_SHAPE(ET_F32, et_width(&call->in[1].shape), 2 * et_width(x));
    int64_t heads = ((const et_attend_cached_attrs *)call->attrs)->heads;
    call->out[0].shape = *x;
    return heads > 0 && et_width(x) % heads == 0 && et_same_dims(&call->in[3].shape, &w) &&
           lists->dtype == ET_I32 && et_height(lists) == et_height(x);
}

static double states_flops(const et_call *call) {
    int64_t heads = ((const et_attend_cached_attrs *)call->attrs)->heads;
    return 4 * (double)et_width(&call->in[1].shape) *
           (double)(et_elements(&call->in[0].shape) + heads * et_elements(&call->in[2].shape));
}

static void states_reference(const et_call *call) {
    attend_rows(call, true);
}

const et_op et_op_attend_states = {
    .name = "attend_states",
    .attrs_size = sizeof(et_attend_cached_attrs),
    .input_count = 4,
    .shape = states_shape,
    .flops = states_flops,
    .reference = states_reference,
};
