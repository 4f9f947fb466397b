#include "model/backward.h"

#include "graph/ops/sparse.h"
#include "graph/ops/tokens.h"
#include "graph/passes.h"

enum {
    IDS,
    TABLE,
    OFFSETS
}; /* a lookup's inputs */

static bool looks_up(const et_graph *graph, const et_node *node, const et_weight *weight) {
    if (node->op != &et_op_embed && node->op != &et_op_embed_sum && node->op != &et_op_embed_tokens)
        return false;
    et_place place = graph->values[node->inputs[TABLE]].place;
    return place.slot == ET_SLOT_WEIGHTS && place.offset == weight->offset;
}

/* Lookups get another name for the weight. The dense gradient that they give it is pruned, and the weight's
 * own is left with what its other readers give. */
static void detach_lookups(et_graph *graph, const et_weight *weight) {
    et_value alias = et_graph_input(graph, weight->shape, (et_place){ET_SLOT_WEIGHTS, weight->offset});
    for (et_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (looks_up(graph, node, weight)) node->inputs[TABLE] = alias;
}

static void scatter_lookups(et_graph *graph, const et_stretch *table, const et_value *gradients,
                            bool has_dense_part) {
    et_scatter_attrs attrs = {has_dense_part ? ET_ONTO_DENSE : ET_ONTO_NOTHING, .column = table->column};
    for (int64_t c = 0; c < table->column; c++) attrs.first += table->owner->tables.widths[c];
    et_value gradient = et_stretch_values(graph, table, (et_place){ET_SLOT_RESULTS, 0});
    et_value marks = et_stretch_marks(graph, table, ET_SLOT_RESULTS);
    for (int n = 0; n < graph->node_count; n++) {
        et_node node = graph->nodes[n];
        if (!looks_up(graph, &node, table->owner) || gradients[node.outputs[0]] == ET_NO_VALUE) continue;
        bool packed = node.op == &et_op_embed_tokens;
        attrs.items = node.op == &et_op_embed_sum;
        attrs.scale = packed ? ((const et_token_attrs *)node.attrs)->scale : 1;
        graph->layer = node.layer;
        ET_NODE(graph, &et_op_scatter, &attrs, gradients[node.outputs[0]], node.inputs[IDS],
                packed ? node.inputs[OFFSETS] : ET_NO_VALUE, gradient, marks);
        attrs.start = ET_ONTO_MARKED;
    }
    if (attrs.start != ET_ONTO_MARKED)
        et_graph_fail(graph, ET_FAILED, "no lookup in %s reaches a loss", table->owner->name);
}

void et_build_backward_pass(et_builder *builder) {
    const et_weights *weights = &builder->model->weights;
    et_graph *graph = builder->graph;
    for (int w = 0; w < weights->count; w++)
        if (weights->items[w].marks) detach_lookups(graph, &weights->items[w]);
    et_value *gradients = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *gradients);
    if (!gradients) return;
    for (const et_seed *seed = builder->seeds; seed; seed = seed->next)
        gradients[seed->value] = seed->gradient;
    et_graph_differentiate(graph, gradients);
    for (int w = 0; w < weights->count; w++) {
        const et_weight *weight = &weights->items[w];
        et_value dense = gradients[builder->weights[w]];
        if (!weight->is_statistic && !weight->frozen && (dense != ET_NO_VALUE || !weight->marks))
            et_graph_output(graph, dense, (et_place){ET_SLOT_RESULTS, weight->offset});
    }
    for (et_stretch stretch = {0}; et_next_stretch(weights, weights->trained_bytes, &stretch);)
        if (stretch.owner)
            scatter_lookups(graph, &stretch, gradients,
                            gradients[builder->weights[stretch.owner - weights->items]] != ET_NO_VALUE);
}

/* Unless marks lie before them, the losses are the end of the last stretch. */
bool et_next_result(const et_model *model, et_stretch *stretch) {
    const et_weights *weights = &model->weights;
    if (!weights->mark_bytes) return et_next_stretch(weights, et_gradient_bytes(model), stretch);
    if (stretch->offset == et_loss_offset(model, 0)) return false;
    if (!et_next_stretch(weights, weights->changing_bytes, stretch))
        *stretch = (et_stretch){et_loss_offset(model, 0), .shape = ET_SHAPE(ET_F32, model->output_count)};
    return true;
}
