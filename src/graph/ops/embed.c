/* Gathers over many category columns at once. */
#include "graph/ops.h"

typedef struct {
    int64_t ids, width, table;
} totals;

static totals totals_of(const et_columns *columns) {
    totals sum = {0};
    for (int64_t c = 0; c < columns->count; c++) {
        int64_t width = columns->widths ? columns->widths[c] : 0;
        sum = (totals){sum.ids + columns->sizes[c], sum.width + width, sum.table + columns->sizes[c] * width};
    }
    return sum;
}

static bool ids_fit(const et_shape *ids, const et_columns *columns) {
    return ids->dtype == ET_I32 && ids->rank == 2 && et_width(ids) == columns->count;
}

static bool one_hot_shape(et_call *call) {
    call->out[0].shape = et_with_width(&call->in[0].shape, totals_of(call->attrs).ids);
    return ids_fit(&call->in[0].shape, call->attrs);
}

static void one_hot_reference(const et_call *call) {
    const et_columns *columns = call->attrs;
    const int32_t *ids = call->in[0].data;
    float *next = call->out[0].data;
    for (int64_t i = 0; i < et_elements(&call->in[0].shape); i++)
        for (int64_t id = 0; id < columns->sizes[i % columns->count]; id++) *next++ = id == ids[i] ? 1 : 0;
}

const et_op et_op_one_hot = {
    .name = "one_hot",
    .attrs_size = sizeof(et_columns),
    .input_count = 1,
    .shape = one_hot_shape,
    .reference = one_hot_reference,
};

static bool embed_shape(et_call *call) {
    totals sum = totals_of(call->attrs);
    call->out[0].shape = et_with_width(&call->in[0].shape, sum.width);
    return ids_fit(&call->in[0].shape, call->attrs) && et_elements(&call->in[1].shape) == sum.table;
}

static void embed_reference(const et_call *call) {
    const et_columns *columns = call->attrs;
    const int32_t *id = call->in[0].data;
    float *next = call->out[0].data;
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++) {
        const float *table = call->in[1].data;
        for (int64_t c = 0; c < columns->count; c++, id++) {
            for (int64_t e = 0; e < columns->widths[c]; e++) *next++ = table[*id * columns->widths[c] + e];
            table += columns->sizes[c] * columns->widths[c];
        }
    }
}

static void embed_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[1] = ET_APPLY(graph, &et_op_embed_grad, node->attrs, dy, node->inputs[0]);
}

const et_op et_op_embed = {
    .name = "embed",
    .attrs_size = sizeof(et_columns),
    .input_count = 2,
    .shape = embed_shape,
    .reference = embed_reference,
    .gradient = embed_gradient,
};

static bool embed_grad_shape(et_call *call) {
    totals sum = totals_of(call->attrs);
    call->out[0].shape = ET_SHAPE(ET_F32, sum.table);
    return ids_fit(&call->in[1].shape, call->attrs) && et_width(&call->in[0].shape) == sum.width;
}

static void embed_grad_reference(const et_call *call) {
    const et_columns *columns = call->attrs;
    const float *next = call->in[0].data;
    const int32_t *id = call->in[1].data;
    memset(call->out[0].data, 0, et_bytes(&call->out[0].shape));
    for (int64_t row = 0; row < et_height(&call->in[1].shape); row++) {
        float *dtable = call->out[0].data;
        for (int64_t c = 0; c < columns->count; c++, id++) {
            for (int64_t e = 0; e < columns->widths[c]; e++) dtable[*id * columns->widths[c] + e] += *next++;
            dtable += columns->sizes[c] * columns->widths[c];
        }
    }
}

const et_op et_op_embed_grad = {
    .name = "embed_grad",
    .attrs_size = sizeof(et_columns),
    .input_count = 2,
    .shape = embed_grad_shape,
    .reference = embed_grad_reference,
};
