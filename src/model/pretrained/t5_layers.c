/* T5's two stacks. The encoder's keys describe both, and both look tokens up in the encoder's table. */
#include "graph/ops/vocabulary.h"
#include "model/embeddings.h"
#include "model/pretrained/t5.h"

#include <math.h>

static et_transformer transformer_of(const json_t *config) {
    double dropout = et_get_real(config, "dropout_rate");
    return (et_transformer){.heads = et_get_int(config, "num_heads"),
                            .inner_width = et_get_int(config, "d_ff"),
                            .activation = ET_RELU,
                            .dropout = dropout,
                            .inner_dropout = dropout,
                            .norm_first = true,
                            .epsilon = (float)et_get_real(config, "layer_norm_eps"),
                            .lean = true,
                            .gated = et_text_is(config, "feed_forward_proj", "gated-gelu")};
}

static et_attention attention_of(const et_transformer *t, et_value bias) {
    return (et_attention){t->heads, t->inner_dropout, .scale = 1, .bias = bias};
}

static int64_t attention_width(const json_t *config) {
    return et_get_int(config, "num_heads") * et_get_int(config, "d_kv");
}

static et_value table_of(et_builder *builder, const json_t *config, et_initializer initializer) {
    int64_t width = et_get_int(config, "d_model");
    et_shape shape = ET_SHAPE(ET_F32, et_get_int(config, "vocab_size"), width);
    return et_build_weight(builder, (et_weight){"table", shape, initializer, .fan_in = width});
}

/* OWNER.distances, which all blocks of a stack share. */
static et_value distance_bias(et_builder *builder, const char *owner, const json_t *config, bool causal) {
    et_bucket_attrs attrs = {et_get_int(config, "relative_attention_num_buckets"),
                             et_get_int(config, "relative_attention_max_distance"), causal};
    if (!et_buckets_fit(&attrs))
        return et_build_refuse(builder, "relative_attention_max_distance is too short for %lld buckets",
                               (long long)attrs.buckets);
    et_build_layer(builder, "%s.distances", owner);
    et_weight table = {"table", ET_SHAPE(ET_F32, attrs.buckets, et_get_int(config, "num_heads")),
                       .initializer = ET_INIT_ZEROS};
    return ET_APPLY(builder->graph, &et_op_distance_bias, &attrs, et_build_weight(builder, table));
}

static et_value embed(et_builder *builder, et_value ids, et_value table, const et_transformer *t) {
    return et_build_activation(builder, et_build_token_embedding(builder, ids, builder->steps, table, 1),
                               ET_IDENTITY, t->dropout);
}

static et_value close_stack(et_builder *builder, et_value x, const et_transformer *t, float gain) {
    return et_build_activation(builder, et_build_rms_norm(builder, x, t->epsilon, gain), ET_IDENTITY,
                               t->dropout);
}

/* ---- The encoder ---- */

et_sequence et_build_t5_encoder(et_builder *builder, const json_t *config, const et_feature *feature,
                                bool first_steps) {
    (void)first_steps;
    const char *owner = builder->graph->layer;
    if (et_text_is(config, "reduce_output", "cls_pooled"))
        et_build_refuse(builder, "T5 has no pooler; choose another reduce_output than cls_pooled");
    if (!et_knows_tokens(builder, config, feature)) return (et_sequence){0};
    et_transformer t = transformer_of(config);
    et_attention how = attention_of(&t, distance_bias(builder, owner, config, false));
    builder->steps = et_build_packing(builder, feature);
    et_value ids = et_build_packed_field(builder, feature, builder->steps, ET_FIELD_TOKENS);
    et_build_layer(builder, "%s.embedding", owner);
    bool borrows =
        builder->borrows; /* the decoder reads the table even if the encoder's outputs are stored */
    builder->borrows &=
        !et_has_decoding_half(builder->model, (int)(feature - builder->model->features->inputs));
    et_value x = embed(builder, ids, table_of(builder, config, ET_INIT_NORMAL), &t);
    builder->borrows = borrows;
    for (int i = 0; i < et_get_int(config, "num_layers"); i++) {
        et_build_layer(builder, "%s.blocks.%d.attention", owner, i);
        et_value y = et_build_sublayer_in(builder, x, &t, 3 * attention_width(config));
        x = et_build_sublayer_out(builder, x, et_build_attention(builder, y, (et_sequence){0}, how, false),
                                  &t);
        et_build_layer(builder, "%s.blocks.%d.feed_forward", owner, i);
        x = et_build_feed_forward(builder, x, &t);
    }
    builder->graph->layer = owner;
    return (et_sequence){close_stack(builder, x, &t, 1), builder->steps};
}

