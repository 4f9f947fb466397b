#include "model/token_decoders.h"

#include "graph/ops/position.h"
#include "graph/ops/vocabulary.h"
#include "model/embeddings.h"
#include "model/pretrained/t5.h"
#include "model/stack.h"

#include <math.h>

/* ---- Config ---- */

#define DEPTH_KEY(count, text)                                                                               \
    { "num_layers", ET_KEY_INT, .fallback = #count, .min = 1, .max = ET_MAX_LAYERS, .help = (text) }
#define OPTIONAL_WIDTH_KEY(name, text)                                                                       \
    { name, ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = ET_MAX_WIDTH, .help = (text) }

static const et_schema common_schema = {
    .name = "decoder of tokens",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 0), {0}},
    .includes = ET_SCHEMAS(&et_prefixed_stack_schema),
    .ignored = "input_size vocab_size",
};

static const et_schema search_schema = {
    .name = "search",
    .keys = (const et_key[]){{"beam_width", ET_KEY_INT, .fallback = "1", .min = 1, .max = 256,
                              .help = "The hypotheses that generation follows for each row; 1 is greedy."},
                             {"beam_length_penalty", ET_KEY_REAL, .fallback = "1", .max = 10,
                              .help = "Hypotheses compete by log-probability over length to this power."},
                             {"max_sequence_length", ET_KEY_INT, ET_KEY_NULLABLE, .min = 1, .max = 1 << 14,
                              .help = "The most tokens generated; null is as many as a target can have."},
                             {0}},
    .includes = ET_SCHEMAS(&common_schema),
    .ignored = "teacher_forcing_decay_rate",
    .unsupported = "teacher_forcing_decay=none reduce_input=sum",
    .idle = ET_IDLE({"beam_length_penalty", "beam_width=1"}),
};

static const et_schema recurrent_schema = {
    .name = "generator",
    .help = "Recurrent layers that start from the combiner's output and write one token at a time.",
    .keys =
        (const et_key[]){
            {"cell_type", ET_KEY_CHOICE, .fallback = "gru", .choices = ET_CELLS,
             .help = "The kind of layer."},
            DEPTH_KEY(1, "How many recurrent layers."),
            OPTIONAL_WIDTH_KEY("state_size", "The width of a layer; null is that of the combiner's output."),
            OPTIONAL_WIDTH_KEY("embedding_size", "The width of a token's vector; null is that of a layer."),
            {"attention", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = "luong", .unsupported = "bahdanau",
             .help = "Lets each step attend to an encoder's states."},
            ET_DROPOUT_KEY("dropout", 0),
            {0}},
    .includes = ET_SCHEMAS(&search_schema),
};

static const et_schema transformer_schema = {
    .name = "transformer_generator",
    .help = "A transformer that attends to an encoder's states and writes one token at a time.",
    .keys = (const et_key[]){ET_WIDTH_KEY("d_model", 256, "The width of a step."),
                             DEPTH_KEY(2, "How many blocks."),
                             ET_WIDTH_KEY("num_heads", 8, "The heads of attention, which share `d_model`."),
                             ET_WIDTH_KEY("ffn_size", 1024, "The width inside a feed-forward layer."),
                             ET_DROPOUT_KEY("dropout", 0.1),
                             {"norm_first", ET_KEY_BOOL, .fallback = "false",
                              .help = "Normalises before each sublayer instead of after it."},
                             {"tie_embeddings", ET_KEY_BOOL, .fallback = "true",
                              .help = "The tokens' vectors are also the last layer's weights."},
                             {0}},
    .includes = ET_SCHEMAS(&search_schema),
};

static const et_schema t5_schema = {
    .name = "t5",
    .help = "The pretrained decoder of an input's T5, whose keys give its shape and dropout.",
    .includes = ET_SCHEMAS(&search_schema),
};

static const et_schema tagger_schema = {
    .name = "tagger",
    .help = "A token for each step of an input.",
    .keys = (const et_key[]){{"use_attention", ET_KEY_BOOL, .fallback = "false",
                              .help = "Whether the steps first attend to one another."},
                             ET_WIDTH_KEY("attention_embedding_size", 256, "The width of that attention."),
                             ET_WIDTH_KEY("attention_num_heads", 8, "Its heads."),
                             {"use_bias", ET_KEY_BOOL, .fallback = "true",
                              .help = "Whether the last layer has a bias."},
                             {0}},
    .includes = ET_SCHEMAS(&common_schema),
    .ignored = "max_sequence_length",
    .idle = ET_IDLE({"attention_embedding_size attention_num_heads", "use_attention=false"}),
};

#define TOKEN_DECODER(type, ...)                                                                             \
    const et_schema et_##type##_decoder_schema = {                                                           \
        .name = #type " decoder",                                                                            \
        .variants = ET_SCHEMAS(&recurrent_schema, &transformer_schema, __VA_ARGS__),                         \
        .default_variant = "generator"}
