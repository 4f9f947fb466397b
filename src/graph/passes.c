#include "graph/passes.h"

#include "graph/ops/layout.h"
#include "graph/segments.h"

void et_graph_differentiate(et_graph *graph, et_value *gradients) {
    graph->backward = true;
    for (int n = graph->node_count - 1; n >= 0 && graph->status == ET_OK; n--) {
        et_node node = graph->nodes[n];
        et_value dy = gradients[node.outputs[0]];
        if (dy == ET_NO_VALUE || !node.op->gradient) continue;
        et_value *dx = et_graph_alloc(graph, (size_t)node.input_count, sizeof *dx);
        if (!dx) return;
        graph->layer = node.layer;
        node.op->gradient(graph, &node, dy, dx);
        for (int i = 0; i < node.input_count; i++)
            if (node.inputs[i] != ET_NO_VALUE)
                gradients[node.inputs[i]] = et_add(graph, gradients[node.inputs[i]], dx[i]);
    }
}

static bool in_arena(const et_graph *graph, et_value value) {
    return graph->values[value].place.slot == ET_SLOT_ARENA;
}

/* Passes delete a node by clearing its op. */
static void close_gaps(et_graph *graph) {
    int kept = 0;
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].op) graph->nodes[kept++] = graph->nodes[n];
    graph->node_count = kept;
}

void et_graph_prune(et_graph *graph) {
    bool *read = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *read);
    if (!read) return;
    for (int n = graph->node_count - 1; n >= 0; n--) {
        et_node *node = &graph->nodes[n];
        bool needed = node->op->updates != 0;
        for (int i = 0; i < ET_MAX_OUTPUTS; i++) {
            et_value output = node->outputs[i];
            needed |= output != ET_NO_VALUE && (read[output] || !in_arena(graph, output));
        }
        if (!needed) node->op = NULL;
        for (int i = 0; needed && i < node->input_count; i++) read[node->inputs[i]] = true;
    }
    close_gaps(graph);
}

void et_graph_fuse(et_graph *graph) {
    struct {
        int readers;
        et_node *producer;
    } *uses = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *uses);
    if (!uses) return;
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n].input_count; i++) uses[graph->nodes[n].inputs[i]].readers++;
    for (int n = 0; n < graph->node_count; n++) {
        et_node *node = &graph->nodes[n];
        et_value link = node->inputs[0];
        et_node *producer = uses[link].producer;
        if (producer && producer->op->absorb && uses[link].readers == 1 && in_arena(graph, link) &&
            producer->op->absorb(producer, node)) {
            /* The fused node takes the later position, where all of its inputs exist. */
            producer->outputs[0] = node->outputs[0];
            *node = *producer;
            producer->op = NULL;
        }
        uses[node->outputs[0]].producer = node;
    }
    close_gaps(graph);
}

/* For passes that insert nodes: empties the graph, and gives the old nodes. They stay valid, since the pool
 * frees nothing before the graph ends. */
static const et_node *take_nodes(et_graph *graph, int *count) {
    *count = graph->node_count;
    graph->node_count = 0;
    return graph->nodes;
}

static void put_back(et_graph *graph, const et_node *node) {
    et_graph_add(graph, node->op, node->attrs, node->inputs, node->input_count);
    if (graph->status == ET_OK) graph->nodes[graph->node_count - 1] = *node; /* keeps its outputs */
}

typedef struct {
    const et_node *producer; /* of a dropped value, until that has been computed again */
    et_value again;
} dropped_value;

/* With inputs of its own. It has no op if memory ran out. */
static et_node copy_of(et_graph *graph, const et_node *node) {
    et_node copy = *node;
    copy.inputs = et_graph_alloc(graph, (size_t)node->input_count, sizeof *copy.inputs);
    if (!copy.inputs) return (et_node){0};
    memcpy(copy.inputs, node->inputs, (size_t)node->input_count * sizeof *copy.inputs);
    return copy;
}

static bool find_replay(et_graph *graph, const et_node *node, et_node *replay) {
    if (!node->op->replay) return false;
    *replay = copy_of(graph, node);
    if (!replay->op || !node->op->replay(graph, replay)) return false;
    replay->input_count = replay->op->input_count;
    return true;
}