/* ---- The decoder. Its context is the bias and the encoder's states. ---- */

static const char *why_no_decoder(const et_builder *builder, int input, et_sequence states) {
    if (input < 0) return "a t5 decoder needs a text input with the encoder t5";
    if (!states.packing || states.packing->feature != &builder->model->features->inputs[input])
        return "a t5 decoder reads the first input whose reduce_output is null, which must be its own "
               "encoder's";
    if (et_build_width(builder, states.values) != et_get_int(et_encoder_at(builder->model, input), "d_model"))
        return "a t5 decoder's dense layers must end as wide as the encoder's d_model; set fc_output_size to "
               "that";
    return NULL;
}

/* What the other inputs add to the states starts at nothing, so that training starts from the checkpoint. */
static et_context prepare(et_builder *builder, const et_output *output, et_value vector, et_sequence states) {
    const char *owner = builder->graph->layer;
    int input = et_encoding_half(builder->model, output);
    const char *reason = why_no_decoder(builder, input, states);
    if (reason) et_build_refuse(builder, "%s", reason);
    const json_t *config = reason ? NULL : et_encoder_at(builder->model, input);
    if (!et_knows_tokens(builder, config, output->feature)) return (et_context){0};
    states = et_merge_inputs(builder, vector, states, ET_INIT_ZEROS);
    et_context context = et_new_context(builder, 2, states.packing);
    if (context.count == 0) return context;
    context.values[0] = distance_bias(builder, owner, config, true);
    context.values[1] = states.values;
    builder->graph->layer = owner;
    return context;
}

static et_value shared_table(et_builder *builder, const json_t *config, int input) {
    int repeat = builder->repeat;
    builder->repeat = 1;
    et_build_layer(builder, "encoders.%s.embedding", builder->model->features->inputs[input].name);
    et_value table = table_of(builder, config, ET_INIT_NORMAL);
    builder->repeat = repeat;
    return table;
}

static et_value advance(et_builder *builder, const et_output *output, const et_context *context,
                        et_token_cursor at) {
    const char *owner = builder->graph->layer;
    int input = et_encoding_half(builder->model, output);
    const json_t *config = et_encoder_at(builder->model, input);
    et_transformer t = transformer_of(config);
    int blocks = (int)et_get_int(config, "num_decoder_layers");
    et_memory *memories = et_graph_alloc(builder->graph, (size_t)blocks, sizeof *memories);
    if (!memories) return ET_NO_VALUE;
    for (int i = 0; i < blocks; i++) {
        et_build_layer(builder, "%s.blocks.%d.cross_attention", owner, i);
        memories[i] = et_decode_states(builder, at, (et_sequence){context->values[1], context->packing},
                                       attention_width(config));
    }
    et_value table = shared_table(builder, config, input);
    et_build_layer(builder, "%s.embedding", owner);
    et_value x = embed(builder, at.tokens, table, &t);
    for (int i = 0; i < blocks; i++) {
        et_build_layer(builder, "%s.blocks.%d", owner, i);
        x = et_decode_block(builder, at, x, memories[i], &t, attention_of(&t, context->values[0]));
    }
    builder->graph->layer = owner;
    bool tied = et_get_bool(config, "tie_word_embeddings");
    x = close_stack(builder, x, &t, tied ? 1 / sqrtf((float)et_get_int(config, "d_model")) : 1);
    et_build_layer(builder, "%s.head", owner);
    if (!tied) table = table_of(builder, config, ET_INIT_FAN_IN_UNIFORM);
    x = ET_APPLY(builder->graph, &et_op_dense_transposed, NULL, x, table);
    builder->graph->layer = owner;
    return x;
}

const et_generator et_t5_generator = {.prepare = prepare, .advance = advance};
