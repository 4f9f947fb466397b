/* The encoders of a table's columns: numbers, binaries, categories, vectors, sets, bags and dates. */
#include "model/encoders.h"

#include "model/embeddings.h"
#include "model/stack.h"

/* A column's ids, or its bins. */
static et_columns columns_of(et_builder *builder, et_group group) {
    int64_t *sizes = et_graph_alloc(builder->graph, (size_t)group.count, sizeof *sizes);
    if (!sizes) return (et_columns){0};
    for (int c = 0; c < group.count; c++)
        sizes[c] =
            group.features[c]->type == ET_NUMBER ? group.features[c]->bins : group.features[c]->classes;
    return (et_columns){group.count, sizes, NULL};
}

/* ---- Values ---- */

static et_value passthrough(et_builder *builder, const json_t *config, et_group group) {
    (void)config;
    return et_build_fields(builder, group, ET_FIELD_VALUES);
}

static int64_t own_width(const json_t *config, const et_feature *feature) {
    (void)config;
    return feature->width;
}

const et_encoder et_passthrough_encoder = {
    {.name = "passthrough", .help = "The preprocessed values, as they are."},
    .encode = passthrough,
    .width_in_group = own_width,
};

static et_value dense(et_builder *builder, const json_t *config, et_group group) {
    return et_build_stack(builder, et_build_fields(builder, group, ET_FIELD_VALUES), config, "num_layers",
                          "");
}

const et_encoder et_dense_encoder = {
    {.name = "dense",
     .help = "Dense layers of the feature's own.",
     .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_layers", 1), {0}},
     .includes = ET_SCHEMAS(&et_stack_schema),
     .aliases = "num_fc_layers=num_layers",
     .ignored = "input_size",
     .idle = ET_IDLE({"output_size dropout " ET_DENSE_KEYS, "num_layers=0 fc_layers=null"},
                     {"num_layers", "fc_layers!=null"})},
    .encode = dense,
};

