#include "model/encoders.h"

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

static const et_schema passthrough_schema = {.name = "passthrough",
                                             .help = "The preprocessed values, as they are."};

static et_value passthrough(et_builder *builder, const json_t *config, et_group group) {
    (void)config;
    return et_build_fields(builder, group, ET_FIELD_VALUES);
}

static const et_schema dense_schema = {
    .name = "dense",
    .help = "Dense layers of the feature's own.",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_layers", 1), {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
    .aliases = "num_fc_layers=num_layers",
    .ignored = "input_size",
};

static et_value dense(et_builder *builder, const json_t *config, et_group group) {
    return et_build_stack(builder, et_build_fields(builder, group, ET_FIELD_VALUES), config, "num_layers",
                          "");
}

static const et_schema piecewise_schema = {
    .name = "ple",
    .help = "A learnt piecewise-linear curve over quantile bins, for each value of the output.",
    .keys = (const et_key[]){{"num_bins", ET_KEY_INT, .fallback = "64", .min = 1, .max = 4096,
                              .help = "The most bins for the column."},
                             ET_WIDTH_KEY("output_size", 256, "How many values each number becomes."),
                             {"linear_term", ET_KEY_BOOL, .fallback = "false",
                              .help = "Adds a term in the normalised value itself."},
                             ET_INITIALIZER_KEY("weights_initializer", fan_in_uniform,
                                                "The first rise of the curves over each bin."),
                             {0}},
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

/* ---- Categories ---- */

static const et_schema one_hot_schema = {.name = "onehot",
                                         .help = "A one for the category's id, and zeros for the others."};
static const et_schema sparse_schema = {
    .name = "sparse",
    .help = "The same as `onehot`.",
    .ignored = "vocab embeddings_on_cpu",
    .unsupported = "embeddings_trainable=false pretrained_embeddings=null dropout=0",
};

static et_value one_hot(et_builder *builder, const json_t *config, et_group group) {
    (void)config;
    et_columns columns = columns_of(builder, group);
    return ET_APPLY(builder->graph, &et_op_one_hot, &columns, et_build_fields(builder, group, ET_FIELD_IDS));
}

#define EMBEDDING_INITIALIZER_KEY                                                                            \
    {                                                                                                        \
        "embedding_initializer", ET_KEY_CHOICE, ET_KEY_NULLABLE,                                             \
            .choices = ET_INITIALIZERS, .unsupported = ET_LACKING_INITIALIZERS,                              \
            .help = "The first values; null draws them between -1 and 1."                                    \
    }

static const et_schema embedding_schema = {
    .name = "dense",
    .help = "A learnt vector for each category.",
    .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 50,
                                          "The vector's length, at most the number of categories."),
                             ET_DROPOUT_KEY("dropout", 0),
                             EMBEDDING_INITIALIZER_KEY,
                             {0}},
    .ignored = "vocab embeddings_on_cpu",
    .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense",
};

/* A table of vectors of this size. */
static et_weight table_of(et_shape shape, int64_t size, const json_t *config) {
    const char *key = "embedding_initializer";
    if (!et_is_chosen(config, key)) return (et_weight){"table", shape, ET_INIT_FAN_IN_UNIFORM, .fan_in = 1};
    return (et_weight){"table", shape, (et_initializer)et_get_choice(config, key, ET_INITIALIZERS),
                       .fan_in = size, .fan_out = size};
}

static et_value embed(et_builder *builder, const json_t *config, et_group group, et_columns columns) {
    int64_t *widths = et_graph_alloc(builder->graph, (size_t)columns.count, sizeof *widths);
    if (!widths) return ET_NO_VALUE;
    int64_t size = et_get_int(config, "embedding_size"), total = 0;
    for (int64_t c = 0; c < columns.count; c++) {
        widths[c] = ET_MIN(size, columns.sizes[c]);
        total += widths[c] * columns.sizes[c];
    }
    columns.widths = widths;
    et_weight table = table_of(ET_SHAPE(ET_F32, total), size, config);
    et_value ids = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value vectors = ET_APPLY(builder->graph, &et_op_embed, &columns, ids, et_build_weight(builder, table));
    return et_build_activation(builder, vectors, ET_IDENTITY, et_get_real(config, "dropout"));
}

