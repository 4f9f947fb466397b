/* Attention and its gradient. */
#include "graph/ops/attention.h"

#include "graph/ops/reference.h"

#include <math.h>

static bool has_memory(const et_call *call) {
    return call->in[2].shape.rank > 0;
}

static int64_t result_width(const et_call *call) {
    return et_width(&call->in[0].shape) / (has_memory(call) ? 1 : 3);
}

static const et_tensor *bias_of(const et_call *call) {
    return &call->in[call->input_count - 1];
}

et_head et_head_of(const et_call *call, int64_t row, int64_t head) {
    const et_attend_attrs *attrs = call->attrs;
    int input = has_memory(call) ? 2 : 0;
    const et_tensor *offsets = &call->in[1], *key_offsets = &call->in[input + 1];
    int64_t all = result_width(call), width = all / attrs->heads, first = et_row_start(offsets, row);
    int64_t query_stride = et_width(&call->in[0].shape), key_stride = et_width(&call->in[input].shape);
    int64_t keys = et_row_start(key_offsets, row) * key_stride + head * width;
    const float *bias = bias_of(call)->data;
    float *dbias = call->out[2].data;
    int64_t distances = et_width(&bias_of(call)->shape);
    return (et_head){.width = width,
                     .first_step = first,
                     .queries = et_row_length(offsets, row),
                     .keys = et_row_length(key_offsets, row),
                     .query = first * query_stride + head * width,
                     .key = keys + (input ? 0 : all),
                     .value = keys + key_stride - all,
                     .result = first * all + head * width,
                     .query_stride = query_stride,
                     .key_stride = key_stride,
                     .result_stride = all,
                     .keys_input = input,
                     .scale = attrs->scale != 0 ? attrs->scale : 1 / sqrtf((float)width),
                     .bias = bias ? bias + head * distances : NULL,
                     .dbias = dbias ? dbias + (row * attrs->heads + head) * distances : NULL,
                     .distances = distances};
}

static bool inputs_fit(const et_call *call) {
    const et_attend_attrs *attrs = call->attrs;
    int64_t width = result_width(call), memory_width = et_width(&call->in[2].shape);
    if (attrs->heads < 1 || width % attrs->heads || !et_are_optional_offsets(&call->in[1].shape) ||
        (attrs->dropout.rate > 0 && !call->in[4].shape.rank))
        return false;
    if (!has_memory(call))
        return et_width(&call->in[0].shape) == 3 * width &&
               et_is_optional_bias(&bias_of(call)->shape, attrs->heads);
    return !attrs->causal && !bias_of(call)->shape.rank &&
           (memory_width == width || memory_width == 2 * width) && et_are_offsets(&call->in[3].shape) &&
           et_packed_rows(&call->in[3]) == et_row_count(&call->in[0], &call->in[1]);
}

static bool attend_shape(et_call *call) {
    call->out[0].shape = et_with_width(&call->in[0].shape, result_width(call));
    call->out[1].shape = et_with_width(&call->in[0].shape, ((const et_attend_attrs *)call->attrs)->heads);
    return inputs_fit(call);
}

/* Two products and a softmax, as if the rows were equally long. */
static double attend_flops(const et_call *call) {
    const et_attend_attrs *attrs = call->attrs;
    double keys = (double)et_height(&call->in[has_memory(call) ? 2 : 0].shape) /
                  (double)et_row_count(&call->in[0], &call->in[1]);
    double pairs = (double)et_height(&call->in[0].shape) * keys / (attrs->causal ? 2 : 1);
    return pairs * (double)(4 * result_width(call) + 40 * attrs->heads);
}

static double score(const et_call *call, const et_head *h, int64_t i, int64_t j) {
    const float *x = call->in[0].data, *keys = call->in[h->keys_input].data;
    double bias = h->bias ? h->bias[et_distance_index(i - j, h->distances)] : 0;
    return h->scale *
           (et_dot(x + h->query + i * h->query_stride, keys + h->key + j * h->key_stride, h->width) + bias);
}

static int64_t keys_seen(const et_call *call, const et_head *h, int64_t i) {
    return ((const et_attend_attrs *)call->attrs)->causal ? i + 1 : h->keys;
}

static double dropout_factor(const et_call *call, int64_t step, int64_t head, int64_t key) {
    et_mask mask = et_attention_mask(call);
    return et_mask_factor(&mask, et_attention_element(call->attrs, step, head, key));
}