/* `steps` gives the initializer and the fans, of which the second is the curves' width. */
static et_value curves(et_builder *builder, et_columns columns, et_value position, et_value value,
                       et_weight steps) {
    int64_t width = steps.fan_out, bins = 0;
    for (int64_t c = 0; c < columns.count; c++) bins += columns.sizes[c];
    et_shape per_column = ET_SHAPE(ET_F32, columns.count, width);
    steps.name = "steps";
    steps.shape = ET_SHAPE(ET_F32, bins, width);
    et_value rises = et_build_weight(builder, steps), slope = ET_NO_VALUE;
    et_value bias =
        et_build_weight(builder, (et_weight){"bias", per_column, ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
    et_value missing =
        et_build_weight(builder, (et_weight){"missing", per_column, .initializer = ET_INIT_ZEROS});
    if (value != ET_NO_VALUE)
        slope = et_build_weight(builder,
                                (et_weight){"slope", per_column, ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
    return ET_APPLY(builder->graph, &et_op_piecewise, &columns, position, rises, bias, missing, value, slope);
}

static et_value piecewise(et_builder *builder, const json_t *config, et_group group) {
    et_weight steps = {.initializer =
                           (et_initializer)et_get_choice(config, "weights_initializer", ET_INITIALIZERS),
                       .fan_in = et_get_int(config, "num_bins"),
                       .fan_out = et_get_int(config, "output_size")};
    et_value position = et_build_fields(builder, group, ET_FIELD_POSITIONS);
    et_value value =
        et_get_bool(config, "linear_term") ? et_build_fields(builder, group, ET_FIELD_VALUES) : ET_NO_VALUE;
    return curves(builder, columns_of(builder, group), position, value, steps);
}

static int64_t piecewise_width(const json_t *config, const et_feature *feature) {
    (void)feature;
    return et_get_int(config, "output_size");
}

static const et_encoder piecewise_encoder = {
    {.name = "ple",
     .help = "A learnt piecewise-linear curve over quantile bins, for each value of the output.",
     .keys = (const et_key[]){{"num_bins", ET_KEY_INT, .fallback = "64", .min = 1, .max = 4096,
                               .help = "The most bins for the column."},
                              ET_WIDTH_KEY("output_size", 256, "How many values each number becomes."),
                              {"linear_term", ET_KEY_BOOL, .fallback = "false",
                               .help = "Adds a term in the normalised value itself."},
                              ET_INITIALIZER_KEY("weights_initializer", fan_in_uniform,
                                                 "The first rise of the curves over each bin."),
                              {0}}},
    .encode = piecewise,
    .width_in_group = piecewise_width,
};

/* ---- Categories ---- */

static et_value one_hot(et_builder *builder, const json_t *config, et_group group) {
    (void)config;
    et_columns columns = columns_of(builder, group);
    return ET_APPLY(builder->graph, &et_op_one_hot, &columns, et_build_fields(builder, group, ET_FIELD_IDS));
}

static int64_t one_hot_width(const json_t *config, const et_feature *feature) {
    (void)config;
    return feature->classes;
}

static const et_encoder one_hot_encoder = {
    {.name = "onehot", .help = "A one for the category's id, and zeros for the others."},
    .encode = one_hot,
    .width_in_group = one_hot_width,
};

static const et_encoder sparse_encoder = {
    {.name = "sparse",
     .help = "The same as `onehot`.",
     .ignored = "vocab embeddings_on_cpu",
     .unsupported = "embeddings_trainable=false pretrained_embeddings=null dropout=0"},
    .encode = one_hot,
    .width_in_group = one_hot_width,
};

#define EMBEDDING_INITIALIZER_KEY                                                                            \
    ET_EMBEDDING_INITIALIZER_KEY("The first values; null draws them between -1 and 1.")

static et_value embed(et_builder *builder, const json_t *config, et_group group, et_columns columns) {
    et_value ids = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value vectors = et_build_column_embedding(builder, config, ids, columns);
    return et_build_activation(builder, vectors, ET_IDENTITY, et_get_real(config, "dropout"));
}

static et_value embedding(et_builder *builder, const json_t *config, et_group group) {
    return embed(builder, config, group, columns_of(builder, group));
}

static int64_t embedding_width(const json_t *config, const et_feature *feature) {
    return ET_MIN(et_get_int(config, "embedding_size"), feature->classes);
}

static const et_encoder embedding_encoder = {
    {.name = "dense",
     .help = "A learnt vector for each category.",
     .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 50,
                                           "The vector's length, at most the number of categories."),
                              ET_DROPOUT_KEY("dropout", 0),
                              EMBEDDING_INITIALIZER_KEY,
                              {0}},
     .ignored = "vocab embeddings_on_cpu",
     .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense"},
    .encode = embedding,
    .width_in_group = embedding_width,
};

/* ---- Sets and bags ---- */

/* Ludwig's encoders of sets and dates may end in narrow dense layers. */
static const et_schema small_stack_schema = {
    .name = "layers",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 0),
                             ET_WIDTH_KEY("output_size", 10, "The width of each dense layer."),
                             {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
    .idle = ET_IDLE({"output_size " ET_DENSE_KEYS, ET_WITHOUT_DENSE_LAYERS}),
};

static et_value token_sum(et_builder *builder, const json_t *config, et_group group) {
    et_value items = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value sum = et_build_item_embedding(builder, config, items, group.features[0]->classes);
    sum = et_build_activation(builder, sum, ET_IDENTITY, et_get_real(config, "dropout"));
    return et_build_stack(builder, sum, config, "num_fc_layers", "");
}

static const et_encoder token_sum_encoder = {
    {.name = "embed",
     .help =
         "The sum of a learnt vector for each token, in a bag times its count, then optional dense layers.",
     .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 50,
                                           "The vector's length, at most the number of tokens."),
                              EMBEDDING_INITIALIZER_KEY,
                              {0}},
     .includes = ET_SCHEMAS(&small_stack_schema),
     .ignored = "vocab embeddings_on_cpu",
     .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense "
                    "force_embedding_size=false"},
    .encode = token_sum,
};

/* ---- Dates ---- */

static et_value date_parts(et_builder *builder, const json_t *config, et_group group) {
    et_value values = et_build_fields(builder, group, ET_FIELD_VALUES);
    et_value scale = et_build_weight(
        builder, (et_weight){"year.weight", ET_SHAPE(ET_F32, 1, 1), .initializer = ET_INIT_ONES});
    et_value shift =
        et_build_weight(builder, (et_weight){"year.bias", ET_SHAPE(ET_F32, 1), .initializer = ET_INIT_ZEROS});
    et_value year =
        ET_APPLY(builder->graph, &et_op_dense, NULL, et_slice(builder->graph, values, 0, 1), scale, shift);
    et_value parts = et_text_is(config, "type", "wave")
                         ? et_slice(builder->graph, values, 1, ET_DATE_IDS)
                         : embed(builder, config, group, (et_columns){ET_DATE_IDS, et_date_id_counts, NULL});
    et_value day = et_slice(builder->graph, values, ET_DATE_VALUES - 1, 1);
    return et_build_stack(builder, ET_APPLY(builder->graph, &et_op_concat, NULL, year, parts, day), config,
                          "num_fc_layers", "");
}

static const et_encoder date_embed_encoder = {
    {.name = "embed",
     .help = "The year, a learnt vector for each of month, day, weekday, day of the year, hour, minute and "
             "second, and a wave over the day, then optional dense layers.",
     .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 10,
                                           "Each vector's length, at most its number of values."),
                              EMBEDDING_INITIALIZER_KEY,
                              {0}},
     .includes = ET_SCHEMAS(&small_stack_schema),
     .ignored = "embeddings_on_cpu"},
    .encode = date_parts,
};