static et_value embedding(et_builder *builder, const json_t *config, et_group group) {
    return embed(builder, config, group, columns_of(builder, group));
}

/* ---- Sets and bags ---- */

/* Ludwig's encoders of sets and dates may end in narrow dense layers. */
static const et_schema small_stack_schema = {
    .name = "layers",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 0),
                             ET_WIDTH_KEY("output_size", 10, "The width of each dense layer."),
                             {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
};

/* With no layers, a stack says that its settings are idle. These defaults, and an embedding's dropout, are
 * not. */
static et_value small_stack(et_builder *builder, et_value x, const json_t *config) {
    bool untouched = !et_get_int(config, "num_fc_layers") && !et_is_chosen(config, "fc_layers") &&
                     et_get_int(config, "output_size") == 10 && et_text_is(config, "activation", "relu") &&
                     !et_is_chosen(config, "norm") && et_text_is(config, "type", "embed");
    return untouched ? x : et_build_stack(builder, x, config, "num_fc_layers", "");
}

static const et_schema token_sum_schema = {
    .name = "embed",
    .help =
        "The sum of a learnt vector for each token, in a bag times its count, then optional dense layers.",
    .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 50,
                                          "The vector's length, at most the number of tokens."),
                             EMBEDDING_INITIALIZER_KEY,
                             {0}},
    .includes = ET_SCHEMAS(&small_stack_schema),
    .ignored = "vocab embeddings_on_cpu",
    .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense "
                   "force_embedding_size=false",
};

static et_value token_sum(et_builder *builder, const json_t *config, et_group group) {
    int64_t tokens = group.features[0]->classes, size = ET_MIN(et_get_int(config, "embedding_size"), tokens);
    et_value items = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value table = et_build_weight(builder, table_of(ET_SHAPE(ET_F32, tokens, size), size, config));
    et_value sum = ET_APPLY(builder->graph, &et_op_embed_sum, NULL, items, table);
    sum = et_build_activation(builder, sum, ET_IDENTITY, et_get_real(config, "dropout"));
    return small_stack(builder, sum, config);
}

/* ---- Dates ---- */

static const et_schema date_embed_schema = {
    .name = "embed",
    .help = "The year, a learnt vector for each of month, day, weekday, day of the year, hour, minute and "
            "second, "
            "and a wave over the day, then optional dense layers.",
    .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 10,
                                          "Each vector's length, at most its number of values."),
                             EMBEDDING_INITIALIZER_KEY,
                             {0}},
    .includes = ET_SCHEMAS(&small_stack_schema),
    .ignored = "embeddings_on_cpu",
};

static const et_schema date_wave_schema = {
    .name = "wave",
    .help = "As `embed`, with a cosine wave in place of each vector, and a dense layer by default.",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 1), {0}},
    .includes = ET_SCHEMAS(&small_stack_schema),
};

static et_value slice(et_builder *builder, et_value x, int64_t first, int64_t width) {
    return ET_APPLY(builder->graph, &et_op_slice, (&(et_slice_attrs){first, width}), x);
}

static et_value date_parts(et_builder *builder, const json_t *config, et_group group) {
    et_value values = et_build_fields(builder, group, ET_FIELD_VALUES);
    et_value scale = et_build_weight(
        builder, (et_weight){"year.weight", ET_SHAPE(ET_F32, 1, 1), .initializer = ET_INIT_ONES});
    et_value shift =
        et_build_weight(builder, (et_weight){"year.bias", ET_SHAPE(ET_F32, 1), .initializer = ET_INIT_ZEROS});
    et_value year = ET_APPLY(builder->graph, &et_op_dense, &(et_activate_attrs){0},
                             slice(builder, values, 0, 1), scale, shift);
    et_value parts = et_text_is(config, "type", date_wave_schema.name)
                         ? slice(builder, values, 1, ET_DATE_IDS)
                         : embed(builder, config, group, (et_columns){ET_DATE_IDS, et_date_id_counts, NULL});
    et_value day = slice(builder, values, ET_DATE_VALUES - 1, 1);
    return small_stack(builder, ET_APPLY(builder->graph, &et_op_concat, NULL, year, parts, day), config);
}

