#include "model/stack.h"

#include <stdio.h>

enum {
    KEY_BYTES = 64
};

const et_schema et_norm_params_schema = {
    .name = "norm_params",
    .help = "Settings of a batch or layer norm.",
    .keys = (const et_key[]){{"eps", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "1e-5", .max = 1,
                              .help = "Added to the variance."},
                             {"momentum", ET_KEY_REAL, .fallback = "0.1", .max = 1,
                              .help = "How far each step moves a batch norm's running statistics."},
                             {0}},
    .unsupported = "affine=true elementwise_affine=true track_running_stats=true virtual_batch_size",
};

/* clang-format off */
#define SIZE_KEY(prefix) ET_WIDTH_KEY(prefix "output_size", 256, "The width of a layer.")
#define LAYER_KEYS(prefix) \
    {prefix "activation", ET_KEY_CHOICE, ET_KEY_NULLABLE, "relu", .choices = ET_ACTIVATIONS, \
     .unsupported = ET_LACKING_ACTIVATIONS, .help = "What follows a layer."}, \
    ET_DROPOUT_KEY(prefix "dropout", 0), \
    {prefix "norm", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = ET_NORMS, .unsupported = "ghost", \
     .help = "Normalises before the activation. Batch statistics are per shard."}, \
    {prefix "norm_params", ET_KEY_SECTION, .schema = &et_norm_params_schema, .help = "Settings of the norm."}, \
    {prefix "use_bias", ET_KEY_BOOL, .fallback = "true", .help = "Whether a layer has a bias."}, \
    ET_INITIALIZER_KEY(prefix "weights_initializer", xavier_uniform, \
                       "The first values of a layer's weights."), \
    ET_INITIALIZER_KEY(prefix "bias_initializer", zeros, "The first values of a layer's bias.")
/* clang-format on */

static const et_schema layer_schema = {
    .name = "fc_layer",
    .help = "One dense layer. What it leaves out comes from the section around it.",
    .keys = (const et_key[]){SIZE_KEY(""), LAYER_KEYS(""), {0}},
    .ignored = "input_size input_rank",
    .idle = ET_IDLE(ET_IDLE_NORM_PARAMS),
};

#define LAYERS_KEY                                                                                           \
    {                                                                                                        \
        "fc_layers", ET_KEY_SECTION, ET_KEY_LIST | ET_KEY_NULLABLE | ET_KEY_SPARSE,                          \
            .schema = &layer_schema, .help = "The layers one by one, in place of a count."                   \
    }

#define IDLE_COUNT                                                                                           \
    { "num_fc_layers", "fc_layers!=null" }

static const et_idle prefixed_idle[] = {
    IDLE_COUNT,
    {"output_size fc_output_size fc_activation fc_dropout fc_norm fc_norm_params fc_use_bias "
     "fc_weights_initializer fc_bias_initializer",
     ET_WITHOUT_DENSE_LAYERS},
    {"fc_norm_params", "fc_norm=null norm=null"},
    {0},
};

const et_schema et_stack_schema = {
    .name = "dense stack",
    .keys = (const et_key[]){LAYERS_KEY, SIZE_KEY(""), LAYER_KEYS(""), {0}},
    .idle = ET_IDLE(IDLE_COUNT, ET_IDLE_NORM_PARAMS),
};
const et_schema et_prefixed_stack_schema = {
    .name = "decoder stack",
    .keys = (const et_key[]){LAYERS_KEY, SIZE_KEY("fc_"), LAYER_KEYS("fc_"), {0}},
    .idle = prefixed_idle,
};
const et_schema et_unsized_stack_schema = {
    .name = "encoder stack",
    .keys = (const et_key[]){LAYERS_KEY, LAYER_KEYS("fc_"), {0}},
    .idle = prefixed_idle,
};

