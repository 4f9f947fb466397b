#include "model/sequence_rnn.h"

#include "model/recurrent_layers.h"
#include "model/sequence_cnn.h"

#define DEPTH_KEY(name)                                                                                      \
    {                                                                                                        \
        name, ET_KEY_INT, .fallback = "1", .min = 1, .max = ET_MAX_LAYERS,                                   \
                          .help = "How many recurrent layers."                                               \
    }

static const et_schema recurrent_keys = {
    .name = "recurrent layers",
    .keys = (const et_key[]){{"cell_type", ET_KEY_CHOICE, .fallback = "rnn", .choices = ET_CELLS,
                              .help = "The kind of cell."},
                             ET_WIDTH_KEY("state_size", 256, "The width of each direction's state."),
                             {"bidirectional", ET_KEY_BOOL, .fallback = "false",
                              .help = "Whether each layer also reads from the end."},
                             {"recurrent_dropout", ET_KEY_REAL, ET_KEY_BELOW_MAX, "0", .max = 1,
                              .help = "The dropout between one recurrent layer and the next."},
                             {"activation", ET_KEY_CHOICE, .fallback = "tanh", .choices = "tanh",
                              .unsupported = ET_ACTIVATIONS, .help = "The cells' activation."},
                             ET_REDUCE_KEY(last),
                             ET_LAYER_COUNT_KEY("num_fc_layers", 0),
                             {"fc_activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu",
                              .choices = ET_ACTIVATIONS, .help = "What follows a dense layer."},
                             ET_DROPOUT_KEY("fc_dropout", 0),
                             {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
    .ignored = "unit_forget_bias recurrent_initializer",
    .unsupported = "recurrent_activation=sigmoid",
    .idle = ET_IDLE({"output_size fc_activation fc_dropout", ET_WITHOUT_DENSE_LAYERS},
                    {"recurrent_dropout", "num_layers=1 num_rec_layers=1"}),
};

const et_schema et_rnn_schema = {
    .name = "rnn",
    .keys = (const et_key[]){DEPTH_KEY("num_layers"), {0}},
    .includes = ET_SCHEMAS(&recurrent_keys),
    .idle = ET_IDLE({"norm norm_params bias_initializer", ET_WITHOUT_DENSE_LAYERS}),
};

const et_schema et_cnnrnn_schema = {
    .name = "cnnrnn",
    .keys = (const et_key[]){DEPTH_KEY("num_rec_layers"),
                             {"filter_size", ET_KEY_INT, .fallback = "5", .min = 1, .max = 1 << 16,
                              .help = "The steps that a filter reads."},
                             {"pool_size", ET_KEY_INT, ET_KEY_NULLABLE, "2", .min = 1, .max = 1 << 16,
                              .help = "The steps in a window of pooling; null for no pooling."},
                             {"conv_activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu",
                              .choices = ET_ACTIVATIONS, .help = "What follows a convolution."},
                             ET_DROPOUT_KEY("conv_dropout", 0),
                             {0}},
    .includes = ET_SCHEMAS(&recurrent_keys, &et_conv_stack_schema),
    .idle = ET_IDLE({"pool_size", ET_WITH_OWN_CONVOLUTIONS}),
};

static et_sequence recurrent_stack(et_builder *builder, const json_t *config, et_sequence input,
                                   int64_t depth) {
    const char *owner = builder->graph->layer;
    double dropout = et_get_real(config, "recurrent_dropout");
    et_recurrent layer = {(et_cell_kind)et_get_choice(config, "cell_type", ET_CELLS),
                          et_get_int(config, "state_size"), .without_bias = !et_get_bool(config, "use_bias")};
    et_recurrent reverse = layer;
    reverse.reversed = true;
    et_value x = input.values;
    builder->steps = input.packing;
    for (int i = 0; i < depth; i++) {
        et_build_layer(builder, "%s.rnn.%d", owner, i);
        x = et_build_activation(builder, x, ET_IDENTITY, i ? dropout : 0);
        et_value states = et_build_recurrent(builder, x, layer, NULL);
        if (et_get_bool(config, "bidirectional")) {
            et_build_layer(builder, "%s.rnn.%d.reverse", owner, i);
            et_value reversed = et_build_recurrent(builder, x, reverse, NULL);
            states = ET_APPLY(builder->graph, &et_op_concat, NULL, states, reversed);
        }
        x = states;
    }
    return (et_sequence){x, input.packing};
}

et_sequence et_build_rnn(et_builder *builder, const json_t *config, et_sequence input) {
    return recurrent_stack(builder, config, input, et_get_int(config, "num_layers"));
}

et_sequence et_build_cnnrnn(et_builder *builder, const json_t *config, et_sequence input) {
    input = et_build_conv_stack(builder, config, input, "[{\"pool_size\": 3}, {\"pool_size\": null}]");
    return recurrent_stack(builder, config, input, et_get_int(config, "num_rec_layers"));
}
