/* T5's keys, and how its checkpoints are read and written. */
#include "model/pretrained/t5.h"

#include "base/file.h"
#include "base/json.h"
#include "data/hub/hub.h"
#include "model/pretrained/adopt.h"
#include "model/pretrained/bert.h"
#include "model/sequences.h"

enum {
    TRAINED_POSITIONS = 512 /* it takes more, since it knows only distances */
};

/* ---- Keys ---- */

const et_schema et_t5_keys = {
    .name = "T5's shape",
    .keys =
        (const et_key[]){
            ET_ADOPTED_RATE_KEY("dropout_rate", "T5's dropout, in its encoder and its decoder. Here and "
                                                "below, the default is the checkpoint's value."),
            ET_ADOPTED_SIZE_KEY("num_layers", 1, ET_MAX_LAYERS,
                                "The encoder's blocks. Fewer keeps the first ones."),
            ET_ADOPTED_SIZE_KEY("num_decoder_layers", 1, ET_MAX_LAYERS, "The decoder's blocks, likewise."),
            ET_ADOPTED_SIZE_KEY("d_model", 1, ET_MAX_WIDTH,
                                "The width of a step between blocks. It and the keys below must agree with "
                                "pretrained weights."),
            ET_ADOPTED_SIZE_KEY("num_heads", 1, 1 << 10, "The heads of attention."),
            ET_ADOPTED_SIZE_KEY("d_kv", 1, 1 << 10, "The width of a head."),
            ET_ADOPTED_SIZE_KEY("d_ff", 1, ET_MAX_WIDTH, "The width inside a feed-forward sublayer."),
            {"feed_forward_proj", ET_KEY_CHOICE, ET_ADOPTED, .choices = "relu gated-gelu",
             .help = "The activation there."},
            ET_ADOPTED_SIZE_KEY("relative_attention_num_buckets", 4, 1 << 12,
                                "How many groups of distances have a bias of their own."),
            ET_ADOPTED_SIZE_KEY("relative_attention_max_distance", 2, 1 << 14,
                                "The distance from which all share a bias."),
            {"tie_word_embeddings", ET_KEY_BOOL, ET_ADOPTED,
             .help = "The table of tokens is also the decoder's last layer."},
            {0}},
    .unsupported = "initializer_factor=1",
};

const et_encoder et_t5_encoder = {
    {.name = "t5",
     .help = "A pretrained T5 or Flan-T5. A text output that names no decoder gets the checkpoint's.",
     .keys =
         (const et_key[]){
             {ET_BASE_KEY, ET_KEY_TEXT, .fallback = "google-t5/t5-small",
              .help = "A name on the Hugging Face hub, or a folder."},
             {"reduce_output", ET_KEY_CHOICE, ET_KEY_AUTO | ET_KEY_NULLABLE, "auto", .choices = ET_REDUCERS,
              .unsupported = "attention_pooling",
              .help =
                  "How the steps become one vector. `auto` is null with T5's decoder, and otherwise `mean`."},
             {"trainable", ET_KEY_BOOL, .fallback = "false",
              .help = "Fine-tunes the encoder and the table of tokens. With T5's decoder, which is always "
                      "trained, the default is true."},
             {"model_type", ET_KEY_CHOICE, ET_KEY_AUTO, "auto", .choices = "t5", .help = "The architecture."},
             ET_ADOPTED_SIZE_KEY("vocab_size", 4, 1 << 24, "The rows of the table of tokens."),
             ET_ADOPTED_RATE_KEY("layer_norm_eps", "What a norm adds to the mean square."),
             {0}},
     .includes = ET_SCHEMAS(&et_pretrained_text_keys, &et_t5_keys)},
    .encode = et_build_pretrained,
};

/* ---- Adoption ---- */