static const et_schema calendar_schema = {
    .name = "calendar",
    .help =
        "Learnt piecewise-linear curves over the training rows' span of time, the year, the month, the week "
        "and the day. They start flat, so a part that does not matter adds no noise.",
    .keys =
        (const et_key[]){ET_WIDTH_KEY("output_size", 8, "How many values each of the five curves has."), {0}},
};

static et_value calendar(et_builder *builder, const json_t *config, et_group group) {
    et_columns columns = {ET_DATE_POSITIONS, et_date_bins, NULL};
    return curves(
        builder, columns, et_build_fields(builder, group, ET_FIELD_POSITIONS), ET_NO_VALUE,
        (et_weight){.initializer = ET_INIT_ZEROS, .fan_in = 1, .fan_out = et_get_int(config, "output_size")});
}

/* ---- Which feature takes which ---- */

const et_schema et_number_encoder_schema = {
    .name = "number encoder",
    .variants = ET_SCHEMAS(&passthrough_schema, &dense_schema, &piecewise_schema),
    .default_variant = "passthrough",
    .unsupported_variants = "periodic bins",
};
const et_schema et_binary_encoder_schema = {
    .name = "binary encoder",
    .variants = ET_SCHEMAS(&passthrough_schema, &dense_schema),
    .default_variant = "passthrough",
};
const et_schema et_category_encoder_schema = {
    .name = "category encoder",
    .variants = ET_SCHEMAS(&embedding_schema, &one_hot_schema, &sparse_schema),
    .default_variant = "dense",
    .unsupported_variants = "passthrough target hash",
};
const et_schema et_vector_encoder_schema = {
    .name = "vector encoder",
    .variants = ET_SCHEMAS(&dense_schema, &passthrough_schema),
    .default_variant = "dense",
};
const et_schema et_date_encoder_schema = {
    .name = "date encoder",
    .variants = ET_SCHEMAS(&date_embed_schema, &date_wave_schema, &calendar_schema),
    .default_variant = "embed",
};
const et_schema et_set_encoder_schema = {
    .name = "set encoder", .variants = ET_SCHEMAS(&token_sum_schema), .default_variant = "embed"};
const et_schema et_bag_encoder_schema = {
    .name = "bag encoder", .variants = ET_SCHEMAS(&token_sum_schema), .default_variant = "embed"};
const et_schema et_timeseries_encoder_schema = {
    .name = "timeseries encoder",
    .variants = ET_SCHEMAS(&dense_schema, &passthrough_schema),
    .default_variant = "dense",
    .unsupported_variants =
        "parallel_cnn stacked_cnn stacked_parallel_cnn rnn cnnrnn transformer patchtst nbeats",
};

enum {
    VALUES = 1 << ET_NUMBER | 1 << ET_BINARY | 1 << ET_VECTOR | 1 << ET_TIMESERIES,
    CATEGORIES = 1 << ET_CATEGORY,
    TOKENS = 1 << ET_SET | 1 << ET_BAG,
    DATES = 1 << ET_DATE
};

typedef struct {
    const et_schema *schema;
    et_value (*encode)(et_builder *builder, const json_t *config, et_group group);
    unsigned types; /* of feature, since one name may stand for several encoders */
    bool groups;    /* whether it takes many features at once */
} encoder;

static const encoder encoders[] = {
    {&passthrough_schema, passthrough, VALUES, true}, {&dense_schema, dense, VALUES, false},
    {&piecewise_schema, piecewise, VALUES, true},     {&one_hot_schema, one_hot, CATEGORIES, true},
    {&sparse_schema, one_hot, CATEGORIES, true},      {&embedding_schema, embedding, CATEGORIES, true},
    {&token_sum_schema, token_sum, TOKENS, false},    {&date_embed_schema, date_parts, DATES, false},
    {&date_wave_schema, date_parts, DATES, false},    {&calendar_schema, calendar, DATES, false},
};