TOKEN_DECODER(sequence, &tagger_schema);
TOKEN_DECODER(text, &t5_schema, &tagger_schema);

/* ---- Shared parts ---- */

static const json_t *config_of(const et_output *output) {
    return et_get(output->config, "decoder");
}

static int64_t width_or(const json_t *config, const char *key, int64_t fallback) {
    return et_is_chosen(config, key) ? et_get_int(config, key) : fallback;
}

static et_value project(et_builder *builder, et_value x, int64_t width, bool has_bias) {
    return et_build_linear(builder, x,
                           (et_linear){width, ET_INIT_FAN_IN_UNIFORM, ET_INIT_ZEROS, .has_bias = has_bias});
}

/* LAYER.NAME */
static et_value linear(et_builder *builder, const char *name, et_value x, int64_t width) {
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.%s", owner, name);
    x = project(builder, x, width, true);
    builder->graph->layer = owner;
    return x;
}

static bool heads_fit(et_builder *builder, const json_t *config, const char *heads, const char *width) {
    if (et_get_int(config, width) % et_get_int(config, heads) == 0) return true;
    et_build_refuse(builder, "%s is %lld, which does not divide the %s of %lld", heads,
                    (long long)et_get_int(config, heads), width, (long long)et_get_int(config, width));
    return false;
}

et_sequence et_merge_inputs(et_builder *builder, et_value vector, et_sequence states, et_initializer map) {
    if (vector == ET_NO_VALUE) return states;
    et_sequence single = {vector, et_build_even_packing(builder, 1)};
    if (!states.packing) return single;
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.vector", owner);
    vector = et_build_linear(
        builder, vector,
        (et_linear){et_build_width(builder, states.values), map, ET_INIT_ZEROS, .has_bias = true});
    builder->graph->layer = owner;
    /* Attention to a single step repeats it for each query. */
    et_value repeated = ET_APPLY(builder->graph, &et_op_attend, &(et_attend_attrs){.heads = 1}, states.values,
                                 states.packing->offsets, vector, single.packing->offsets);
    return (et_sequence){ET_APPLY(builder->graph, &et_op_add, NULL, states.values, repeated), states.packing};
}

et_context et_new_context(et_builder *builder, int count, const et_packing *packing) {
    et_value *values = et_graph_alloc(builder->graph, (size_t)count, sizeof *values);
    return (et_context){values, values ? count : 0, packing};
}

/* ---- The recurrent generator. Its context is the first state, and with attention a memory. ---- */

static et_context prepare_recurrent(et_builder *builder, const et_output *output, et_value vector,
                                    et_sequence states) {
    const json_t *config = config_of(output);
    bool attends = et_is_chosen(config, "attention");
    if (attends && !states.packing)
        et_build_refuse(builder, "attention needs an input with steps: a sequence, a text or a time series");
    if (et_is_chosen(config, "state_size"))
        vector = et_build_activation(
            builder, linear(builder, "first_state", vector, et_get_int(config, "state_size")), ET_TANH, 0);
    et_context context = et_new_context(builder, 1 + attends, attends ? states.packing : NULL);
    if (context.count > 0) context.values[0] = vector;
    if (context.count > 1)
        context.values[1] = et_build_memory(builder, states.values, et_build_width(builder, vector), true);
    return context;
}

static et_value advance_recurrent(et_builder *builder, const et_output *output, const et_context *context,
                                  et_token_cursor at) {
    const json_t *config = config_of(output);
    const char *owner = builder->graph->layer;
    double dropout = et_get_real(config, "dropout");
    int64_t tokens = output->feature->classes, width = et_build_width(builder, context->values[0]);
    et_recurrent layer = {(et_cell_kind)et_get_choice(config, "cell_type", ET_CELLS), .width = width};
    et_weight table = {"table", ET_SHAPE(ET_F32, tokens, width_or(config, "embedding_size", width)),
                       .initializer = ET_INIT_NORMAL};

    et_value x =
        et_build_token_embedding(builder, at.tokens, builder->steps, et_build_weight(builder, table), 1);
    for (int i = 0; i < et_get_int(config, "num_layers"); i++) {
        et_build_layer(builder, "%s.recurrent.%d", owner, i);
        x = et_build_activation(builder, x, ET_IDENTITY, dropout);
        x = et_decode_recurrent(builder, at, x, layer, context->values[0]);
    }
    builder->graph->layer = owner;
    if (context->packing) {
        et_value seen =
            et_decode_memory(builder, at, x, (et_memory){.steps = {context->values[1], context->packing}},
                             (et_attention){.heads = 1});
        x = linear(builder, "attention", ET_APPLY(builder->graph, &et_op_concat, NULL, x, seen), width);
    }
    x = et_build_activation(builder, x, context->packing ? ET_TANH : ET_IDENTITY, dropout);
    return project(builder, x, tokens, true);
}