static const et_setting settings[] = {
    ET_SAME_SETTING(vocab_size, "32128", false),
    ET_SAME_SETTING(d_model, "512", false),
    ET_SAME_SETTING(num_heads, "8", false),
    ET_SAME_SETTING(d_kv, "64", false),
    ET_SAME_SETTING(d_ff, "2048", false),
    ET_SAME_SETTING(feed_forward_proj, "\"relu\"", false),
    ET_SAME_SETTING(num_layers, "6", true),
    ET_SAME_SETTING(num_decoder_layers, "null", true),
    ET_SAME_SETTING(relative_attention_num_buckets, "32", false),
    ET_SAME_SETTING(relative_attention_max_distance, "128", false),
    ET_SAME_SETTING(dropout_rate, "0.1", true),
    {"layer_norm_eps", "layer_norm_epsilon", "1e-6", false},
    {NULL, "pad_token_id", "0", false},
    {NULL, "decoder_start_token_id", "0", false},
    {NULL, "eos_token_id", "1", false},
    {0},
};

static et_status adopt_spacing(const et_adoption *adoption, json_t *output, et_error *err) {
    const char *key = "clean_up_tokenization_spaces";
    et_path path;
    json_t *tokenizer = NULL;
    ET_TRY(et_hub_find(&path, adoption->name, "tokenizer_config.json", adoption->notices, err));
    if (*path.text) ET_TRY(et_json_load(&tokenizer, path.text, err));
    bool cleans_up = json_is_true(et_get(tokenizer, key));
    json_decref(tokenizer);
    return et_suggest_preprocessing(output, key, json_boolean(cleans_up), err);
}

/* Gives the checkpoint's decoder to a text output that names none, or that one. */
static et_status adopt_output(const et_adoption *adoption, json_t *output, bool *decodes, et_error *err) {
    const char *type = et_get_text(et_get(output, "decoder"), "type");
    if (!et_text_is(output, "type", "text") || json_is_false(et_get(output, "active")) ||
        (type && strcmp(type, et_t5.model_type) != 0))
        return ET_OK;
    *decodes = true;
    if (!json_is_object(et_get(output, "decoder")))
        ET_TRY(et_json_set(output, "decoder", json_object(), err));
    ET_TRY(et_suggest(json_object_get(output, "decoder"), "type", json_string(et_t5.model_type), err));
    ET_TRY(adopt_spacing(adoption, output, err));
    return et_adopt_tokenizer(adoption, output, TRAINED_POSITIONS, err);
}

static bool is_first_t5(const et_adoption *adoption) {
    const json_t *inputs = et_get(et_config_root(adoption->config), "input_features");
    for (size_t i = 0; json_array_get(inputs, i) != adoption->input; i++)
        if (et_architecture_of(et_get(json_array_get(inputs, i), "encoder")) == &et_t5) return false;
    return true;
}

/* transformers 5 writes that every head is tied, and tells an untied one by its lack of a scale. */
static bool is_tied(const json_t *described) {
    return !json_is_false(et_get(described, "tie_word_embeddings")) &&
           !json_is_false(et_get(described, "scale_decoder_outputs"));
}

static et_status adopt(const et_adoption *adoption, et_error *err) {
    const json_t *outputs = et_get(et_config_root(adoption->config), "output_features");
    const json_t *layers = et_get(adoption->described, "num_layers");
    json_t *encoder = adoption->encoder;
    bool decodes = false;
    ET_TRY(et_refuse_keys(adoption, &et_bert_keys, err));
    ET_TRY(et_adopt_value(adoption, "tie_word_embeddings", json_boolean(is_tied(adoption->described)), err));
    if (!et_is_chosen(encoder, "num_decoder_layers"))
        ET_TRY(et_json_set(encoder, "num_decoder_layers", layers ? json_deep_copy(layers) : json_integer(6),
                           err));
    for (size_t o = 0; is_first_t5(adoption) && o < json_array_size(outputs); o++)
        ET_TRY(adopt_output(adoption, json_array_get(outputs, o), &decodes, err));
    ET_TRY(et_suggest(encoder, "reduce_output", decodes ? json_null() : json_string("mean"), err));
    if (decodes) ET_TRY(et_suggest(encoder, "trainable", json_true(), err));
    return et_adopt_tokenizer(adoption, adoption->input, TRAINED_POSITIONS, err);
}