const et_schema et_feature_schema = {
    .name = "feature",
    .keys =
        (const et_key[]){{"name", ET_KEY_TEXT, ET_KEY_REQUIRED, .help = "The feature's name."},
                         {"column", ET_KEY_TEXT, ET_KEY_NULLABLE,
                          .help = "Its column in the data, if that has another name. A pattern such as `x_*` "
                                  "joins columns into a vector."},
                         {"active", ET_KEY_BOOL, .fallback = "true", .help = "False leaves the column out."},
                         {0}},
    .ignored = "proc_column",
};

#define INPUT_SCHEMA(type, text)                                                                             \
    static const et_schema type##_input = {                                                                  \
        .name = #type,                                                                                       \
        .help = (text),                                                                                      \
        .keys =                                                                                              \
            (const et_key[]){{"preprocessing", ET_KEY_SECTION, .schema = &et_##type##_input_preprocessing,   \
                              .help = "How cells become values."},                                           \
                             {"encoder", ET_KEY_SECTION, .schema = &et_##type##_encoder_schema,              \
                              .help = "How values enter the model. Left out, it suits the combiner."},       \
                             {0}}}

INPUT_SCHEMA(number, "A real number.");
INPUT_SCHEMA(binary, "One of two values.");
INPUT_SCHEMA(category, "One of several labels.");
INPUT_SCHEMA(vector, "A fixed count of numbers: a list in a cell, an array, or a group of columns.");
INPUT_SCHEMA(date, "A date, with or without a time.");
INPUT_SCHEMA(set, "Tokens, in no order.");
INPUT_SCHEMA(bag, "Tokens, with how often each occurs.");
INPUT_SCHEMA(timeseries, "Numbers in order: a series in each cell, or windows over a column.");

const et_schema et_input_schema = {
    .name = "input feature",
    .includes = ET_SCHEMAS(&et_feature_schema),
    .variants = ET_SCHEMAS(&number_input, &binary_input, &category_input, &vector_input, &date_input,
                           &set_input, &bag_input, &timeseries_input),
    .unsupported_variants = "sequence text image audio h3",
    .unsupported = "tied=null",
};

int et_encoder_bins(const json_t *feature) {
    return (int)et_get_int(et_get(feature, "encoder"), "num_bins");
}

static const json_t *config_of(const et_model *model, int input) {
    return et_get(json_array_get(et_get(model->config, "input_features"), (size_t)input), "encoder");
}

static const encoder *encoder_of(const et_model *model, int input) {
    const encoder *found = encoders; /* the schema admits no other names */
    while (!(found->types >> model->features->inputs[input].type & 1) ||
           !et_text_is(config_of(model, input), "type", found->schema->name))
        found++;
    return found;
}

et_value et_build_inputs(et_builder *builder) {
    const et_model *model = builder->model;
    int count = model->features->input_count, part_count = 0;
    et_value *parts = et_graph_alloc(builder->graph, (size_t)count, sizeof *parts);
    bool *encoded = et_graph_alloc(builder->graph, (size_t)count, sizeof *encoded);
    const et_feature **members = et_graph_alloc(builder->graph, (size_t)count, sizeof(const et_feature *));
    if (!parts || !encoded || !members) return ET_NO_VALUE;
    for (int first = 0; first < count; first++) {
        if (encoded[first]) continue;
        const encoder *chosen = encoder_of(model, first);
        et_group group = {members, 0};
        for (int i = first; i < (chosen->groups ? count : first + 1); i++) {
            if (encoded[i] || !json_equal(config_of(model, i), config_of(model, first))) continue;
            encoded[i] = true;
            members[group.count++] = &model->features->inputs[i];
        }
        et_build_layer(builder, "encoders.%s", members[0]->name);
        parts[part_count++] = chosen->encode(builder, config_of(model, first), group);
    }
    et_build_layer(builder, "encoders");
    return part_count == 1 ? parts[0]
                           : et_graph_add(builder->graph, &et_op_concat, NULL, parts, part_count)->outputs[0];
}
