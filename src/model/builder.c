#include "model/builder.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static const double largest_tensor = 0x1p40; /* elements: beyond any memory, and far from overflow */

const char *et_build_layer(et_builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *name = et_pool_vprintf(&builder->graph->pool, format, arguments);
    va_end(arguments);
    if (et_graph_allocated(builder->graph, name)) builder->graph->layer = name;
    return builder->graph->layer;
}

et_value et_build_refuse(et_builder *builder, const char *format, ...) {
    et_graph *graph = builder->graph;
    char reason[sizeof graph->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    et_graph_fail(graph, ET_INVALID, "%s: %s", graph->layer, reason);
    return ET_NO_VALUE;
}

static void declare(et_builder *builder, et_weight weight) {
    et_model *model = builder->declaring;
    et_weights *all = &model->weights;
    weight.name = et_pool_printf(&model->pool, "%s.%s", builder->graph->layer, weight.name);
    weight.frozen = builder->frozen;
    weight.borrowed = builder->borrows;
    weight.is_statistic &= !weight.frozen;
    et_weight *items = et_pool_grow(&model->pool, all->items, (size_t)all->count, sizeof *items);
    et_value *values =
        et_pool_grow(&builder->graph->pool, builder->weights, (size_t)all->count, sizeof *values);
    if (!et_graph_allocated(builder->graph, weight.name) || !et_graph_allocated(builder->graph, items) ||
        !et_graph_allocated(builder->graph, values))
        return;
    builder->weights = values;
    values[all->count] = ET_NO_VALUE;
    builder->next_weight = all->count;
    double elements = 1;
    for (int i = 0; i < weight.shape.rank; i++) elements *= (double)weight.shape.dims[i];
    if (elements > largest_tensor)
        et_graph_fail(builder->graph, ET_INVALID, "%s would have %.3g values, which no machine can hold",
                      weight.name, elements);
    all->items = items;
    items[all->count++] = weight;
}

static bool is_named(const et_weight *weight, const char *layer, const char *name) {
    size_t length = strlen(layer);
    return strncmp(weight->name, layer, length) == 0 && weight->name[length] == '.' &&
           strcmp(weight->name + length + 1, name) == 0;
}

/* Builds mostly ask in the same order, so the first name tried is the one. */
et_value et_build_weight(et_builder *builder, et_weight weight) {
    et_graph *graph = builder->graph;
    const et_weights *all = &builder->model->weights;
    if (builder->declaring && !builder->repeat) declare(builder, weight);
    for (int tried = 0; tried < all->count && graph->status == ET_OK; tried++) {
        int index = (builder->next_weight + tried) % all->count;
        const et_weight *found = &all->items[index];
        if (!is_named(found, graph->layer, weight.name)) continue;
        if (!et_same_dims(&found->shape, &weight.shape)) break;
        builder->next_weight = index + 1;
        if (builder->weights[index] == ET_NO_VALUE)
            builder->weights[index] =
                et_graph_input(graph, weight.shape, (et_place){ET_SLOT_WEIGHTS, found->offset});
        return builder->weights[index];
    }
    return et_build_refuse(builder, "the features tied to this layer need different shapes of its %s",
                           weight.name);
}

void et_build_statistic(et_builder *builder, et_value statistic, et_value part) {
    et_graph *graph = builder->graph;
    if (builder->repeat) return;
    et_value_info running = graph->values[statistic];
    if (part == ET_NO_VALUE) {
        et_value row = et_graph_input(graph, ET_SHAPE(ET_F32, 1, et_width(&running.shape)), running.place);
        part = ET_APPLY(graph, &et_op_dense, NULL, builder->share, row);
    }
    et_graph_output(graph, part, (et_place){ET_SLOT_RESULTS, running.place.offset});
}

et_value et_build_loss_sum(et_builder *builder, et_value terms, et_value value, et_value gradient) {
    et_seed *seed = et_graph_alloc(builder->graph, 1, sizeof *seed);
    if (!seed) return ET_NO_VALUE;
    *seed = (et_seed){value, gradient, builder->seeds};
    builder->seeds = seed;
    return ET_APPLY(builder->graph, &et_op_sum_rows, &ET_SHAPE(ET_F32, 1), terms);
}

et_dropout et_build_dropout(const et_builder *builder, double rate) {
    if (!builder->training || rate == 0) return (et_dropout){0};
    return (et_dropout){fminf((float)rate, 0.999999F),
                        et_random_key((uint64_t)builder->repeat, builder->graph->layer)};
}

et_value et_build_activation(et_builder *builder, et_value x, et_activation kind, double dropout) {
    et_activate_attrs attrs = {kind, et_build_dropout(builder, dropout)};
    if (kind == ET_IDENTITY && attrs.dropout.rate == 0) return x;
    return ET_APPLY(builder->graph, &et_op_activate, &attrs, x, et_build_draw(builder));
}
