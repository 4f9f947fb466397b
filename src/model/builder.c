#include "model/builder.h"

#include "graph/planner.h"

#include <math.h>
#include <stdarg.h>

static const double largest_tensor = 0x1p40; /* elements: beyond any memory, and far from overflow */

static bool succeeded(et_builder *builder, const void *allocation) {
    et_graph *graph = builder->graph;
    if (!allocation && graph->status == ET_OK) graph->status = et_fail_memory(&graph->error);
    return graph->status == ET_OK;
}

const char *et_build_layer(et_builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *name = et_pool_vprintf(&builder->graph->pool, format, arguments);
    va_end(arguments);
    if (succeeded(builder, name)) builder->graph->layer = name;
    return builder->graph->layer;
}

static void declare(et_builder *builder, et_weight weight) {
    et_model *model = builder->declaring;
    et_weights *all = &model->weights;
    weight.name = et_pool_printf(&model->pool, "%s.%s", builder->graph->layer, weight.name);
    et_weight *items = et_pool_grow(&model->pool, all->items, (size_t)all->count, sizeof *items);
    if (!succeeded(builder, weight.name) || !succeeded(builder, items)) return;
    double elements = 1;
    for (int i = 0; i < weight.shape.rank; i++) elements *= (double)weight.shape.dims[i];
    if (elements > largest_tensor)
        builder->graph->status =
            et_fail(&builder->graph->error, ET_INVALID,
                    "%s would have %.3g values, which no machine can hold", weight.name, elements);
    all->items = items;
    items[all->count++] = weight;
}

et_value et_build_weight(et_builder *builder, et_weight weight) {
    if (builder->declaring) declare(builder, weight);
    et_value *values =
        et_pool_grow(&builder->graph->pool, builder->weights, (size_t)builder->weight_count, sizeof *values);
    if (!succeeded(builder, values)) return ET_NO_VALUE;
    builder->weights = values;
    et_place place = {ET_SLOT_WEIGHTS, builder->model->weights.items[builder->weight_count].offset};
    return values[builder->weight_count++] = et_graph_input(builder->graph, weight.shape, place);
}

void et_build_statistic(et_builder *builder, et_value statistic, et_value part) {
    et_graph *graph = builder->graph;
    et_value_info running = graph->values[statistic];
    if (part == ET_NO_VALUE) {
        et_value row = et_graph_input(graph, ET_SHAPE(ET_F32, 1, et_width(&running.shape)), running.place);
        part = ET_APPLY(graph, &et_op_dense, NULL, builder->share, row);
    }
    et_graph_output(graph, part, (et_place){ET_SLOT_RESULTS, running.place.offset});
}

static size_t field_width(const et_feature *feature, et_field_kind kind) {
    if (kind == ET_FIELD_VALUES) return (size_t)feature->width;
    if (feature->type == ET_DATE) return kind == ET_FIELD_IDS ? ET_DATE_IDS : ET_DATE_POSITIONS;
    return kind == ET_FIELD_IDS && feature->most_items ? 2 * (size_t)feature->most_items : 1;
}

et_value et_build_fields(et_builder *builder, et_group group, et_field_kind kind) {
    et_batch_layout *layout = builder->layout;
    size_t width = 0, start = layout->bytes, offset = start;
    for (int i = 0; i < group.count; i++) width += field_width(group.features[i], kind);
    for (int i = 0; i < group.count; i++) {
        et_field *fields =
            et_pool_grow(&builder->graph->pool, layout->fields, (size_t)layout->count, sizeof *fields);
        if (!succeeded(builder, fields)) return ET_NO_VALUE;
        layout->fields = fields;
        fields[layout->count++] = (et_field){group.features[i], kind, offset, width};
        offset += field_width(group.features[i], kind) * sizeof(float);
    }
    et_shape shape = ET_SHAPE(kind == ET_FIELD_IDS ? ET_I32 : ET_F32, builder->rows, (int64_t)width);
    layout->bytes += et_align(et_bytes(&shape));
    return et_graph_input(builder->graph, shape, (et_place){ET_SLOT_BATCH, start});
}

et_value et_build_activation(et_builder *builder, et_value x, et_activation kind, double dropout) {
    et_activate_attrs attrs = {.kind = kind};
    if (builder->training && dropout > 0)
        attrs.dropout =
            (et_dropout){fminf((float)dropout, 0.999999F), et_random_key(0, builder->graph->layer)};
    if (kind == ET_IDENTITY && attrs.dropout.rate == 0) return x;
    return ET_APPLY(builder->graph, &et_op_activate, &attrs, x, builder->draw);
}
