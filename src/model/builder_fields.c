/* The builder's side of a batch: each call adds fields to its layout, and gives the tensor that they fill. */
#include "model/builder.h"

#include "graph/planner.h"

#include <math.h>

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
