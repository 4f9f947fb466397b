#include "model/image_stack.h"

#include "graph/ops/reshape.h"
#include "model/stack.h"

#include <stdlib.h>

enum {
    MAX_SPAN = 4096
};

#define POOL_FUNCTIONS "max average avg mean"

/* clang-format off */
#define PAIR_KEY(name, flags, value, least, text) \
    {name, ET_KEY_INT, ET_KEY_ONE_OR_LIST | (flags), #value, .min = (least), .max = MAX_SPAN, \
     .help = text " One number, or [down, across]."}

#define LAYER_KEYS(prefix) \
    {"out_channels", ET_KEY_INT, .fallback = "32", .min = 1, .max = ET_MAX_CHANNELS, \
     .help = "The filters of a layer."}, \
    PAIR_KEY("kernel_size", 0, 3, 1, "The pixels that a filter reads."), \
    PAIR_KEY("stride", 0, 1, 1, "The pixels by which it moves."), \
    PAIR_KEY("dilation", 0, 1, 1, "The distance between the pixels that it reads."), \
    {"padding", ET_KEY_TEXT, ET_KEY_ONE_OR_LIST, "valid", \
     .help = "Zeros around the input: `valid` for none, `same` to keep the size, a number, or [down, across]."}, \
    {prefix "use_bias", ET_KEY_BOOL, .fallback = "true", .help = "Whether the filters have a bias."}, \
    {prefix "norm", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = ET_NORMS, \
     .help = "Normalises before the activation: each channel over the shard, or each image."}, \
    {prefix "norm_params", ET_KEY_SECTION, .schema = &et_norm_params_schema, .help = "Settings of that norm."}, \
    {prefix "activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu", .choices = ET_ACTIVATIONS, \
     .unsupported = ET_LACKING_ACTIVATIONS, .help = "What follows the filters."}, \
    ET_DROPOUT_KEY(prefix "dropout", 0), \
    {"pool_function", ET_KEY_CHOICE, .fallback = "max", .choices = POOL_FUNCTIONS, \
     .help = "What a pool takes from its window."}, \
    PAIR_KEY("pool_kernel_size", ET_KEY_NULLABLE, 2, 1, "The pool's window; null for no pool."), \
    PAIR_KEY("pool_stride", ET_KEY_NULLABLE, null, 1, "The pixels by which it moves; null for its size."), \
    PAIR_KEY("pool_padding", 0, 0, 0, "Padding around the pool's input.")
/* clang-format on */

#define OLD_NAMES                                                                                            \
    "num_filters=out_channels filter_size=kernel_size strides=stride dilation_rate=dilation "                \
    "pool_size=pool_kernel_size pool_strides=pool_stride"
#define IDLE_POOL                                                                                            \
    { "pool_function pool_stride pool_padding", "pool_kernel_size=null" }
#define LACKING_KEYS "groups=1 padding_mode=zeros pool_dilation=1"

static const et_schema layer_schema = {
    .name = "image conv_layer",
    .help =
        "Filters, norm, activation, dropout and pool. What it leaves out comes from the section around it.",
    .keys = (const et_key[]){LAYER_KEYS(""), {0}},
    .aliases = OLD_NAMES,
    .ignored = "in_channels",
    .unsupported = LACKING_KEYS,
    .idle = ET_IDLE(ET_IDLE_NORM_PARAMS, IDLE_POOL),
};

static const et_schema dense_schema = {
    .name = "image dense stack",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 1),
                             ET_WIDTH_KEY("output_size", 128, "The width of a dense layer."),
                             {0}},
    .includes = ET_SCHEMAS(&et_unsized_stack_schema),
    .aliases = "fc_output_size=output_size",
};

/* The setting for axis 0 (down) or 1 (across). */
static const json_t *along(et_builder *builder, et_layer_keys keys, const char *name, size_t axis) {
    const json_t *value = et_layer_setting(keys, name);
    if (!json_is_array(value)) return value;
    if (json_array_size(value) != 2)
        et_build_refuse(builder, "%s: expected one value, or [down, across]", name);
    return json_array_get(value, axis);
}