/* The map that holds a setting, and in `key` its name there. */
static const json_t *locate(et_layer_keys keys, const char *name, char key[static KEY_BYTES]) {
    snprintf(key, KEY_BYTES, "%s%s", keys.prefix, name);
    if (!et_get(keys.own, name) && et_get(keys.stack, key)) return keys.stack;
    snprintf(key, KEY_BYTES, "%s", name);
    return et_get(keys.own, name) ? keys.own : keys.stack;
}

const json_t *et_layer_setting(et_layer_keys keys, const char *name) {
    char key[KEY_BYTES];
    return et_get(locate(keys, name, key), key);
}

int et_layer_choice(et_layer_keys keys, const char *name, const char *choices) {
    char key[KEY_BYTES];
    return et_get_choice(locate(keys, name, key), key, choices);
}

int64_t et_layer_int(et_layer_keys keys, const char *name) {
    return json_integer_value(et_layer_setting(keys, name));
}

static float norm_parameter(et_layer_keys keys, const char *name) {
    const json_t *own = et_get(et_get(keys.own, "norm_params"), name);
    keys.own = NULL;
    return (float)json_number_value(own ? own : et_get(et_layer_setting(keys, "norm_params"), name));
}

et_activation et_activation_setting(et_layer_keys keys) {
    return et_activation_of(et_layer_choice(keys, "activation", ET_ACTIVATIONS));
}

double et_dropout_setting(et_layer_keys keys) {
    return json_number_value(et_layer_setting(keys, "dropout"));
}

et_initializer et_initializer_setting(et_layer_keys keys, const char *name) {
    return (et_initializer)et_layer_choice(keys, name, ET_INITIALIZERS);
}

et_norm et_norm_setting(et_layer_keys keys) {
    return (et_norm){(et_norm_kind)et_layer_choice(keys, "norm", ET_NORMS), norm_parameter(keys, "eps"),
                     norm_parameter(keys, "momentum")};
}

et_value et_build_layer_end(et_builder *builder, et_value x, et_layer_keys keys) {
    return et_build_normed_activation(builder, x, et_norm_setting(keys), et_activation_setting(keys),
                                      et_dropout_setting(keys));
}

size_t et_stack_depth(const json_t *section, const char *count_key) {
    const json_t *listed = et_get(section, "fc_layers");
    return json_is_array(listed) ? json_array_size(listed) : (size_t)et_get_int(section, count_key);
}

static et_value linear(et_builder *builder, et_value x, et_layer_keys keys, int64_t members, int64_t width) {
    return et_build_linear(builder, x,
                           (et_linear){width, et_initializer_setting(keys, "weights_initializer"),
                                       et_initializer_setting(keys, "bias_initializer"),
                                       json_is_true(et_layer_setting(keys, "use_bias")), members});
}

et_value et_build_stack(et_builder *builder, et_value x, const json_t *section, const char *count_key,
                        const char *prefix) {
    const char *owner = builder->graph->layer;
    const json_t *listed = et_get(section, "fc_layers");
    size_t count = et_stack_depth(section, count_key);
    for (size_t i = 0; i < count; i++) {
        et_layer_keys keys = {json_array_get(listed, i), section, prefix};
        int64_t width = et_layer_int(keys, "output_size");
        et_build_layer(builder, "%s.fc.%zu", owner, i);
        et_value y = et_build_layer_end(builder, linear(builder, x, keys, 0, width), keys);
        bool residual = et_get_bool(section, "residual") && et_build_width(builder, x) == width;
        x = residual ? ET_APPLY(builder->graph, &et_op_add, NULL, y, x) : y;
    }
    builder->graph->layer = owner;
    return x;
}

et_value et_build_projection(et_builder *builder, et_value x, const json_t *section, int64_t width) {
    const et_shape *shape = et_shape_of(builder->graph, x);
    return linear(builder, x, (et_layer_keys){NULL, section, ""}, shape->rank == 3 ? shape->dims[1] : 0,
                  width);
}
