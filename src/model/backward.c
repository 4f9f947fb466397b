#include "model/backward.h"

#include "graph/passes.h"

void et_build_backward_pass(et_builder *builder) {
    const et_weights *weights = &builder->model->weights;
    et_graph *graph = builder->graph;
    et_value *gradients = et_graph_alloc(graph, (size_t)graph->value_count, sizeof *gradients);
    if (!gradients) return;
    for (const et_seed *seed = builder->seeds; seed; seed = seed->next)
        gradients[seed->value] = seed->gradient;
    et_graph_differentiate(graph, gradients);
    for (int w = 0; w < weights->count; w++) {
        const et_weight *weight = &weights->items[w];
        if (!weight->is_statistic && !weight->frozen)
            et_graph_output(graph, gradients[builder->weights[w]],
                            (et_place){ET_SLOT_RESULTS, weight->offset});
    }
}
