#include "model/encoders.h"

#include "model/embeddings.h"
#include "model/image_encoders.h"
#include "model/pretrained/bert.h"
#include "model/pretrained/encoder.h"
#include "model/pretrained/t5.h"
#include "model/sequence_cnn.h"
#include "model/sequence_rnn.h"
#include "model/transformers.h"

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
    ET_EMBEDDING_INITIALIZER_KEY("The first values; null draws them between -1 and 1.")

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

static et_value embed(et_builder *builder, const json_t *config, et_group group, et_columns columns) {
    et_value ids = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value vectors = et_build_column_embedding(builder, config, ids, columns);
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
    et_value items = et_build_fields(builder, group, ET_FIELD_IDS);
    et_value sum = et_build_item_embedding(builder, config, items, group.features[0]->classes);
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

/* ---- Sequences, texts and series ---- */

static const et_schema token_keys = {
    .name = "tokens",
    .includes = ET_SCHEMAS(&et_token_embedding_schema),
    .ignored = "vocab_size",
    .unsupported = "should_embed=true max_sequence_length=null",
};

static const et_schema step_keys = {
    .name = "steps",
    .ignored = "should_embed vocab vocab_size representation embedding_size embeddings_trainable "
               "embeddings_on_cpu pretrained_embeddings",
    .unsupported = "max_sequence_length=null",
};

static const et_schema embed_of_tokens = {
    .name = "embed",
    .help = "A learnt vector for each token.",
    .keys = (const et_key[]){ET_REDUCE_KEY(sum),
                             ET_DROPOUT_KEY("dropout", 0),
                             ET_INITIALIZER_KEY("weights_initializer", uniform, "The vectors' first values."),
                             {0}},
    .includes = ET_SCHEMAS(&token_keys),
};

/* Tokens are embedded first, and so take more keys than a series. */
#define SEQUENCE_SCHEMAS(kind, text)                                                                         \
    static const et_schema kind##_of_tokens = {#kind, text,                                                  \
                                               .includes = ET_SCHEMAS(&et_##kind##_schema, &token_keys)},    \
                           kind##_of_steps = {#kind, text,                                                   \
                                              .includes = ET_SCHEMAS(&et_##kind##_schema, &step_keys)}

SEQUENCE_SCHEMAS(parallel_cnn,
                 "Convolutions side by side, by default of widths 2, 3, 4 and 5, then dense layers.");
SEQUENCE_SCHEMAS(stacked_cnn,
                 "Convolutions in turn, then dense layers. By default their widths are 7, 7, 3, 3, 3 and 3, "
                 "and the first two and the last pool by 3.");
SEQUENCE_SCHEMAS(stacked_parallel_cnn,
                 "Blocks in turn, each of convolutions side by side, then dense layers.");
SEQUENCE_SCHEMAS(rnn, "Recurrent layers over the steps.");
SEQUENCE_SCHEMAS(cnnrnn, "Convolutions along the steps, then recurrent layers.");
SEQUENCE_SCHEMAS(transformer, "A code for each step's position, then blocks of self-attention.");

#define SEQUENCE_VARIANTS(of)                                                                                \
    &parallel_cnn_##of, &stacked_cnn_##of, &stacked_parallel_cnn_##of, &rnn_##of, &cnnrnn_##of,              \
        &transformer_##of

static et_value pretrained(et_builder *builder, const json_t *config, et_group group) {
    return et_build_pretrained(builder, config, group.features[0]);
}

/* ---- Images ---- */

static et_value image(et_builder *builder, const json_t *config, et_group group) {
    if (et_get_bool(config, "use_pretrained")) return pretrained(builder, config, group);
    return et_build_image_encoder(builder, config, group.features[0]);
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
    .variants = ET_SCHEMAS(SEQUENCE_VARIANTS(of_steps), &dense_schema, &passthrough_schema),
    .default_variant = "parallel_cnn",
    .unsupported_variants = "patchtst nbeats",
};
const et_schema et_sequence_encoder_schema = {
    .name = "sequence encoder",
    .variants = ET_SCHEMAS(&embed_of_tokens, SEQUENCE_VARIANTS(of_tokens)),
    .default_variant = "embed",
    .unsupported_variants = "passthrough",
};
const et_schema et_text_encoder_schema = {
    .name = "text encoder",
    .variants =
        ET_SCHEMAS(&embed_of_tokens, SEQUENCE_VARIANTS(of_tokens), &et_bert_schema, &et_distilbert_schema,
                   &et_roberta_schema, &et_t5_schema, &et_auto_transformer_schema),
    .default_variant = "parallel_cnn",
    .unsupported_variants = "passthrough tf_idf albert camembert deberta electra "
                            "flaubert gpt gpt2 llm longformer mt5 transformer_xl xlm xlmroberta xlnet",
};

enum {
    VALUES = 1 << ET_NUMBER | 1 << ET_BINARY | 1 << ET_VECTOR | 1 << ET_TIMESERIES,
    CATEGORIES = 1 << ET_CATEGORY,
    ITEMS = 1 << ET_SET | 1 << ET_BAG,
    DATES = 1 << ET_DATE,
    SEQUENCES = 1 << ET_SEQUENCE | 1 << ET_TEXT | 1 << ET_TIMESERIES
};

typedef struct {
    const et_schema *schema; /* NULL: all others of these types */
    unsigned types;          /* of feature, since one name may stand for several encoders */
    bool groups;             /* whether it takes many features at once */
    et_value (*encode)(et_builder *builder, const json_t *config, et_group group);
    et_sequence_layers *layers; /* for one without `encode` */
} encoder;

static const encoder encoders[] = {
    {&passthrough_schema, VALUES, .groups = true, .encode = passthrough},
    {&dense_schema, VALUES, .encode = dense},
    {&piecewise_schema, VALUES, .groups = true, .encode = piecewise},
    {&one_hot_schema, CATEGORIES, .groups = true, .encode = one_hot},
    {&sparse_schema, CATEGORIES, .groups = true, .encode = one_hot},
    {&embedding_schema, CATEGORIES, .groups = true, .encode = embedding},
    {&token_sum_schema, ITEMS, .encode = token_sum},
    {&date_embed_schema, DATES, .encode = date_parts},
    {&date_wave_schema, DATES, .encode = date_parts},
    {&calendar_schema, DATES, .encode = calendar},
    {&embed_of_tokens, SEQUENCES, .layers = NULL},
    {&et_parallel_cnn_schema, SEQUENCES, .layers = et_build_parallel_cnn},
    {&et_stacked_cnn_schema, SEQUENCES, .layers = et_build_stacked_cnn},
    {&et_stacked_parallel_cnn_schema, SEQUENCES, .layers = et_build_stacked_parallel_cnn},
    {&et_rnn_schema, SEQUENCES, .layers = et_build_rnn},
    {&et_cnnrnn_schema, SEQUENCES, .layers = et_build_cnnrnn},
    {&et_transformer_schema, SEQUENCES, .layers = et_build_transformer},
    {NULL, 1 << ET_TEXT, .encode = pretrained},
    {NULL, 1 << ET_IMAGE, .encode = image},
};

static const encoder *encoder_of(const json_t *config, const et_feature *feature) {
    const encoder *found = encoders; /* the schema admits no other names */
    while (!(found->types >> feature->type & 1) ||
           (found->schema && !et_text_is(config, "type", found->schema->name)))
        found++;
    return found;
}

bool et_encoder_groups(const json_t *config, const et_feature *feature) {
    return encoder_of(config, feature)->groups;
}

/* Its columns of a tensor that it shares with others. */
static int64_t width_in_group(const json_t *config, const et_feature *feature) {
    if (feature->type != ET_CATEGORY)
        return et_text_is(config, "type", piecewise_schema.name) ? et_get_int(config, "output_size")
                                                                 : feature->width;
    bool embeds = et_text_is(config, "type", embedding_schema.name);
    return embeds ? ET_MIN(et_get_int(config, "embedding_size"), feature->classes) : feature->classes;
}

et_value et_build_encoder(et_builder *builder, const json_t *config, et_group group) {
    const encoder *chosen = encoder_of(config, group.features[0]);
    et_value vector = chosen->encode
                          ? chosen->encode(builder, config, group)
                          : et_build_sequence_encoder(builder, config, group.features[0], chosen->layers);
    int64_t first = 0;
    for (int i = 0; i < group.count; i++) {
        et_encoded *encoded = et_encoded_of(builder, group.features[i]);
        encoded->vector = vector;
        encoded->first = first;
        encoded->width =
            group.count > 1 ? width_in_group(config, group.features[i]) : et_build_width(builder, vector);
        first += encoded->width;
    }
    return vector;
}

int et_encoder_bins(const json_t *feature) {
    return (int)et_get_int(et_get(feature, "encoder"), "num_bins");
}