static void attend_query(const et_call *call, const et_head *h, int64_t head, int64_t i) {
    const float *values = (const float *)call->in[h->keys_input].data + h->value;
    float *y = (float *)call->out[0].data + h->result + i * h->result_stride;
    double most = -INFINITY, sum = 0;
    for (int64_t j = 0; j < keys_seen(call, h, i); j++) most = fmax(most, score(call, h, i, j));
    for (int64_t j = 0; j < keys_seen(call, h, i); j++) sum += exp(score(call, h, i, j) - most);
    double log_sum = most + log(sum);
    ((float *)call->out[1].data)[(h->first_step + i) * et_width(&call->out[1].shape) + head] = (float)log_sum;
    for (int64_t j = 0; j < keys_seen(call, h, i); j++) {
        double weight =
            exp(score(call, h, i, j) - log_sum) * dropout_factor(call, h->first_step + i, head, j);
        for (int64_t c = 0; c < h->width; c++) y[c] += (float)(weight * values[j * h->key_stride + c]);
    }
}

/* Clears the results, and has each query add to them. */
static void for_each_query(const et_call *call,
                           void (*add)(const et_call *, const et_head *, int64_t head, int64_t i)) {
    for (const et_tensor *out = call->out; out < call->out + ET_MAX_OUTPUTS; out++)
        if (out->shape.rank) memset(out->data, 0, et_bytes(&out->shape));
    for (int64_t row = 0; row < et_row_count(&call->in[0], &call->in[1]); row++) {
        for (int64_t head = 0; head < ((const et_attend_attrs *)call->attrs)->heads; head++) {
            et_head h = et_head_of(call, row, head);
            for (int64_t i = 0; i < h.queries; i++) add(call, &h, head, i);
        }
    }
}

static void attend_reference(const et_call *call) {
    for_each_query(call, attend_query);
}

static void attend_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_value *in = node->inputs;
    const et_node *grad = ET_NODE(graph, &et_op_attend_grad, node->attrs, in[0], in[1], in[2], in[3], in[4],
                                  node->outputs[0], node->outputs[1], dy, in[5]);
    dx[0] = grad->outputs[0];
    dx[2] = grad->outputs[1];
    if (in[5] != ET_NO_VALUE)
        dx[5] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, in[5]), grad->outputs[2]);
}

const et_op et_op_attend = {
    .name = "attend",
    .attrs_size = sizeof(et_attend_attrs),
    .input_count = 6,
    .shape = attend_shape,
    .flops = attend_flops,
    .reference = attend_reference,
    .gradient = attend_gradient,
};

static bool attend_grad_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    call->out[1].shape = call->in[2].shape;
    const et_shape *bias = &bias_of(call)->shape;
    if (bias->rank)
        call->out[2].shape =
            ET_SHAPE(ET_F32, et_row_count(&call->in[0], &call->in[1]), bias->dims[0], bias->dims[1]);
    return inputs_fit(call) && et_same_dims(&call->in[5].shape, &call->in[7].shape);
}

/* Five products, since the scores are computed again. */
static double attend_grad_flops(const et_call *call) {
    return 2.5 * attend_flops(call);
}

static void differentiate_query(const et_call *call, const et_head *h, int64_t head, int64_t i) {
    int64_t step = h->first_step + i, query = h->query + i * h->query_stride;
    const float *x = call->in[0].data, *memory = call->in[h->keys_input].data;
    const float *y = (const float *)call->in[5].data + h->result + i * h->result_stride;
    const float *dy = (const float *)call->in[7].data + h->result + i * h->result_stride;
    double log_sum = ((const float *)call->in[6].data)[step * et_width(&call->in[6].shape) + head];
    float *dx = call->out[0].data, *dmemory = call->out[h->keys_input ? 1 : 0].data;
    for (int64_t j = 0; j < keys_seen(call, h, i); j++) {
        int64_t key = h->key + j * h->key_stride, value = h->value + j * h->key_stride;
        double weight = exp(score(call, h, i, j) - log_sum), kept = dropout_factor(call, step, head, j);
        double dscore =
            h->scale * weight * (kept * et_dot(dy, memory + value, h->width) - et_dot(dy, y, h->width));
        if (h->bias) h->dbias[et_distance_index(i - j, h->distances)] += (float)dscore;
        for (int64_t c = 0; c < h->width; c++) {
            dx[query + c] += (float)(dscore * memory[key + c]);
            dmemory[key + c] += (float)(dscore * x[query + c]);
            dmemory[value + c] += (float)(weight * kept * dy[c]);
        }
    }
}

static void attend_grad_reference(const et_call *call) {
    for_each_query(call, differentiate_query);
}

const et_op et_op_attend_grad = {
    .name = "attend_grad",
    .attrs_size = sizeof(et_attend_attrs),
    .input_count = 9,
    .shape = attend_grad_shape,
    .flops = attend_grad_flops,
    .reference = attend_grad_reference,
};
