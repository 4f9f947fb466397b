#include "graph/ops/embed.h"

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

static double one_hot_zeros(const et_call *call) {
    return 1 - (double)et_width(&call->in[0].shape) / (double)et_width(&call->out[0].shape);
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
    .zeros = one_hot_zeros,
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

static bool items_fit(const et_shape *items) {
    return items->dtype == ET_I32 && items->rank == 2 && et_width(items) % 2 == 0;
}

/* Rows are seldom full, so their room overstates the work. */
static double sum_flops(const et_shape *items, int64_t width) {
    const int64_t usual_items = 16;
    return 2 * (double)(et_height(items) * ET_MIN(et_width(items) / 2, usual_items) * width);
}

static bool embed_sum_shape(et_call *call) {
    call->out[0].shape = ET_SHAPE(ET_F32, call->in[0].shape.dims[0], et_width(&call->in[1].shape));
    return items_fit(&call->in[0].shape) && call->in[1].shape.rank == 2;
}

static double embed_sum_flops(const et_call *call) {
    return sum_flops(&call->in[0].shape, et_width(&call->in[1].shape));
}

static void embed_sum_reference(const et_call *call) {
    const float *table = call->in[1].data;
    float *next = call->out[0].data;
    int64_t room = et_width(&call->in[0].shape), width = et_width(&call->in[1].shape);
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++) {
        const int32_t *items = (const int32_t *)call->in[0].data + row * room;
        for (int64_t e = 0; e < width; e++) {
            double sum = 0;
            for (int64_t i = 0; i < room && items[i + 1]; i += 2)
                sum += (double)items[i + 1] * table[items[i] * width + e];
            *next++ = (float)sum;
        }
    }
}

static void embed_sum_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_shape table = *et_shape_of(graph, node->inputs[1]);
    dx[1] = ET_APPLY(graph, &et_op_embed_sum_grad, &table, dy, node->inputs[0]);
}

const et_op et_op_embed_sum = {
    .name = "embed_sum",
    .input_count = 2,
    .shape = embed_sum_shape,
    .flops = embed_sum_flops,
    .reference = embed_sum_reference,
    .gradient = embed_sum_gradient,
};

static bool embed_sum_grad_shape(et_call *call) {
    const et_shape *table = call->attrs, *dy = &call->in[0].shape;
    call->out[0].shape = *table;
    return items_fit(&call->in[1].shape) && et_height(dy) == et_height(&call->in[1].shape) &&
           et_width(dy) == et_width(table);
}

static double embed_sum_grad_flops(const et_call *call) {
    return sum_flops(&call->in[1].shape, et_width(&call->in[0].shape));
}

static void embed_sum_grad_reference(const et_call *call) {
    const float *dy = call->in[0].data;
    float *dtable = call->out[0].data;
    int64_t room = et_width(&call->in[1].shape), width = et_width(&call->in[0].shape);
    memset(dtable, 0, et_bytes(&call->out[0].shape));
    for (int64_t row = 0; row < et_height(&call->in[1].shape); row++) {
        const int32_t *items = (const int32_t *)call->in[1].data + row * room;
        for (int64_t i = 0; i < room && items[i + 1]; i += 2)
            for (int64_t e = 0; e < width; e++)
                dtable[items[i] * width + e] += (float)items[i + 1] * dy[row * width + e];
    }
}

const et_op et_op_embed_sum_grad = {
    .name = "embed_sum_grad",
    .attrs_size = sizeof(et_shape),
    .input_count = 2,
    .shape = embed_sum_grad_shape,
    .flops = embed_sum_grad_flops,
    .reference = embed_sum_grad_reference,
};