/* ---- Export ---- */

static et_status write_search(const et_output *output, const char *folder, et_error *err) {
    const et_special_ids *special = &output->feature->special;
    et_path path;
    json_t *search;
    ET_TRY(et_path_join(&path, folder, "generation_config.json", err));
    ET_ALLOC(search,
             json_pack("{si si si si si sf}", "decoder_start_token_id", special->start, "eos_token_id",
                       special->end, "pad_token_id", special->padding, "max_new_tokens", output->most_tokens,
                       "num_beams", output->beam_width, "length_penalty",
                       output->beam_width > 1 ? output->length_penalty : 1),
             err);
    et_status status = et_json_save(search, path.text, err);
    json_decref(search);
    return status;
}

static et_status describe(json_t *described, const json_t *config, const et_model *model, const char *folder,
                          et_error *err) {
    const et_feature *input = model->features->inputs;
    ET_TRY(et_json_set(described, "is_encoder_decoder", json_true(), err));
    ET_TRY(et_json_set(described, "tie_word_embeddings",
                       json_boolean(et_get_bool(config, "tie_word_embeddings")), err));
    if (*input->prefix) ET_TRY(et_json_set(described, "prefix", json_string(input->prefix), err));
    ET_TRY(write_search(model->outputs, folder, err));
    return et_subwords_export(input->subwords, ET_MAX(TRAINED_POSITIONS, input->longest),
                              model->outputs->feature->cleans_up, folder, err);
}

/* ---- Names ---- */

#define SUBLAYER(ours, theirs, module, last)                                                                 \
    ET_LAYER("blocks.#." ours ".norm", theirs ".layer_norm"),                                                \
        ET_LAYER("blocks.#." ours ".out", theirs "." module "." last)
#define STACK(stack, feed_forward)                                                                           \
    ET_LAYER("distances", stack ".block.0.layer.0.SelfAttention.relative_attention_bias"),                   \
        ET_LAYER("norm", stack ".final_layer_norm"),                                                         \
        SUBLAYER("attention", stack ".block.#.layer.0", "SelfAttention", "o"),                               \
        ET_LAYER("blocks.#.attention.in", stack ".block.#.layer.0.SelfAttention.q",                          \
                 stack ".block.#.layer.0.SelfAttention.k", stack ".block.#.layer.0.SelfAttention.v"),        \
        SUBLAYER("feed_forward", feed_forward, "DenseReluDense", "wo"),                                      \
        ET_LAYER("blocks.#.feed_forward.in", feed_forward ".DenseReluDense.wi"),                             \
        ET_LAYER("blocks.#.feed_forward.gated", feed_forward ".DenseReluDense.wi_0",                         \
                 feed_forward ".DenseReluDense.wi_1")

static const et_layer_name encoder_layers[] = {
    {"embedding", {"shared"}, .optional = true},
    ET_LAYER("embedding", "encoder.embed_tokens"),
    STACK("encoder", "encoder.block.#.layer.1"),
    {0},
};
static const et_layer_name decoder_layers[] = {
    STACK("decoder", "decoder.block.#.layer.2"),
    SUBLAYER("cross_attention", "decoder.block.#.layer.1", "EncDecAttention", "o"),
    ET_LAYER("blocks.#.cross_attention.in", "decoder.block.#.layer.1.EncDecAttention.q"),
    ET_LAYER("blocks.#.cross_attention.memory", "decoder.block.#.layer.1.EncDecAttention.k",
             "decoder.block.#.layer.1.EncDecAttention.v"),
    ET_LAYER("head", "lm_head"),
    {0},
};

const et_architecture et_t5 = {
    .model_type = "t5",
    .encoders = "t5 auto_transformer",
    .prefix = "",
    .settings = settings,
    .layers = encoder_layers,
    .decoder_layers = decoder_layers,
    .rate = 3e-4,
    .adopt = adopt,
    .build = et_build_t5_encoder,
    .exported_class = "T5ForConditionalGeneration",
    .describe = describe,
};
