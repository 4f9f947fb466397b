#include "model/sequence_cnn.h"

#include "base/json.h"
#include "graph/ops/reshape.h"
#include "graph/ops/step_convolution.h"
#include "graph/ops/step_pooling.h"

#define PADDINGS "same valid causal"
enum {
    SAME,
    VALID,
    CAUSAL
};

/* clang-format off */
#define STEPS_KEY(name, flags, fallback, text) {name, ET_KEY_INT, flags, fallback, .min = 1, .max = 1 << 16, .help = (text)}
#define CONVOLUTION_KEYS \
    ET_WIDTH_KEY("num_filters", 256, "The channels of a convolution's result."), \
    STEPS_KEY("filter_size", 0, "3", "The steps that a filter reads."), \
    STEPS_KEY("strides", 0, "1", "How far a filter moves."), \
    {"padding", ET_KEY_CHOICE, .fallback = "same", .choices = PADDINGS, \
     .help = "Where a filter may reach beyond a row, into zeros: at both ends, at neither, or at its start."}, \
    STEPS_KEY("dilation_rate", 0, "1", "How far apart the steps that a filter reads are."), \
    {"pool_function", ET_KEY_CHOICE, .fallback = "max", .choices = "max mean average avg", \
     .unsupported = "sum last concat attention none", .help = "What pooling keeps of each window."}, \
    STEPS_KEY("pool_size", ET_KEY_NULLABLE, NULL, "The steps in a window of pooling; null for no pooling."), \
    STEPS_KEY("pool_strides", ET_KEY_NULLABLE, NULL, "How far that window moves; null for its size."), \
    {"pool_padding", ET_KEY_CHOICE, .fallback = "same", .choices = "same valid", \
     .help = "`same` lets it reach (size - 1) / 2 steps beyond both ends."}
/* clang-format on */

#define POOL_KEYS "pool_function pool_strides pool_padding"

static const et_schema layer_schema = {
    .name = "conv_layer",
    .help = "One convolution along a sequence. What it leaves out comes from the section around it.",
    .keys =
        (const et_key[]){
            CONVOLUTION_KEYS,
            {"activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu", .choices = ET_ACTIVATIONS,
             .help = "What follows the convolution."},
            ET_DROPOUT_KEY("dropout", 0),
            {"norm", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = ET_NORMS,
             .help = "Normalises the channels before the activation."},
            {"norm_params", ET_KEY_SECTION, .schema = &et_norm_params_schema,
             .help = "Settings of the norm."},
            {"use_bias", ET_KEY_BOOL, .fallback = "true", .help = "Whether a filter has a bias."},
            ET_INITIALIZER_KEY("weights_initializer", xavier_uniform, "The filters' first values."),
            ET_INITIALIZER_KEY("bias_initializer", zeros, "The first values of their bias."),
            {0}},
    .aliases = "bias=use_bias",
    .ignored = "regularize",
    .idle = ET_IDLE(ET_IDLE_NORM_PARAMS, {POOL_KEYS, "pool_size=null"}),
};

const et_schema et_conv_stack_schema = {
    .name = "convolutions",
    .keys = (const et_key[]){{"conv_layers", ET_KEY_SECTION, ET_KEY_LIST | ET_KEY_NULLABLE | ET_KEY_SPARSE,
                              .schema = &layer_schema,
                              .help = "The convolutions one by one, in place of a count."},
                             {"num_conv_layers", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = ET_MAX_LAYERS,
                              .help = "How many equal convolutions; null for the encoder's own list."},
                             CONVOLUTION_KEYS,
                             {0}},
    .idle = ET_IDLE({"num_conv_layers", "conv_layers!=null"},
                    {POOL_KEYS, "pool_size=null num_conv_layers!=null"}),
};

static const et_schema cnn_keys = {
    .name = "cnn",
    .keys =
        (const et_key[]){ET_REDUCE_KEY(sum),
                         {"num_fc_layers", ET_KEY_INT, ET_KEY_NULLABLE, .max = ET_MAX_LAYERS,
                          .help =
                              "How many dense layers follow, unless `fc_layers` lists them; null for two, "
                              "of 512 and 256."},
                         {0}},
    .includes = ET_SCHEMAS(&et_conv_stack_schema, &et_stack_schema),
    .idle = ET_IDLE({"output_size", "num_fc_layers=0|null fc_layers=null"},
                    {"filter_size", ET_WITH_OWN_CONVOLUTIONS}),
};