/* What the backward pass reads in place of `value`. */
static et_value recall(et_graph *graph, dropped_value *values, et_value value) {
    const et_node *producer = values[value].producer;
    if (!producer) return values[value].again == ET_NO_VALUE ? value : values[value].again;
    et_node copy;
    if (value != producer->outputs[0] || !find_replay(graph, producer, &copy))
        copy = copy_of(graph, producer);
    if (!copy.op) return value;
    for (int i = 0; i < copy.input_count; i++) copy.inputs[i] = recall(graph, values, copy.inputs[i]);
    graph->layer = copy.layer;
    const et_node *again = et_graph_add(graph, copy.op, copy.attrs, copy.inputs, copy.input_count);
    for (int i = 0; i < (copy.op == producer->op ? ET_MAX_OUTPUTS : 1); i++)
        if (values[producer->outputs[i]].producer)
            values[producer->outputs[i]] = (dropped_value){NULL, again->outputs[i]};
    return values[value].again;
}

/* The backward pass computes each `dropped` value again when it first needs it. */
static void drop_values(et_graph *graph, const bool *dropped) {
    dropped_value *values = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *values);
    if (!values) return;
    int count;
    const et_node *old = take_nodes(graph, &count);
    for (const et_node *node = old; node < old + count && graph->status == ET_OK; node++) {
        graph->backward = node->backward;
        for (int i = 0; node->backward && i < node->input_count; i++)
            node->inputs[i] = recall(graph, values, node->inputs[i]);
        put_back(graph, node);
        for (int i = 0; i < ET_MAX_OUTPUTS; i++)
            if (dropped[node->outputs[i]]) values[node->outputs[i]].producer = node;
    }
}

void et_graph_recompute(et_graph *graph, size_t least_bytes) {
    bool *dropped = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *dropped), any = false;
    for (int n = 0; dropped && n < graph->node_count; n++) {
        et_node replay, *node = &graph->nodes[n];
        et_value result = node->outputs[0];
        dropped[result] = !node->backward && in_arena(graph, result) &&
                          et_bytes(et_shape_of(graph, result)) >= least_bytes &&
                          find_replay(graph, node, &replay);
        any |= dropped[result];
    }
    if (any) drop_values(graph, dropped);
}

void et_graph_checkpoint(et_graph *graph) {
    const bool *dropped = et_choose_segments(graph);
    if (dropped) drop_values(graph, dropped);
}

void et_graph_optimise(et_graph *graph) {
    const size_t worth_freeing = 4 << 20; /* bytes */
    et_graph_prune(graph);
    et_graph_fuse(graph);
    et_graph_recompute(graph, worth_freeing);
}

/* Converting an operand costs a pass over it, which a skinny product does not earn back. */
static bool worth_narrowing(et_graph *graph, const et_node *node, et_exemption exemption) {
    const double least_flops_per_byte = 8;
    et_call call;
    if (!node->op->narrows) return false;
    graph->status = et_call_describe(&call, graph, node, &graph->pool, &graph->error);
    if (graph->status != ET_OK) return false;
    if (exemption.spares && exemption.spares(exemption.user, node->op, &call)) return false;
    et_cost cost = et_call_cost(node->op, &call);
    return cost.flops >= least_flops_per_byte * cost.bytes;
}

void et_graph_narrow(et_graph *graph, et_dtype stored, et_exemption exemption) {
    et_value *narrowed = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *narrowed);
    if (!narrowed) return;
    int old_count;
    const et_node *old = take_nodes(graph, &old_count);
    for (int n = 0; n < old_count && graph->status == ET_OK; n++) {
        et_node node = old[n];
        graph->layer = node.layer;
        graph->backward = node.backward;
        unsigned operands = worth_narrowing(graph, &node, exemption) ? node.op->narrows : 0;
        for (int i = 0; operands >> i; i++) {
            et_value wide = node.inputs[i];
            if (!(operands & ET_INPUT(i))) continue;
            if (narrowed[wide] == ET_NO_VALUE) narrowed[wide] = ET_APPLY(graph, &et_op_narrow, &stored, wide);
            node.inputs[i] = narrowed[wide];
        }
        put_back(graph, &node);
    }
}
