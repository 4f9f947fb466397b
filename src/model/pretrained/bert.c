#include "model/pretrained/bert.h"

#include "base/json.h"
#include "data/subwords/subwords.h"
#include "graph/ops/position.h"
#include "graph/ops/reshape.h"
#include "model/embeddings.h"
#include "model/pretrained/adopt.h"
#include "model/pretrained/t5.h"
#include "model/sequences.h"
#include "model/transformer_layers.h"

/* ---- Keys ---- */

static const et_schema shared_keys = {
    .name = "transformer",
    .keys =
        (const et_key[]){
            {"reduce_output", ET_KEY_CHOICE, ET_KEY_AUTO | ET_KEY_NULLABLE, "auto",
             .choices = ET_REDUCERS " cls_pooled", .unsupported = "attention_pooling",
             .help =
                 "How the steps become one vector. `cls_pooled` is the first step after the model's pooler. "
                 "`auto` is that, or `mean` for a frozen encoder. For T5 it is as in `t5`."},
            {"model_type", ET_KEY_CHOICE, ET_KEY_AUTO, "auto",
             .choices = "bert distilbert roberta xlm-roberta t5",
             .help = "The architecture. It and the keys below must agree with pretrained weights."},
            ET_ADOPTED_SIZE_KEY("vocab_size", 1, 1 << 24, "The rows of the table of tokens."),
            ET_ADOPTED_RATE_KEY("layer_norm_eps", "What a norm adds to the variance."),
            {0}},
    .includes = ET_SCHEMAS(&et_pretrained_text_keys),
};

const et_schema et_bert_keys = {
    .name = "BERT's shape",
    .keys =
        (const et_key[]){
            ET_ADOPTED_RATE_KEY("hidden_dropout_prob",
                                "The dropout of the embeddings and of each sublayer's result. Here "
                                "and below, the default is the checkpoint's value."),
            ET_ADOPTED_RATE_KEY("attention_probs_dropout_prob", "The dropout of the attention's weights."),
            ET_ADOPTED_RATE_KEY("classifier_dropout",
                                "The dropout after `cls_pooled`, unless the encoder is frozen."),
            ET_ADOPTED_SIZE_KEY("num_hidden_layers", 1, ET_MAX_LAYERS,
                                "How many blocks. Fewer keeps the first ones."),
            ET_ADOPTED_SIZE_KEY("hidden_size", 1, ET_MAX_WIDTH, "The width of a step between blocks."),
            ET_ADOPTED_SIZE_KEY("num_attention_heads", 1, ET_MAX_WIDTH, "The heads of attention."),
            ET_ADOPTED_SIZE_KEY("intermediate_size", 1, ET_MAX_WIDTH,
                                "The width inside a feed-forward sublayer."),
            {"hidden_act", ET_KEY_CHOICE, ET_ADOPTED, .choices = "gelu relu silu swish",
             .unsupported = "gelu_new", .help = "The activation there."},
            ET_ADOPTED_SIZE_KEY("max_position_embeddings", 3, ET_MAX_WIDTH,
                                "The rows of the table of positions."),
            ET_ADOPTED_SIZE_KEY("type_vocab_size", 0, ET_MAX_WIDTH, "The rows of the table of segments."),
            ET_ADOPTED_SIZE_KEY("pad_token_id", 0, ET_MAX_WIDTH,
                                "RoBERTa's positions start after this number."),
            {0}},
    .aliases = "dim=hidden_size n_layers=num_hidden_layers n_heads=num_attention_heads "
               "hidden_dim=intermediate_size activation=hidden_act dropout=hidden_dropout_prob "
               "attention_dropout=attention_probs_dropout_prob seq_classif_dropout=classifier_dropout",
    .ignored = "qa_dropout bos_token_id eos_token_id",
    .unsupported = "position_embedding_type=absolute sinusoidal_pos_embds=false initializer_range=0.02",
};

#define BERT_ENCODER(type, text, flags, name, ...)                                                           \
    const et_encoder et_##type##_encoder = {                                                                 \
        {#type, text,                                                                                        \
         (const et_key[]){{ET_BASE_KEY, ET_KEY_TEXT, flags, name,                                            \
                           .help = "A name on the Hugging Face hub, or a folder."},                          \
                          {0}},                                                                              \
         .includes = ET_SCHEMAS(&shared_keys, __VA_ARGS__)},                                                 \
        .encode = et_build_pretrained}

