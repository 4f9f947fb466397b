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

static et_value piecewise(et_builder *builder, const json_t *config, et_group group) {
    et_columns columns = columns_of(builder, group);
    int64_t width = et_get_int(config, "output_size"), bins = 0;
    for (int64_t c = 0; c < columns.count; c++) bins += columns.sizes[c];
    et_shape per_column = ET_SHAPE(ET_F32, group.count, width);
    et_initializer initializer =
        (et_initializer)et_get_choice(config, "weights_initializer", ET_INITIALIZERS);
    et_value position = et_build_fields(builder, group, ET_FIELD_POSITIONS), value = ET_NO_VALUE,
             slope = ET_NO_VALUE;
    et_value steps =
        et_build_weight(builder, (et_weight){"steps", ET_SHAPE(ET_F32, bins, width), initializer,
                                             .fan_in = et_get_int(config, "num_bins"), .fan_out = width});
    et_value bias =
        et_build_weight(builder, (et_weight){"bias", per_column, ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
    et_value missing =
        et_build_weight(builder, (et_weight){"missing", per_column, .initializer = ET_INIT_ZEROS});
    if (et_get_bool(config, "linear_term")) {
        value = et_build_fields(builder, group, ET_FIELD_VALUES);
        slope = et_build_weight(builder,
                                (et_weight){"slope", per_column, ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
    }
    return ET_APPLY(builder->graph, &et_op_piecewise, &columns, position, steps, bias, missing, value, slope);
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

static const et_schema embedding_schema = {
    .name = "dense",
    .help = "A learnt vector for each category.",
    .keys = (const et_key[]){ET_WIDTH_KEY("embedding_size", 50,
                                          "The vector's length, at most the number of categories."),
                             ET_DROPOUT_KEY("dropout", 0),
                             {"embedding_initializer", ET_KEY_CHOICE, ET_KEY_NULLABLE,
                              .choices = ET_INITIALIZERS, .unsupported = ET_LACKING_INITIALIZERS,
                              .help = "The first values; null draws them between -1 and 1."},
                             {0}},
    .ignored = "vocab embeddings_on_cpu",
    .unsupported = "embeddings_trainable=true pretrained_embeddings=null representation=dense",
};

static et_value embedding(et_builder *builder, const json_t *config, et_group group) {
    et_columns columns = columns_of(builder, group);
    int64_t *widths = et_graph_alloc(builder->graph, (size_t)group.count, sizeof *widths);
    if (!widths) return ET_NO_VALUE;
    int64_t size = et_get_int(config, "embedding_size"), total = 0;
    for (int64_t c = 0; c < columns.count; c++) {
        widths[c] = ET_MIN(size, columns.sizes[c]);
        total += widths[c] * columns.sizes[c];
    }
    columns.widths = widths;
    et_weight table = {"table", ET_SHAPE(ET_F32, total), ET_INIT_FAN_IN_UNIFORM, .fan_in = 1};
    if (et_is_chosen(config, "embedding_initializer")) {
        table.initializer = (et_initializer)et_get_choice(config, "embedding_initializer", ET_INITIALIZERS);
        table.fan_in = table.fan_out = size;
    }
    et_value ids = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value vectors = ET_APPLY(builder->graph, &et_op_embed, &columns, ids, et_build_weight(builder, table));
    return et_build_activation(builder, vectors, ET_IDENTITY, et_get_real(config, "dropout"));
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

typedef struct {
    const et_schema *schema;
    et_value (*encode)(et_builder *builder, const json_t *config, et_group group);
    bool categories; /* whether it is for category features, whose `dense` is another encoder */
    bool groups;     /* whether it takes many features at once */
} encoder;

static const encoder encoders[] = {
    {&passthrough_schema, passthrough, .groups = true},
    {&dense_schema, dense, .groups = false},
    {&piecewise_schema, piecewise, .groups = true},
    {&one_hot_schema, one_hot, .categories = true, .groups = true},
    {&sparse_schema, one_hot, .categories = true, .groups = true},
    {&embedding_schema, embedding, .categories = true, .groups = true},
};

const et_schema et_feature_schema = {
    .name = "feature",
    .keys =
        (const et_key[]){{"name", ET_KEY_TEXT, ET_KEY_REQUIRED, .help = "The feature's name."},
                         {"column", ET_KEY_TEXT, ET_KEY_NULLABLE,
                          .help = "Its column in the data, if that has another name."},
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
INPUT_SCHEMA(vector,
             "A fixed count of numbers: separated by spaces in a cell, or the pixels of an IDX image.");

const et_schema et_input_schema = {
    .name = "input feature",
    .includes = ET_SCHEMAS(&et_feature_schema),
    .variants = ET_SCHEMAS(&number_input, &binary_input, &category_input, &vector_input),
    .unsupported_variants = "set bag sequence text timeseries date image audio h3",
    .unsupported = "tied=null",
};

int et_encoder_bins(const json_t *feature) {
    return (int)et_get_int(et_get(feature, "encoder"), "num_bins");
}

static const json_t *config_of(const et_model *model, int input) {
    return et_get(json_array_get(et_get(model->config, "input_features"), (size_t)input), "encoder");
}

static const encoder *encoder_of(const et_model *model, int input) {
    bool categories = model->features->inputs[input].type == ET_CATEGORY;
    const encoder *found = encoders; /* the schema admits no other names */
    while (found->categories != categories ||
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
