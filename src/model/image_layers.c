#include "model/image_layers.h"

#include "graph/ops/reshape.h"

#include <inttypes.h>

const et_norm et_image_batch_norm = {ET_BATCH_NORM, 1e-5F, 0.1F};

et_pyramid *et_build_pyramid(et_builder *builder, const et_feature *feature) {
    et_pyramid *pyramid = et_graph_alloc(builder->graph, 1, sizeof *pyramid);
    if (!pyramid) return NULL;
    et_encoded_of(builder, feature)->pyramid = pyramid;
    pyramid->bottom = et_build_image_field(builder, feature, ET_FIELD_PIXELS);
    return pyramid;
}

void et_pyramid_add(et_pyramid *pyramid, struct et_level level) {
    if (pyramid->count < ET_MAX_LEVELS) pyramid->levels[pyramid->count++] = level;
}

static et_value refuse_window(et_builder *builder, const char *what, int64_t height, int64_t width,
                              et_shape x) {
    return et_build_refuse(builder,
                           "%s spans %" PRId64 " x %" PRId64 " pixels, but its input has only %" PRId64
                           " x %" PRId64 "; use larger images or fewer layers",
                           what, height, width, x.dims[1], x.dims[2]);
}

et_filters et_square_filters(int64_t filters, int64_t size, int64_t stride) {
    et_sliding axis = {stride, 1, size / 2, size / 2};
    return (et_filters){filters, size, size, axis, axis, .has_bias = false};
}

static et_value bias_of(et_builder *builder, int64_t filters, int64_t fan_in) {
    return et_build_weight(
        builder, (et_weight){"bias", ET_SHAPE(ET_F32, filters), ET_INIT_FAN_IN_UNIFORM, .fan_in = fan_in});
}

et_value et_build_filters(et_builder *builder, et_value x, et_filters f) {
    et_shape shape = et_map_shape(builder, x);
    int64_t rows = et_convolved_size(shape.dims[1], f.height, f.down);
    int64_t columns = et_convolved_size(shape.dims[2], f.width, f.across);
    if (!rows || !columns)
        return refuse_window(builder, "the kernel", (f.height - 1) * f.down.dilation + 1,
                             (f.width - 1) * f.across.dilation + 1, shape);
    const double most_values = 0x1p31;
    if ((double)rows * (double)columns * (double)f.filters > most_values)
        return et_build_refuse(builder,
                               "one image would become %" PRId64 " x %" PRId64 " x %" PRId64
                               " values, which is too many",
                               rows, columns, f.filters);
    int64_t taps = f.height * f.width, channels = shape.dims[3];
    et_value weight = et_build_weight(
        builder, (et_weight){"weight", ET_SHAPE(ET_F32, f.height, f.width, channels, f.filters),
                             f.by_fan_out ? ET_INIT_KAIMING_NORMAL : ET_INIT_FAN_IN_UNIFORM,
                             .fan_in = taps * (f.by_fan_out ? f.filters : channels)});
    et_value bias = f.has_bias ? bias_of(builder, f.filters, taps * channels) : ET_NO_VALUE;
    et_convolve_attrs attrs = {.down = f.down, .across = f.across};
    return ET_APPLY(builder->graph, &et_op_convolve, &attrs, x, weight, bias);
}

et_value et_build_doubling(et_builder *builder, et_value x, int64_t filters) {
    et_shape shape = et_map_shape(builder, x);
    et_value weight =
        et_build_weight(builder, (et_weight){"weight", ET_SHAPE(ET_F32, 2, 2, filters, shape.dims[3]),
                                             ET_INIT_FAN_IN_UNIFORM, .fan_in = 4 * filters});
    et_value bias = bias_of(builder, filters, 4 * filters);
    et_sliding axis = {.stride = 2, .dilation = 1};
    et_convolve_attrs attrs = {axis, axis, .height = 2 * shape.dims[1], .width = 2 * shape.dims[2]};
    return ET_APPLY(builder->graph, &et_op_convolve_transposed, &attrs, x, weight, bias);
}

et_value et_build_plain_layer(et_builder *builder, et_value x, int index, int64_t filters, bool normed) {
    const char *owner = builder->graph->layer;
    et_filters square = et_square_filters(filters, 3, 1);
    square.has_bias = !normed;
    et_build_layer(builder, "%s.%d", owner, index);
    x = et_build_normed_activation(builder, et_build_filters(builder, x, square),
                                   normed ? et_image_batch_norm : (et_norm){.kind = ET_NO_NORM}, ET_RELU, 0);
    builder->graph->layer = owner;
    return x;
}

et_value et_build_pool(et_builder *builder, et_value x, const et_op *op, et_pool_attrs windows,
                       et_value *places) {
    et_shape shape = et_map_shape(builder, x);
    et_pool_axis down = windows.down, across = windows.across;
    if (2 * down.padding > down.size || 2 * across.padding > across.size)
        return et_build_refuse(builder, "pool_padding is more than half of pool_kernel_size");
    if (!et_pooled_size(shape.dims[1], down) || !et_pooled_size(shape.dims[2], across))
        return refuse_window(builder, "the pool", down.size, across.size, shape);
    if (op == &et_op_max_pool && down.size * across.size > ET_MOST_PLACES)
        return et_build_refuse(builder, "a max pool spans at most %d pixels; lower pool_kernel_size",
                               ET_MOST_PLACES);
    const et_node *node = ET_NODE(builder->graph, op, &windows, x);
    if (places) *places = node->outputs[1];
    return node->outputs[0];
}

et_pool_attrs et_halving(et_shape shape) {
    return (et_pool_attrs){{2, 2, 0}, {2, 2, 0}, shape.dims[1], shape.dims[2]};
}

et_value et_build_global_average(et_builder *builder, et_value x) {
    et_shape shape = et_map_shape(builder, x);
    et_pool_attrs whole = {.down = {shape.dims[1], 1, 0}, .across = {shape.dims[2], 1, 0}};
    return et_reshape(builder->graph, ET_APPLY(builder->graph, &et_op_average_pool, &whole, x),
                      ET_SHAPE(ET_F32, shape.dims[0], shape.dims[3]));
}

et_value et_build_resize(et_builder *builder, et_value x, et_resize_attrs size) {
    et_shape shape = et_map_shape(builder, x);
    if (shape.dims[1] == size.height && shape.dims[2] == size.width) return x;
    return ET_APPLY(builder->graph, &et_op_resize, &size, x);
}
