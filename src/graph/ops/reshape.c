#include "graph/ops/reshape.h"

static bool reshape_shape(et_call *call) {
    call->out[0].shape = *(const et_shape *)call->attrs;
    return call->in[0].shape.dtype == ET_F32 && et_bytes(&call->in[0].shape) == et_bytes(&call->out[0].shape);
}

static void reshape_reference(const et_call *call) {
    memmove(call->out[0].data, call->in[0].data, et_bytes(&call->in[0].shape));
}

static void reshape_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = et_reshape(graph, dy, *et_shape_of(graph, node->inputs[0]));
}

const et_op et_op_reshape = {
    .name = "reshape",
    .attrs_size = sizeof(et_shape),
    .input_count = 1,
    .is_view = true,
    .shape = reshape_shape,
    .reference = reshape_reference,
    .gradient = reshape_gradient,
};