static const et_encoder date_wave_encoder = {
    {.name = "wave",
     .help = "As `embed`, with a cosine wave in place of each vector, and a dense layer by default.",
     .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 1), {0}},
     .includes = ET_SCHEMAS(&small_stack_schema),
     .idle = ET_IDLE({"dropout", ET_WITHOUT_DENSE_LAYERS})},
    .encode = date_parts,
};

static et_value calendar(et_builder *builder, const json_t *config, et_group group) {
    et_columns columns = {ET_DATE_POSITIONS, et_date_bins, NULL};
    return curves(
        builder, columns, et_build_fields(builder, group, ET_FIELD_POSITIONS), ET_NO_VALUE,
        (et_weight){.initializer = ET_INIT_ZEROS, .fan_in = 1, .fan_out = et_get_int(config, "output_size")});
}

static const et_encoder calendar_encoder = {
    {.name = "calendar",
     .help =
         "Learnt piecewise-linear curves over the training rows' span of time, the year, the month, the week "
         "and the day. They start flat, so a part that does not matter adds no noise.",
     .keys = (const et_key[]){ET_WIDTH_KEY("output_size", 8, "How many values each of the five curves has."),
                              {0}}},
    .encode = calendar,
};

/* ---- Which feature takes which ---- */

const et_schema et_number_encoder_schema = {
    .name = "number encoder",
    .variants =
        ET_SCHEMAS(&et_passthrough_encoder.schema, &et_dense_encoder.schema, &piecewise_encoder.schema),
    .default_variant = "passthrough",
    .unsupported_variants = "periodic bins",
};
const et_schema et_binary_encoder_schema = {
    .name = "binary encoder",
    .variants = ET_SCHEMAS(&et_passthrough_encoder.schema, &et_dense_encoder.schema),
    .default_variant = "passthrough",
};
const et_schema et_category_encoder_schema = {
    .name = "category encoder",
    .variants = ET_SCHEMAS(&embedding_encoder.schema, &one_hot_encoder.schema, &sparse_encoder.schema),
    .default_variant = "dense",
    .unsupported_variants = "passthrough target hash",
};
const et_schema et_vector_encoder_schema = {
    .name = "vector encoder",
    .variants = ET_SCHEMAS(&et_dense_encoder.schema, &et_passthrough_encoder.schema),
    .default_variant = "dense",
};
const et_schema et_date_encoder_schema = {
    .name = "date encoder",
    .variants = ET_SCHEMAS(&date_embed_encoder.schema, &date_wave_encoder.schema, &calendar_encoder.schema),
    .default_variant = "embed",
};
const et_schema et_set_encoder_schema = {
    .name = "set encoder", .variants = ET_SCHEMAS(&token_sum_encoder.schema), .default_variant = "embed"};
const et_schema et_bag_encoder_schema = {
    .name = "bag encoder", .variants = ET_SCHEMAS(&token_sum_encoder.schema), .default_variant = "embed"};