/* Null, or a list that was refused, gives `otherwise`. */
static int64_t number(et_builder *builder, et_layer_keys keys, const char *name, size_t axis,
                      int64_t otherwise) {
    const json_t *value = along(builder, keys, name, axis);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

static et_sliding sliding_of(et_builder *builder, et_layer_keys keys, size_t axis, int64_t inputs,
                             int64_t taps) {
    et_sliding sliding = {number(builder, keys, "stride", axis, 1),
                          number(builder, keys, "dilation", axis, 1), 0, 0};
    const char *padding = json_string_value(along(builder, keys, "padding", axis));
    if (!padding || strcmp(padding, "valid") == 0) return sliding;
    if (strcmp(padding, "same") == 0) {
        int64_t total = ET_MAX((taps - 1) * sliding.dilation - (inputs - 1) % sliding.stride, 0);
        sliding.before = total / 2;
        sliding.after = total - sliding.before;
        return sliding;
    }
    char *end;
    long long zeros = strtoll(padding, &end, 10);
    if (end != padding && !*end && zeros >= 0 && zeros <= MAX_SPAN)
        sliding.before = sliding.after = zeros;
    else
        et_build_refuse(builder, "padding: expected valid, same or a number from 0 to %d, but found '%s'",
                        MAX_SPAN, padding);
    return sliding;
}

static et_value convolve(et_builder *builder, et_value x, et_layer_keys keys, int64_t channels) {
    et_shape shape = et_map_shape(builder, x);
    et_filters filters = {channels, number(builder, keys, "kernel_size", 0, 1),
                          number(builder, keys, "kernel_size", 1, 1),
                          .has_bias = json_is_true(et_layer_setting(keys, "use_bias"))};
    filters.down = sliding_of(builder, keys, 0, shape.dims[1], filters.height);
    filters.across = sliding_of(builder, keys, 1, shape.dims[2], filters.width);
    return et_build_filters(builder, x, filters);
}

static et_value flatten(et_builder *builder, et_value x) {
    et_shape shape = et_map_shape(builder, x);
    return et_reshape(builder->graph, x,
                      ET_SHAPE(ET_F32, shape.dims[0], shape.dims[1] * shape.dims[2] * shape.dims[3]));
}

static et_value activate(et_builder *builder, et_value x, et_layer_keys keys) {
    et_norm norm = et_norm_setting(keys);
    if (norm.kind == ET_LAYER_NORM) {
        et_shape shape = et_map_shape(builder, x);
        x = et_reshape(builder->graph, et_build_norm(builder, flatten(builder, x), norm), shape);
        norm.kind = ET_NO_NORM;
    }
    return et_build_normed_activation(builder, x, norm, et_activation_setting(keys),
                                      et_dropout_setting(keys));
}

static et_pool_axis pool_axis_of(et_builder *builder, et_layer_keys keys, size_t axis) {
    int64_t size = number(builder, keys, "pool_kernel_size", axis, 1);
    return (et_pool_axis){size, number(builder, keys, "pool_stride", axis, size),
                          number(builder, keys, "pool_padding", axis, 0)};
}

static const et_op *pool_op(et_layer_keys keys) {
    return et_layer_choice(keys, "pool_function", POOL_FUNCTIONS) ? &et_op_average_pool : &et_op_max_pool;
}

/* Whether one op does all that follows the filters. It leaves no map for a decoder of masks. */
static bool fuses(et_builder *builder, et_layer_keys keys) {
    const et_features *features = builder->model->features;
    for (int o = 0; o < features->output_count; o++)
        if (features->outputs[o].type == ET_IMAGE) return false;
    for (size_t axis = 0; axis < 2; axis++) {
        et_pool_axis windows = pool_axis_of(builder, keys, axis);
        if (windows.size != 2 || windows.stride != 2 || windows.padding) return false;
    }
    return builder->training && et_norm_setting(keys).kind == ET_BATCH_NORM &&
           et_activation_setting(keys) == ET_RELU && et_dropout_setting(keys) == 0 &&
           pool_op(keys) == &et_op_max_pool;
}

static et_value layer(et_builder *builder, et_value x, et_layer_keys keys, int64_t channels,
                      et_pyramid *pyramid) {
    x = convolve(builder, x, keys, channels);
    if (fuses(builder, keys)) return et_build_pooled_norm(builder, x, et_norm_setting(keys));
    x = activate(builder, x, keys);
    if (json_is_null(et_layer_setting(keys, "pool_kernel_size"))) return x;
    et_pyramid_add(pyramid, (struct et_level){.map = x});
    et_pool_attrs windows = {.down = pool_axis_of(builder, keys, 0),
                             .across = pool_axis_of(builder, keys, 1)};
    return et_build_pool(builder, x, pool_op(keys), windows, NULL);
}

static et_value image_stack(et_builder *builder, const json_t *config, et_group group) {
    et_pyramid *pyramid = et_build_pyramid(builder, group.features[0]);
    if (!pyramid) return ET_NO_VALUE;
    et_value x = pyramid->bottom;
    const char *owner = builder->graph->layer;
    const json_t *listed = et_get(config, "conv_layers");
    bool counted = et_is_chosen(config, "num_conv_layers"), by_default = !counted && !json_is_array(listed);
    size_t count = by_default ? 2
                   : counted  ? (size_t)et_get_int(config, "num_conv_layers")
                              : json_array_size(listed);
    if (json_is_array(listed) && count != json_array_size(listed))
        return et_build_refuse(builder, "num_conv_layers is not the length of conv_layers; leave it out");
    for (size_t i = 0; i < count; i++) {
        et_layer_keys keys = {json_array_get(listed, i), config, "conv_"};
        int64_t channels = et_layer_int(keys, "out_channels") << (by_default ? i : 0);
        et_build_layer(builder, "%s.conv.%zu", owner, i);
        x = layer(builder, x, keys, channels, pyramid);
    }
    pyramid->bottom = x;
    builder->graph->layer = owner;
    return et_build_stack(builder, flatten(builder, x), config, "num_fc_layers", "fc_");
}

const et_encoder et_image_stack_encoder = {
    {.name = "stacked_cnn",
     .help = "Convolutions with pools, by default of 32 and 64 channels, and then dense layers.",
     .keys = (const et_key[]){{"conv_layers", ET_KEY_SECTION, ET_KEY_LIST | ET_KEY_NULLABLE | ET_KEY_SPARSE,
                               .schema = &layer_schema, .help = "The convolutions one by one."},
                              {"num_conv_layers", ET_KEY_INT, ET_KEY_NULLABLE, .max = ET_MAX_LAYERS,
                               .help = "How many convolutions, all of `out_channels`."},
                              LAYER_KEYS("conv_"),
                              {0}},
     .includes = ET_SCHEMAS(&dense_schema),
     .aliases = OLD_NAMES,
     .ignored = "height width num_channels",
     .unsupported = LACKING_KEYS,
     .idle = ET_IDLE({"conv_norm_params", "conv_norm=null norm=null"},
                     {"num_conv_layers", "conv_layers!=null"}, IDLE_POOL)},
    .encode = image_stack,
};
