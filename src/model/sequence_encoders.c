/* Which encoders sequences, texts and series take. sequences.h has the parts that they share. */
#include "model/encoders.h"

#include "model/embeddings.h"
#include "model/pretrained/bert.h"
#include "model/pretrained/t5.h"
#include "model/sequence_cnn.h"
#include "model/sequence_rnn.h"
#include "model/transformers.h"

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
    .idle = ET_IDLE({"dropout", "type=rnn|cnnrnn"},
                    {"weights_initializer", ET_WITHOUT_DENSE_LAYERS " type=rnn|transformer"}),
};

static et_value embed(et_builder *builder, const json_t *config, et_group group) {
    return et_build_sequence_encoder(builder, config, group.features[0], NULL);
}

static const et_encoder embed_encoder = {
    {.name = "embed",
     .help = "A learnt vector for each token.",
     .keys =
         (const et_key[]){ET_REDUCE_KEY(sum),
                          ET_DROPOUT_KEY("dropout", 0),
                          ET_INITIALIZER_KEY("weights_initializer", uniform, "The vectors' first values."),
                          {0}},
     .includes = ET_SCHEMAS(&token_keys)},
    .encode = embed,
};

/* From et_KIND_schema and the layers et_build_KIND. Tokens are embedded first, and so take more keys than a
 * series. */
#define SEQUENCE_ENCODER(kind, text)                                                                         \
    static et_value kind(et_builder *builder, const json_t *config, et_group group) {                        \
        return et_build_sequence_encoder(builder, config, group.features[0], et_build_##kind);               \
    }                                                                                                        \
    static const et_encoder kind##_of_tokens = {                                                             \
        {#kind, text, .includes = ET_SCHEMAS(&et_##kind##_schema, &token_keys)}, .encode = (kind)};          \
    static const et_encoder kind##_of_steps = {                                                              \
        {#kind, text, .includes = ET_SCHEMAS(&et_##kind##_schema, &step_keys)}, .encode = (kind)}

SEQUENCE_ENCODER(parallel_cnn,
                 "Convolutions side by side, by default of widths 2, 3, 4 and 5, then dense layers.");
SEQUENCE_ENCODER(stacked_cnn,
                 "Convolutions in turn, then dense layers. By default their widths are 7, 7, 3, 3, 3 and 3, "
                 "and the first two and the last pool by 3.");
SEQUENCE_ENCODER(stacked_parallel_cnn,
                 "Blocks in turn, each of convolutions side by side, then dense layers.");
SEQUENCE_ENCODER(rnn, "Recurrent layers over the steps.");
SEQUENCE_ENCODER(cnnrnn, "Convolutions along the steps, then recurrent layers.");
SEQUENCE_ENCODER(transformer, "A code for each step's position, then blocks of self-attention.");

#define SEQUENCE_VARIANTS(of)                                                                                \
    &parallel_cnn_##of.schema, &stacked_cnn_##of.schema, &stacked_parallel_cnn_##of.schema,                  \
        &rnn_##of.schema, &cnnrnn_##of.schema, &transformer_##of.schema

const et_schema et_timeseries_encoder_schema = {
    .name = "timeseries encoder",
    .variants =
        ET_SCHEMAS(SEQUENCE_VARIANTS(of_steps), &et_dense_encoder.schema, &et_passthrough_encoder.schema),
    .default_variant = "parallel_cnn",
    .unsupported_variants = "patchtst nbeats",
};
const et_schema et_sequence_encoder_schema = {
    .name = "sequence encoder",
    .variants = ET_SCHEMAS(&embed_encoder.schema, SEQUENCE_VARIANTS(of_tokens)),
    .default_variant = "embed",
    .unsupported_variants = "passthrough",
};
const et_schema et_text_encoder_schema = {
    .name = "text encoder",
    .variants = ET_SCHEMAS(&embed_encoder.schema, SEQUENCE_VARIANTS(of_tokens), &et_bert_encoder.schema,
                           &et_distilbert_encoder.schema, &et_roberta_encoder.schema, &et_t5_encoder.schema,
                           &et_auto_transformer_encoder.schema),
    .default_variant = "parallel_cnn",
    .unsupported_variants = "passthrough tf_idf albert camembert deberta electra "
                            "flaubert gpt gpt2 llm longformer mt5 transformer_xl xlm xlmroberta xlnet",
};