const et_schema et_parallel_cnn_schema = {
    .name = "parallel_cnn",
    .includes = ET_SCHEMAS(&cnn_keys),
    .idle = ET_IDLE({POOL_KEYS, "pool_size=null"}),
};
const et_schema et_stacked_cnn_schema = {
    .name = "stacked_cnn",
    .includes = ET_SCHEMAS(&cnn_keys),
    .idle = ET_IDLE({"pool_size", ET_WITH_OWN_CONVOLUTIONS}),
};
const et_schema et_stacked_parallel_cnn_schema = {
    .name = "stacked_parallel_cnn",
    .keys =
        (const et_key[]){{"num_stacked_layers", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = ET_MAX_LAYERS,
                          .help = "How many blocks; null for three. `conv_layers` describes each."},
                         {0}},
    .includes = ET_SCHEMAS(&cnn_keys),
    .unsupported = "stacked_layers=null",
    .idle = ET_IDLE({POOL_KEYS, "pool_size=null"}),
};

/* ---- One layer ---- */

/* The packing after windows of `span` steps, with `padding` steps around each row. */
static const et_packing *slide(et_builder *builder, const et_packing *packing, const char *key, int64_t span,
                               int64_t padding, int64_t stride) {
    if (span - padding > packing->longest)
        et_build_refuse(
            builder, "%s spans %lld steps, but no row has more than %lld here; lower it, or pool less before",
            key, (long long)span, (long long)packing->longest);
    return et_build_repacking(builder, packing, (et_length_rule){padding - span, stride});
}

/* Only dense products run in bfloat16. They earn back the unfolded copy if each of its values meets many
 * filters. */
static bool prefers_unfolding(const et_builder *builder, int64_t filters) {
    return builder->narrows && filters >= 64;
}

static et_sequence convolve(et_builder *builder, et_sequence x, et_layer_keys keys) {
    et_graph *graph = builder->graph;
    et_step_window window = {et_layer_int(keys, "filter_size"), et_layer_int(keys, "strides"),
                             et_layer_int(keys, "dilation_rate"), 0};
    int64_t reach = (window.size - 1) * window.dilation;
    int padding = et_layer_choice(keys, "padding", PADDINGS);
    window.before = padding == SAME ? reach / 2 : padding == CAUSAL ? reach : 0;
    const et_packing *to =
        slide(builder, x.packing, "filter_size", reach + 1, padding == VALID ? 0 : reach, window.stride);

    int64_t channels = et_build_width(builder, x.values), filters = et_layer_int(keys, "num_filters");
    et_weight weight = {"weight", ET_SHAPE(ET_F32, window.size, channels, filters),
                        et_initializer_setting(keys, "weights_initializer"), .fan_in = window.size * channels,
                        .fan_out = window.size * filters};
    et_weight bias = {"bias", ET_SHAPE(ET_F32, filters), et_initializer_setting(keys, "bias_initializer"),
                      .fan_in = weight.fan_in, .fan_out = weight.fan_out};
    et_value w = et_build_weight(builder, weight);
    et_value b =
        json_is_true(et_layer_setting(keys, "use_bias")) ? et_build_weight(builder, bias) : ET_NO_VALUE;

    et_step_convolution_attrs attrs = {window, .capacity = to->capacity};
    et_value from = x.packing->offsets;
    if (!prefers_unfolding(builder, filters))
        return (et_sequence){
            ET_APPLY(graph, &et_op_convolve_steps, &attrs, x.values, from, to->offsets, w, b), to};
    et_value windows = ET_APPLY(graph, &et_op_unfold_steps, &attrs, x.values, from, to->offsets);
    w = et_reshape(graph, w, ET_SHAPE(ET_F32, weight.fan_in, filters));
    return (et_sequence){ET_APPLY(graph, &et_op_dense, NULL, windows, w, b), to};
}

static et_sequence pool(et_builder *builder, et_sequence x, et_layer_keys keys) {
    int64_t size = et_layer_int(keys, "pool_size"), stride = et_layer_int(keys, "pool_strides");
    if (!size) return x;
    et_step_pooling_attrs attrs = {
        et_layer_choice(keys, "pool_function", "max") == 0 ? ET_STEPS_MAX : ET_STEPS_MEAN, size,
        stride ? stride : size,
        .before = et_layer_choice(keys, "pool_padding", PADDINGS) == SAME ? (size - 1) / 2 : 0};
    const et_packing *to = slide(builder, x.packing, "pool_size", size, 2 * attrs.before, attrs.stride);
    attrs.capacity = to->capacity;
    return (et_sequence){
        ET_APPLY(builder->graph, &et_op_pool_steps, &attrs, x.values, x.packing->offsets, to->offsets), to};
}

