#include "model/builder.h"

#include "graph/planner.h"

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

static size_t field_width(const et_feature *feature, et_field_kind kind) {
    if (kind == ET_FIELD_VALUES) return (size_t)feature->width;
    if (feature->type == ET_DATE) return kind == ET_FIELD_IDS ? ET_DATE_IDS : ET_DATE_POSITIONS;
    return kind == ET_FIELD_IDS && feature->most_items ? 2 * (size_t)feature->most_items : 1;
}

static void add_field(et_builder *builder, et_field field) {
    et_batch_layout *layout = builder->layout;
    et_field *fields =
        et_pool_grow(&builder->graph->pool, layout->fields, (size_t)layout->count, sizeof *fields);
    if (!et_graph_allocated(builder->graph, fields)) return;
    layout->fields = fields;
    fields[layout->count++] = field;
}

static et_value append_to_batch(et_builder *builder, et_shape shape) {
    et_place place = {ET_SLOT_BATCH, builder->layout->bytes};
    builder->layout->bytes += et_align(et_bytes(&shape));
    return et_graph_input(builder->graph, shape, place);
}

et_value et_build_fields(et_builder *builder, et_group group, et_field_kind kind) {
    size_t width = 0, offset = builder->layout->bytes;
    for (int i = 0; i < group.count; i++) width += field_width(group.features[i], kind);
    for (int i = 0; i < group.count; i++) {
        add_field(builder, (et_field){group.features[i], kind, offset, .stride = width});
        offset += field_width(group.features[i], kind) * sizeof(float);
    }
    return append_to_batch(builder,
                           ET_SHAPE(kind == ET_FIELD_IDS ? ET_I32 : ET_F32, builder->rows, (int64_t)width));
}

et_value et_build_image_field(et_builder *builder, const et_feature *feature, et_field_kind kind) {
    const et_image_spec *image = &feature->image;
    et_shape shape = kind == ET_FIELD_MASK
                         ? ET_SHAPE(ET_I32, builder->rows, image->height, image->width)
                         : ET_SHAPE(ET_F32, builder->rows, image->height, image->width, image->channels);
    add_field(builder, (et_field){feature, kind, builder->layout->bytes,
                                  .stride = (size_t)(et_elements(&shape) / builder->rows)});
    return append_to_batch(builder, shape);
}

static const et_packing *add_packing(et_builder *builder, et_packing packing) {
    static const et_packing failed = {.shortest = 1, .longest = 1, .capacity = 1};
    packing.capacity = ET_MIN(packing.capacity, builder->rows * packing.longest);
    if (packing.capacity > INT32_MAX)
        et_build_refuse(builder, "a shard would hold more than %d steps; lower the batch size", INT32_MAX);
    et_packing *kept = et_graph_alloc(builder->graph, 1, sizeof *kept);
    if (!et_graph_allocated(builder->graph, kept)) return &failed;
    add_field(builder,
              (et_field){.kind = ET_FIELD_OFFSETS, .offset = builder->layout->bytes, .packing = kept});
    *kept = packing;
    kept->draw = append_to_batch(builder, ET_DRAW_SHAPE);
    kept->offsets = append_to_batch(builder, ET_SHAPE(ET_I32, builder->rows + 1));
    return kept;
}

/* The first build has one row of the mean length, which makes its cost that of a typical row. */
static int64_t capacity_of(et_builder *builder, const et_feature *feature) {
    const et_model *model = builder->model;
    int index = 0;
    while (index < model->packed_count && model->packed[index] != feature) index++;
    if (!builder->declaring) return builder->capacities[index];
    if (index == model->packed_count)
        builder->declaring->packed[builder->declaring->packed_count++] = feature;
    return ET_MAX(feature->shortest, llround(feature->mean_length));
}

const et_packing *et_build_packing(et_builder *builder, const et_feature *feature) {
    return add_packing(builder,
                       (et_packing){feature, .shortest = feature->shortest, .longest = feature->longest,
                                    .capacity = capacity_of(builder, feature)});
}

const et_packing *et_build_repacking(et_builder *builder, const et_packing *parent, et_length_rule rule) {
    if (rule.shift == -1 && rule.stride == 1) return parent;
    /* With this shift no row's length is raised to one, so the rule can bound their sum. */
    int64_t shift = ET_MAX(rule.shift, -parent->shortest);
    return add_packing(
        builder,
        (et_packing){.parent = parent,
                     .rule = rule,
                     .shortest = et_length_after(rule, parent->shortest),
                     .longest = et_length_after(rule, parent->longest),
                     .capacity = (parent->capacity + builder->rows * shift) / rule.stride + builder->rows});
}

const et_packing *et_build_even_packing(et_builder *builder, int64_t length) {
    return add_packing(
        builder, (et_packing){.shortest = length, .longest = length, .capacity = builder->rows * length});
}

et_value et_build_packed_field(et_builder *builder, const et_feature *feature, const et_packing *packing,
                               et_field_kind kind) {
    bool has_channels = kind == ET_FIELD_STEPS;
    add_field(builder, (et_field){feature, kind, builder->layout->bytes,
                                  has_channels ? (size_t)feature->channels : 1, .packing = packing});
    return append_to_batch(
        builder, has_channels ? ET_SHAPE(ET_F32, packing->capacity, feature->channels)
                              : ET_SHAPE(kind == ET_FIELD_STEP_WEIGHTS ? ET_F32 : ET_I32, packing->capacity));
}

et_sequence et_build_stored_field(et_builder *builder, const et_feature *feature, const et_stored *stored) {
    const et_packing *packing = stored->has_steps ? et_build_packing(builder, feature) : NULL;
    add_field(builder, (et_field){feature, packing ? ET_FIELD_STORED_STEPS : ET_FIELD_STORED,
                                  builder->layout->bytes, (size_t)stored->width, packing, stored});
    et_shape shape = ET_SHAPE(ET_F32, packing ? packing->capacity : builder->rows, stored->width);
    return (et_sequence){append_to_batch(builder, shape), packing};
}

void et_build_seed(et_builder *builder, et_value value, et_value gradient) {
    et_seed *seed = et_graph_alloc(builder->graph, 1, sizeof *seed);
    if (!seed) return;
    *seed = (et_seed){value, gradient, builder->seeds};
    builder->seeds = seed;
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