/* ---- The transformer. Its context is the positions' codes, and a memory for each block. ---- */

static et_context prepare_transformer(et_builder *builder, const et_output *output, et_value vector,
                                      et_sequence states) {
    const json_t *config = config_of(output);
    const char *owner = builder->graph->layer;
    int64_t width = et_get_int(config, "d_model"),
            places = ET_MAX(output->feature->longest, output->most_tokens);
    if (!heads_fit(builder, config, "num_heads", "d_model")) return (et_context){0};
    et_sequence memory = et_merge_inputs(builder, vector, states, ET_INIT_FAN_IN_UNIFORM);
    if (et_build_width(builder, memory.values) != width)
        memory.values = linear(builder, "states", memory.values, width);

    et_context context = et_new_context(builder, 1 + (int)et_get_int(config, "num_layers"), memory.packing);
    if (context.count > 0) context.values[0] = ET_APPLY(builder->graph, &et_op_waves, &places, memory.values);
    for (int i = 1; i < context.count; i++) {
        et_build_layer(builder, "%s.blocks.%d.cross_attention", owner, i - 1);
        context.values[i] = et_build_memory(builder, memory.values, width, true);
    }
    builder->graph->layer = owner;
    return context;
}

static et_value advance_transformer(et_builder *builder, const et_output *output, const et_context *context,
                                    et_token_cursor at) {
    const json_t *config = config_of(output);
    const char *owner = builder->graph->layer;
    int64_t tokens = output->feature->classes, width = et_get_int(config, "d_model");
    double dropout = et_get_real(config, "dropout");
    et_transformer t = {.heads = et_get_int(config, "num_heads"),
                        .inner_width = et_get_int(config, "ffn_size"),
                        .activation = ET_RELU,
                        .dropout = dropout,
                        .inner_dropout = dropout,
                        .norm_first = et_get_bool(config, "norm_first")};
    /* Values of variance 1 / width: scaled for a step's input, and unscaled in its scores, they give 1. */
    et_value table =
        et_build_weight(builder, (et_weight){"table", ET_SHAPE(ET_F32, tokens, width), ET_INIT_XAVIER_NORMAL,
                                             .fan_in = width, .fan_out = width});

    et_value x = et_build_token_embedding(builder, at.tokens, builder->steps, table, sqrtf((float)width));
    x = et_build_activation(builder, et_decode_positions(builder, at, x, context->values[0]), ET_IDENTITY,
                            dropout);
    for (int i = 1; i < context->count; i++) {
        et_build_layer(builder, "%s.blocks.%d", owner, i - 1);
        x = et_decode_block(builder, at, x, (et_memory){.steps = {context->values[i], context->packing}}, &t,
                            (et_attention){t.heads, .dropout = dropout});
    }
    builder->graph->layer = owner;
    x = et_build_closing_norm(builder, x, &t);
    if (!et_get_bool(config, "tie_embeddings")) return project(builder, x, tokens, true);
    et_weight bias = {"bias", ET_SHAPE(ET_F32, tokens), .initializer = ET_INIT_ZEROS};
    return ET_APPLY(builder->graph, &et_op_dense_transposed, NULL, x, table, et_build_weight(builder, bias));
}

const et_generator *et_generator_of(const et_output *output) {
    static const et_generator recurrent = {prepare_recurrent, advance_recurrent, .starts_from_vector = true};
    static const et_generator transformer = {.prepare = prepare_transformer, .advance = advance_transformer};
    const json_t *config = config_of(output);
    if (et_text_is(config, "type", tagger_schema.name)) return NULL;
    if (et_text_is(config, "type", t5_schema.name)) return &et_t5_generator;
    return et_text_is(config, "type", recurrent_schema.name) ? &recurrent : &transformer;
}

/* ---- The tagger ---- */

et_value et_build_tagger(et_builder *builder, const et_output *output, et_value vector, et_sequence states) {
    const json_t *config = config_of(output);
    et_value x = et_merge_inputs(builder, vector, states, ET_INIT_FAN_IN_UNIFORM).values;
    if (et_get_bool(config, "use_attention") &&
        heads_fit(builder, config, "attention_num_heads", "attention_embedding_size")) {
        int64_t width = et_get_int(config, "attention_embedding_size");
        et_attend_attrs attrs = {.heads = et_get_int(config, "attention_num_heads")};
        x = linear(builder, "attention.in", x, 3 * width);
        x = ET_APPLY(builder->graph, &et_op_attend, &attrs, x, states.packing->offsets);
        x = linear(builder, "attention.out", x, width);
    }
    return project(builder, x, output->feature->classes, et_get_bool(config, "use_bias"));
}