static et_sequence build_layer(et_builder *builder, et_sequence x, et_layer_keys keys) {
    x = convolve(builder, x, keys);
    builder->steps = x.packing;
    x.values = et_build_layer_end(builder, x.values, keys);
    x = pool(builder, x, keys);
    builder->steps = x.packing;
    return x;
}

/* ---- Lists of layers ---- */

typedef struct {
    const json_t *config;
    json_t *listed; /* owned; NULL if the layers are only counted */
    size_t count;
} layer_list;

static layer_list list_layers(et_builder *builder, const json_t *config, const char *fallback) {
    et_graph *graph = builder->graph;
    layer_list list = {config, NULL, (size_t)et_get_int(config, "num_conv_layers")};
    if (et_is_chosen(config, "conv_layers"))
        list.listed = json_incref(json_object_get(config, "conv_layers"));
    else if (!list.count && graph->status == ET_OK)
        graph->status = et_json_parse(&list.listed, fallback, strlen(fallback), &graph->error);
    if (list.listed) list.count = json_array_size(list.listed);
    if (!list.count) et_build_refuse(builder, "conv_layers is empty");
    return list;
}

static et_layer_keys keys_of(layer_list list, size_t index) {
    return (et_layer_keys){json_array_get(list.listed, index), list.config, "conv_"};
}

et_sequence et_build_conv_stack(et_builder *builder, const json_t *config, et_sequence input,
                                const char *fallback) {
    const char *owner = builder->graph->layer;
    layer_list list = list_layers(builder, config, fallback);
    for (size_t i = 0; i < list.count; i++) {
        et_build_layer(builder, "%s.conv.%zu", owner, i);
        input = build_layer(builder, input, keys_of(list, i));
    }
    json_decref(list.listed);
    builder->graph->layer = owner;
    return input;
}

/* Of two packings that stem from one. */
static bool same_lengths(const et_packing *a, const et_packing *b) {
    if (a == b || (a->shortest == a->longest && b->shortest == b->longest)) return a->longest == b->longest;
    return a->parent && b->parent && a->rule.shift == b->rule.shift && a->rule.stride == b->rule.stride &&
           same_lengths(a->parent, b->parent);
}

static et_sequence side_by_side(et_builder *builder, const json_t *config, et_sequence input) {
    const char *owner = builder->graph->layer;
    layer_list list = list_layers(
        builder, config,
        "[{\"filter_size\": 2}, {\"filter_size\": 3}, {\"filter_size\": 4}, {\"filter_size\": 5}]");
    et_value *parts = et_graph_alloc(builder->graph, list.count + 1, sizeof *parts);
    const et_packing *packing = input.packing;
    for (size_t i = 0; parts && i < list.count; i++) {
        et_build_layer(builder, "%s.conv.%zu", owner, i);
        et_sequence branch = build_layer(builder, input, keys_of(list, i));
        if (i > 0 && !same_lengths(packing, branch.packing))
            et_build_refuse(builder,
                            "its result has other lengths than that of the convolution beside it; give "
                            "them `padding: same`, and equal strides and pooling");
        parts[i] = branch.values;
        packing = branch.packing;
    }
    json_decref(list.listed);
    builder->graph->layer = owner;
    return (et_sequence){
        et_graph_add(builder->graph, &et_op_concat, NULL, parts, (int)list.count)->outputs[0], packing};
}

/* ---- Encoders ---- */

et_sequence et_build_parallel_cnn(et_builder *builder, const json_t *config, et_sequence input) {
    return side_by_side(builder, config, input);
}

et_sequence et_build_stacked_cnn(et_builder *builder, const json_t *config, et_sequence input) {
    return et_build_conv_stack(
        builder, config, input,
        "[{\"filter_size\": 7, \"pool_size\": 3}, {\"filter_size\": 7, \"pool_size\": 3},"
        " {\"filter_size\": 3, \"pool_size\": null}, {\"filter_size\": 3, \"pool_size\": null},"
        " {\"filter_size\": 3, \"pool_size\": null}, {\"filter_size\": 3, \"pool_size\": 3}]");
}

et_sequence et_build_stacked_parallel_cnn(et_builder *builder, const json_t *config, et_sequence input) {
    const char *owner = builder->graph->layer;
    int64_t blocks =
        et_is_chosen(config, "num_stacked_layers") ? et_get_int(config, "num_stacked_layers") : 3;
    for (int block = 0; block < blocks; block++) {
        et_build_layer(builder, "%s.block.%d", owner, block);
        input = side_by_side(builder, config, input);
    }
    return input;
}
