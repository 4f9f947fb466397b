#include "graph/op.h"

#include <stdarg.h>
#include <stdio.h>

static const et_node no_node;

void et_graph_fail(et_graph *graph, et_status status, const char *format, ...) {
    if (graph->status != ET_OK) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error.message, sizeof graph->error.message, format, arguments);
    va_end(arguments);
    graph->status = status;
}

bool et_graph_allocated(et_graph *graph, const void *allocation) {
    if (allocation) return graph->status == ET_OK;
    if (graph->status == ET_OK) graph->status = et_fail_memory(&graph->error);
    return false;
}

void *et_graph_alloc(et_graph *graph, size_t count, size_t size) {
    void *memory = et_pool_alloc(&graph->pool, count, size);
    et_graph_allocated(graph, memory);
    return memory;
}

static et_value add_value(et_graph *graph, et_shape shape, et_place place) {
    et_value_info *values =
        et_pool_grow(&graph->pool, graph->values, (size_t)graph->value_count, sizeof *values);
    if (!et_graph_allocated(graph, values)) return ET_NO_VALUE;
    graph->values = values;
    values[graph->value_count] = (et_value_info){shape, place};
    return graph->value_count++;
}

et_status et_graph_new(et_graph **out, et_error *err) {
    et_pool pool = {0};
    et_graph *graph;
    *out = NULL;
    ET_NEW(&pool, graph, 1, err);
    graph->pool = pool;
    graph->layer = "graph";
    add_value(graph, (et_shape){0}, (et_place){0});
    if (graph->status != ET_OK) {
        et_graph_free(graph);
        return et_fail_memory(err);
    }
    *out = graph;
    return ET_OK;
}

void et_graph_free(et_graph *graph) {
    if (graph) et_pool_free(&graph->pool);
}

et_status et_graph_status(const et_graph *graph, et_error *err) {
    if (graph->status != ET_OK) *err = graph->error;
    return graph->status;
}

et_value et_graph_input(et_graph *graph, et_shape shape, et_place place) {
    return graph->status == ET_OK ? add_value(graph, shape, place) : ET_NO_VALUE;
}

void et_graph_output(et_graph *graph, et_value value, et_place place) {
    if (graph->status != ET_OK) return;
    if (value == ET_NO_VALUE || graph->values[value].place.slot != ET_SLOT_ARENA)
        et_graph_fail(graph, ET_FAILED, "%s: an output must be computed, and placed once", graph->layer);
    else
        graph->values[value].place = place;
}

et_status et_call_describe(et_call *call, const et_graph *graph, const et_node *node, et_pool *pool,
                           et_error *err) {
    *call = (et_call){.attrs = node->attrs, .input_count = node->input_count};
    ET_NEW(pool, call->in, node->input_count, err);
    for (int i = 0; i < node->input_count; i++) call->in[i].shape = *et_shape_of(graph, node->inputs[i]);
    for (int i = 0; i < ET_MAX_OUTPUTS; i++) call->out[i].shape = *et_shape_of(graph, node->outputs[i]);
    return ET_OK;
}

et_cost et_call_cost(const et_op *op, const et_call *call) {
    et_cost cost = {.flops = op->flops ? op->flops(call) : 0};
    for (int i = 0; i < call->input_count; i++) cost.bytes += (double)et_bytes(&call->in[i].shape);
    for (int i = 0; i < ET_MAX_OUTPUTS; i++) cost.bytes += (double)et_bytes(&call->out[i].shape);
    return cost;
}

static et_status add_node(et_graph *graph, et_node node, const void *attrs, const et_value *inputs, int given,
                          et_error *err) {
    ET_NEW(&graph->pool, node.inputs, node.input_count, err);
    memcpy(node.inputs, inputs, (size_t)given * sizeof *inputs);
    if (node.op->attrs_size) {
        ET_ALLOC(node.attrs, et_pool_alloc(&graph->pool, 1, node.op->attrs_size), err);
        if (attrs) memcpy(node.attrs, attrs, node.op->attrs_size);
    }
    et_call call;
    ET_TRY(et_call_describe(&call, graph, &node, &graph->pool, err));
    if (inputs[0] == ET_NO_VALUE || !node.op->shape(&call))
        return et_fail(err, ET_FAILED, "%s: the inputs of %s do not fit together", node.layer, node.op->name);
    for (int i = 0; i < ET_MAX_OUTPUTS; i++)
        if (call.out[i].shape.rank) node.outputs[i] = add_value(graph, call.out[i].shape, (et_place){0});
    et_node *nodes;
    ET_ALLOC(nodes, et_pool_grow(&graph->pool, graph->nodes, (size_t)graph->node_count, sizeof *nodes), err);
    graph->nodes = nodes;
    nodes[graph->node_count++] = node;
    return graph->status;
}

const et_node *et_graph_add(et_graph *graph, const et_op *op, const void *attrs, const et_value *inputs,
                            int input_count) {
    if (graph->status != ET_OK) return &no_node;
    et_node node = {.op = op,
                    .input_count = ET_MAX(op->input_count, input_count),
                    .layer = graph->layer,
                    .backward = graph->backward};
    graph->status = add_node(graph, node, attrs, inputs, input_count, &graph->error);
    return graph->status == ET_OK ? &graph->nodes[graph->node_count - 1] : &no_node;
}
