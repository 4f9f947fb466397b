#include "model/transformers.h"

#include "graph/ops/feature_tokens.h"
#include "graph/ops/position.h"
#include "graph/ops/reshape.h"
#include "model/transformer_layers.h"

static const et_schema block_keys = {
    .name = "transformer blocks",
    .keys =
        (const et_key[]){
            {"num_layers", ET_KEY_INT, .fallback = "1", .min = 1, .max = ET_MAX_LAYERS,
             .help = "How many blocks."},
            ET_WIDTH_KEY("hidden_size", 256, "The width of a step between blocks."),
            ET_WIDTH_KEY("num_heads", 8, "The heads of attention, which share that width evenly."),
            ET_WIDTH_KEY("transformer_output_size", 256, "The width inside a feed-forward sublayer."),
            {"activation", ET_KEY_CHOICE, .fallback = "relu", .choices = ET_ACTIVATIONS,
             .help = "The activation inside a feed-forward sublayer."},
            ET_DROPOUT_KEY("dropout", 0.1),
            {"norm_first", ET_KEY_BOOL, .fallback = "false",
             .help = "Normalises each sublayer's input, and not its residual sum. Deep stacks then need less "
                     "warm-up."},
            ET_LAYER_COUNT_KEY("num_fc_layers", 0),
            {"fc_activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu", .choices = ET_ACTIVATIONS,
             .help = "What follows a dense layer."},
            ET_DROPOUT_KEY("fc_dropout", 0),
            {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
    .idle =
        ET_IDLE({"output_size fc_activation fc_dropout residual norm norm_params use_bias bias_initializer",
                 ET_WITHOUT_DENSE_LAYERS}),
};

static et_transformer transformer_of(const json_t *config) {
    return (et_transformer){et_get_int(config, "num_heads"), et_get_int(config, "transformer_output_size"),
                            et_activation_of(et_get_choice(config, "activation", ET_ACTIVATIONS)),
                            et_get_real(config, "dropout"), .norm_first = et_get_bool(config, "norm_first")};
}

/* ---- Over steps ---- */

const et_schema et_transformer_schema = {
    .name = "transformer",
    .keys = (const et_key[]){ET_REDUCE_KEY(last), {0}},
    .includes = ET_SCHEMAS(&block_keys),
    .unsupported = "use_rope=false",
};

/* The codes start as the tokens' vectors do, so that neither drowns the other. */
static et_value add_learnt_positions(et_builder *builder, const json_t *config, et_sequence tokens) {
    const char *key =
        et_is_chosen(config, "embedding_initializer") ? "embedding_initializer" : "weights_initializer";
    int64_t width = et_build_width(builder, tokens.values);
    et_weight codes = {"positions", ET_SHAPE(ET_F32, tokens.packing->longest, width),
                       (et_initializer)et_get_choice(config, key, ET_INITIALIZERS), .fan_in = width,
                       .fan_out = tokens.packing->feature->classes};
    return ET_APPLY(builder->graph, &et_op_add_positions, NULL, tokens.values,
                    et_build_weight(builder, codes), tokens.packing->offsets);
}

et_sequence et_build_transformer(et_builder *builder, const json_t *config, et_sequence input) {
    const char *owner = builder->graph->layer;
    bool has_tokens = et_has_tokens(input.packing->feature);
    int64_t width = et_get_int(config, "hidden_size");
    et_value x = has_tokens ? add_learnt_positions(builder, config, input) : input.values;
    if (!has_tokens || et_build_width(builder, x) != width) {
        et_build_layer(builder, "%s.projection", owner);
        x = et_build_linear(
            builder, x, (et_linear){width, ET_INIT_FAN_IN_UNIFORM, ET_INIT_FAN_IN_UNIFORM, .has_bias = true});
        builder->graph->layer = owner;
    }
    if (!has_tokens) {
        et_value waves = ET_APPLY(builder->graph, &et_op_waves, &input.packing->longest, x);
        x = ET_APPLY(builder->graph, &et_op_add_positions, NULL, x, waves, input.packing->offsets);
    }
    et_transformer blocks = transformer_of(config);
    x = et_build_transformer_blocks(builder, x, &blocks, et_get_int(config, "num_layers"));
    return (et_sequence){x, input.packing};
}

/* ---- Over features ---- */

static const et_schema combiner_keys = {
    .name = "transformer over features",
    .keys = (const et_key[]){{"residual", ET_KEY_BOOL, .fallback = "false",
                              .help = "Adds a dense layer's input to its output where their widths agree."},
                             {0}},
    .includes = ET_SCHEMAS(&block_keys),
    .aliases = "fc_residual=residual",
    .idle = ET_IDLE({"weights_initializer", ET_WITHOUT_DENSE_LAYERS}),
};

/* The tokens of the features that share a vector, side by side, and then `extra` constant ones. */
static et_value group_tokens(et_builder *builder, int first, int64_t width, int extra) {
    const et_features *features = builder->model->features;
    et_value vector = builder->encoded[first].vector;
    int64_t *sizes = et_graph_alloc(builder->graph, (size_t)features->input_count + 1, sizeof *sizes);
    if (!sizes) return ET_NO_VALUE;
    et_columns columns = {.sizes = sizes};
    int64_t widest = 1;
    for (int i = first; i < features->input_count; i++) {
        if (builder->encoded[i].vector != vector) continue;
        sizes[columns.count++] = builder->encoded[i].width;
        widest = ET_MAX(widest, builder->encoded[i].width);
    }
    columns.count += extra;
    et_weight weight = {"weight", ET_SHAPE(ET_F32, et_build_width(builder, vector), width),
                        ET_INIT_FAN_IN_UNIFORM, .fan_in = widest};
    et_weight bias = {"bias", ET_SHAPE(ET_F32, columns.count, width), ET_INIT_FAN_IN_UNIFORM,
                      .fan_in = widest};
    et_value w = et_build_weight(builder, weight);
    return ET_APPLY(builder->graph, &et_op_feature_tokens, &columns, vector, w,
                    et_build_weight(builder, bias));
}

static bool starts_group(const et_builder *builder, int input) {
    return builder->encoded[input].vector != ET_NO_VALUE && builder->encoded[input].first == 0;
}

/* Layers LAYER.tokens.FEATURE, for each group's first feature. It sets `builder->steps`. */
static et_sequence feature_tokens(et_builder *builder, const json_t *config, bool with_summary) {
    const et_features *features = builder->model->features;
    et_graph *graph = builder->graph;
    const char *owner = graph->layer;
    int64_t width = et_get_int(config, "hidden_size");
    et_value *groups = et_graph_alloc(graph, (size_t)features->input_count, sizeof *groups);
    int count = 0, last = features->input_count - 1;
    while (last > 0 && !starts_group(builder, last)) last--;
    for (int i = 0; groups && i <= last; i++) {
        if (!starts_group(builder, i)) continue;
        et_build_layer(builder, "%s.tokens.%s", owner, features->inputs[i].name);
        groups[count++] = group_tokens(builder, i, width, with_summary && i == last);
    }
    graph->layer = owner;
    if (graph->status != ET_OK) return (et_sequence){0};
    et_value tokens = et_concat(graph, groups, count);
    builder->steps = et_build_even_packing(builder, et_build_width(builder, tokens) / width);
    return (et_sequence){et_reshape(graph, tokens, ET_SHAPE(ET_F32, builder->steps->capacity, width)),
                         builder->steps};
}

static et_value reduce_tokens(et_builder *builder, const json_t *config, et_value inputs) {
    (void)inputs;
    et_transformer blocks = transformer_of(config);
    et_sequence tokens = feature_tokens(builder, config, false);
    tokens.values =
        et_build_transformer_blocks(builder, tokens.values, &blocks, et_get_int(config, "num_layers"));
    builder->steps = NULL;
    if (builder->graph->status != ET_OK) return ET_NO_VALUE;
    return et_build_stack(builder, et_build_reduction(builder, config, "reduce_output", tokens), config,
                          "num_fc_layers", "fc_");
}

const et_combiner et_transformer_combiner = {
    {.name = "transformer",
     .help = "A token for each input feature, blocks of self-attention, their reduction, then dense layers.",
     .keys = (const et_key[]){{"reduce_output", ET_KEY_CHOICE, .fallback = "mean",
                               .choices = "sum mean max last concat attention avg",
                               .unsupported = "none attention_pooling",
                               .help = "How the tokens become one vector."},
                              {0}},
     .includes = ET_SCHEMAS(&combiner_keys)},
    .combine = reduce_tokens,
};

static et_value summarise_tokens(et_builder *builder, const json_t *config, et_value inputs) {
    (void)inputs;
    et_transformer blocks = transformer_of(config);
    et_sequence tokens = feature_tokens(builder, config, true);
    if (builder->graph->status != ET_OK) return ET_NO_VALUE;
    et_value summary = et_build_last_steps(builder, tokens.values, &blocks, et_get_int(config, "num_layers"));
    return et_build_stack(builder, summary, config, "num_fc_layers", "fc_");
}

const et_combiner et_ft_transformer = {
    {.name = "ft_transformer",
     .help = "As `transformer`, with one more, learnt token, whose last state stands for the row.",
     .includes = ET_SCHEMAS(&combiner_keys)},
    .combine = summarise_tokens,
};
