#include "graph/ops/tokens.h"

#include "graph/packed.h"

int64_t et_token_count(const et_tensor *ids, const et_tensor *offsets) {
    return offsets->data ? et_packed_steps(offsets) : ids->shape.dims[0];
}

static bool tokens_fit(const et_shape *ids, const et_shape *offsets) {
    return ids->dtype == ET_I32 && et_elements(ids) == ids->dims[0] &&
           (!offsets->rank || et_are_offsets(offsets));
}

static bool embed_tokens_shape(et_call *call) {
    const et_token_attrs *attrs = call->attrs;
    const et_shape *ids = &call->in[0].shape, *table = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, ids->dims[0], et_width(table));
    return tokens_fit(ids, &call->in[2].shape) && table->rank == 2 && table->dims[0] == attrs->tokens;
}

static void embed_tokens_reference(const et_call *call) {
    const et_token_attrs *attrs = call->attrs;
    const int32_t *ids = call->in[0].data;
    const float *table = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    memset(y, 0, et_bytes(&call->out[0].shape));
    for (int64_t t = 0; t < et_token_count(&call->in[0], &call->in[2]); t++)
        for (int64_t e = 0; e < width; e++) y[t * width + e] = attrs->scale * table[ids[t] * width + e];
}

static void embed_tokens_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[1] = ET_APPLY(graph, &et_op_embed_tokens_grad, node->attrs, dy, node->inputs[0], node->inputs[2]);
}

const et_op et_op_embed_tokens = {
    .name = "embed_tokens",
    .attrs_size = sizeof(et_token_attrs),
    .input_count = 3,
    .shape = embed_tokens_shape,
    .reference = embed_tokens_reference,
    .gradient = embed_tokens_gradient,
};

static bool embed_tokens_grad_shape(et_call *call) {
    const et_token_attrs *attrs = call->attrs;
    const et_shape *dy = &call->in[0].shape, *ids = &call->in[1].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->tokens, et_width(dy));
    return tokens_fit(ids, &call->in[2].shape) && et_height(dy) == ids->dims[0];
}

static void embed_tokens_grad_reference(const et_call *call) {
    const et_token_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data;
    const int32_t *ids = call->in[1].data;
    float *dtable = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    memset(dtable, 0, et_bytes(&call->out[0].shape));
    for (int64_t t = 0; t < et_token_count(&call->in[1], &call->in[2]); t++)
        for (int64_t e = 0; e < width; e++) dtable[ids[t] * width + e] += attrs->scale * dy[t * width + e];
}

const et_op et_op_embed_tokens_grad = {
    .name = "embed_tokens_grad",
    .attrs_size = sizeof(et_token_attrs),
    .input_count = 3,
    .shape = embed_tokens_grad_shape,
    .reference = embed_tokens_grad_reference,
};