BERT_ENCODER(bert, "A pretrained BERT.", 0, "google-bert/bert-base-uncased", &et_bert_keys);
BERT_ENCODER(distilbert, "A pretrained DistilBERT.", 0, "distilbert/distilbert-base-uncased", &et_bert_keys);
BERT_ENCODER(roberta, "A pretrained RoBERTa.", 0, "FacebookAI/roberta-base", &et_bert_keys);
BERT_ENCODER(auto_transformer, "Whichever of those the checkpoint is, such as a MiniLM.", ET_KEY_REQUIRED,
             NULL, &et_bert_keys, &et_t5_keys);

/* ---- Settings ---- */

#define ONLY(name, value)                                                                                    \
    { NULL, #name, value, false }
#define BERT_SETTINGS(tokens, padding)                                                                       \
    ET_SAME_SETTING(vocab_size, #tokens, false), ET_SAME_SETTING(hidden_size, "768", false),                 \
        ET_SAME_SETTING(num_hidden_layers, "12", true), ET_SAME_SETTING(num_attention_heads, "12", false),   \
        ET_SAME_SETTING(intermediate_size, "3072", false), ET_SAME_SETTING(hidden_act, "\"gelu\"", false),   \
        ET_SAME_SETTING(hidden_dropout_prob, "0.1", true),                                                   \
        ET_SAME_SETTING(attention_probs_dropout_prob, "0.1", true),                                          \
        ET_SAME_SETTING(classifier_dropout, "null", true),                                                   \
        ET_SAME_SETTING(max_position_embeddings, "512", false),                                              \
        ET_SAME_SETTING(type_vocab_size, "2", false), ET_SAME_SETTING(pad_token_id, #padding, false),        \
        ET_SAME_SETTING(layer_norm_eps, "1e-12", false), ONLY(position_embedding_type, "\"absolute\""),      \
        ONLY(is_decoder, "false")

static const et_setting bert_settings[] = {BERT_SETTINGS(30522, 0), {0}};
static const et_setting roberta_settings[] = {BERT_SETTINGS(50265, 1), {0}};
static const et_setting distilbert_settings[] = {
    ET_SAME_SETTING(vocab_size, "30522", false),
    {"hidden_size", "dim", "768", false},
    {"num_hidden_layers", "n_layers", "6", true},
    {"num_attention_heads", "n_heads", "12", false},
    {"intermediate_size", "hidden_dim", "3072", false},
    {"hidden_act", "activation", "\"gelu\"", false},
    {"hidden_dropout_prob", "dropout", "0.1", true},
    {"attention_probs_dropout_prob", "attention_dropout", "0.1", true},
    {"classifier_dropout", "seq_classif_dropout", "0.2", true},
    ET_SAME_SETTING(max_position_embeddings, "512", false),
    ET_SAME_SETTING(pad_token_id, "0", false),
    ONLY(sinusoidal_pos_embds, "false"),
    {0},
};

static bool is_distilled(const json_t *config) {
    return et_architecture_of(config) == &et_distilbert;
}

static int64_t first_position(const json_t *config) {
    bool is_roberta = et_architecture_of(config)->settings == roberta_settings;
    return is_roberta ? et_get_int(config, "pad_token_id") + 1 : 0;
}

static int64_t positions_of(const json_t *config) {
    return et_get_int(config, "max_position_embeddings") - first_position(config);
}

static et_status adopt(const et_adoption *adoption, et_error *err) {
    json_t *encoder = adoption->encoder;
    bool frozen = !json_is_false(et_get(encoder, "use_pretrained")) && !et_get_bool(encoder, "trainable");
    ET_TRY(et_refuse_keys(adoption, &et_t5_keys, err));
    ET_TRY(et_suggest(encoder, "reduce_output", json_string(frozen ? "mean" : "cls_pooled"), err));
    if (is_distilled(encoder)) {
        ET_TRY(et_adopt_value(adoption, "type_vocab_size", json_integer(0), err));
        ET_TRY(et_adopt_value(adoption, "layer_norm_eps", json_real(1e-12), err));
    }
    if (!et_is_chosen(encoder, "classifier_dropout"))
        ET_TRY(et_json_set(encoder, "classifier_dropout",
                           json_real(et_get_real(encoder, "hidden_dropout_prob")), err));
    return et_adopt_tokenizer(adoption, adoption->input, positions_of(encoder), err);
}

static et_status describe(json_t *described, const json_t *config, const et_model *model, const char *folder,
                          et_error *err) {
    (void)described;
    return et_subwords_export(model->features->inputs->subwords, (int)positions_of(config), false, folder,
                              err);
}

/* ---- Layers ---- */

static et_value table_of(et_builder *builder, const char *owner, const char *name, int64_t rows,
                         int64_t width) {
    et_build_layer(builder, "%s.%s", owner, name);
    return et_build_weight(builder, (et_weight){"table", ET_SHAPE(ET_F32, rows, width),
                                                ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
}

/* Adds to each step one of `count` rows of the table, by its place; later steps take the last of them. */
static et_value add_codes(et_builder *builder, et_value x, et_value table, int64_t first, int64_t count) {
    et_graph *graph = builder->graph;
    if (graph->status != ET_OK) return ET_NO_VALUE;
    int64_t width = et_build_width(builder, table), values = et_elements(et_shape_of(graph, table));
    if (count * width < values) {
        et_slice_attrs rows = {first * width, count * width};
        table = ET_APPLY(graph, &et_op_slice, &rows, et_reshape(graph, table, ET_SHAPE(ET_F32, 1, values)));
        table = et_reshape(graph, table, ET_SHAPE(ET_F32, count, width));
    }
    return ET_APPLY(graph, &et_op_add_positions, NULL, x, table, builder->steps->offsets);
}

static et_value embed(et_builder *builder, const json_t *config, const et_feature *feature) {
    const char *owner = builder->graph->layer;
    int64_t width = et_get_int(config, "hidden_size"), segments = et_get_int(config, "type_vocab_size");
    et_value ids = et_build_packed_field(builder, feature, builder->steps, ET_FIELD_TOKENS);
    et_value table = table_of(builder, owner, "embedding", et_get_int(config, "vocab_size"), width);
    et_value x = et_build_token_embedding(builder, ids, builder->steps, table, 1);
    if (segments) x = add_codes(builder, x, table_of(builder, owner, "segments", segments, width), 0, 1);
    table = table_of(builder, owner, "positions", et_get_int(config, "max_position_embeddings"), width);
    x = add_codes(builder, x, table, first_position(config), positions_of(config));
    et_build_layer(builder, "%s.embedding", owner);
    x = et_build_norm(builder, x,
                      (et_norm){ET_LAYER_NORM, .epsilon = (float)et_get_real(config, "layer_norm_eps")});
    return et_build_activation(builder, x, ET_IDENTITY, et_get_real(config, "hidden_dropout_prob"));
}

static bool fits(et_builder *builder, const json_t *config, const et_feature *feature) {
    if (!et_knows_tokens(builder, config, feature)) return false;
    if (feature->longest > positions_of(config))
        et_build_refuse(builder, "it takes up to %lld tokens, but '%s' has %d; lower its max_sequence_length",
                        (long long)positions_of(config), feature->name, feature->longest);
    return builder->graph->status == ET_OK;
}

static et_sequence build(et_builder *builder, const json_t *config, const et_feature *feature,
                         bool first_steps) {
    const char *owner = builder->graph->layer;
    if (!fits(builder, config, feature)) return (et_sequence){0};
    et_transformer feed_forward = {
        et_get_int(config, "num_attention_heads"), et_get_int(config, "intermediate_size"),
        et_activation_of(et_get_choice(config, "hidden_act", ET_ACTIVATIONS)),
        et_get_real(config, "hidden_dropout_prob"), .epsilon = (float)et_get_real(config, "layer_norm_eps")};
    et_transformer attention = feed_forward;
    attention.inner_dropout = et_get_real(config, "attention_probs_dropout_prob");
    if (is_distilled(config)) attention.dropout = 0;
    builder->steps = et_build_packing(builder, feature);
    et_value x = embed(builder, config, feature);
    for (int i = 0, count = (int)et_get_int(config, "num_hidden_layers"); i < count; i++) {
        et_build_layer(builder, "%s.blocks.%d.attention", owner, i);
        x = first_steps && i == count - 1 ? et_build_attention_from_first_steps(builder, x, &attention)
                                          : et_build_self_attention(builder, x, &attention);
        et_build_layer(builder, "%s.blocks.%d.feed_forward", owner, i);
        x = et_build_feed_forward(builder, x, &feed_forward);
    }
    return (et_sequence){x, builder->steps};
}

/* All of the architecture's classifier but its last layer. */
static et_value pool(et_builder *builder, const json_t *config, et_value first) {
    et_build_layer(builder, "%s.pooler", builder->graph->layer);
    et_linear layer = {et_build_width(builder, first), ET_INIT_FAN_IN_UNIFORM, ET_INIT_ZEROS,
                       .has_bias = true};
    return et_build_activation(builder, et_build_linear(builder, first, layer),
                               is_distilled(config) ? ET_RELU : ET_TANH,
                               et_get_real(config, "classifier_dropout"));
}

/* ---- Names ---- */

#define POOLER(theirs)                                                                                       \
    { "pooler", {theirs}, .optional = true }
#define EMBEDDINGS                                                                                           \
    ET_LAYER("embedding", "embeddings.word_embeddings"), ET_LAYER("embedding.norm", "embeddings.LayerNorm"), \
        ET_LAYER("positions", "embeddings.position_embeddings"),                                             \
        ET_LAYER("segments", "embeddings.token_type_embeddings")
#define PROJECTIONS(query, key, value)                                                                       \
    ET_LAYER("blocks.#.attention.in", query, key, value), ET_LAYER("blocks.#.attention.query", query),       \
        ET_LAYER("blocks.#.attention.memory", key, value)
#define BERT_LAYERS                                                                                          \
    EMBEDDINGS,                                                                                              \
        PROJECTIONS("encoder.layer.#.attention.self.query", "encoder.layer.#.attention.self.key",            \
                    "encoder.layer.#.attention.self.value"),                                                 \
        ET_LAYER("blocks.#.attention.out", "encoder.layer.#.attention.output.dense"),                        \
        ET_LAYER("blocks.#.attention.norm", "encoder.layer.#.attention.output.LayerNorm"),                   \
        ET_LAYER("blocks.#.feed_forward.in", "encoder.layer.#.intermediate.dense"),                          \
        ET_LAYER("blocks.#.feed_forward.out", "encoder.layer.#.output.dense"),                               \
        ET_LAYER("blocks.#.feed_forward.norm", "encoder.layer.#.output.LayerNorm"), POOLER("pooler.dense")

static const et_layer_name bert_layers[] = {BERT_LAYERS, {0}};
static const et_layer_name roberta_layers[] = {POOLER("/classifier.dense"), BERT_LAYERS, {0}};
static const et_layer_name distilbert_layers[] = {
    EMBEDDINGS,
    PROJECTIONS("transformer.layer.#.attention.q_lin", "transformer.layer.#.attention.k_lin",
                "transformer.layer.#.attention.v_lin"),
    ET_LAYER("blocks.#.attention.out", "transformer.layer.#.attention.out_lin"),
    ET_LAYER("blocks.#.attention.norm", "transformer.layer.#.sa_layer_norm"),
    ET_LAYER("blocks.#.feed_forward.in", "transformer.layer.#.ffn.lin1"),
    ET_LAYER("blocks.#.feed_forward.out", "transformer.layer.#.ffn.lin2"),
    ET_LAYER("blocks.#.feed_forward.norm", "transformer.layer.#.output_layer_norm"),
    POOLER("/pre_classifier"),
    {0},
};

#define ARCHITECTURE(type, kin, usual_rate, class_name, last_layer)                                          \
    {                                                                                                        \
        type, #kin " auto_transformer", #kin ".", kin##_settings, kin##_layers,                              \
            .rate = (usual_rate), .adopt = adopt, .build = build, .pool = pool,                              \
            .exported_class = #class_name "ForSequenceClassification", .head = (last_layer),                 \
            .describe = describe                                                                             \
    }

const et_architecture et_bert = ARCHITECTURE("bert", bert, 4e-5, Bert, "classifier");
const et_architecture et_distilbert = ARCHITECTURE("distilbert", distilbert, 5e-5, DistilBert, "classifier");
const et_architecture et_roberta = ARCHITECTURE("roberta", roberta, 2e-5, Roberta, "classifier.out_proj");
const et_architecture et_xlm_roberta =
    ARCHITECTURE("xlm-roberta", roberta, 2e-5, XLMRoberta, "classifier.out_proj");
