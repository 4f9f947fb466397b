/* Stacks of dense layers, as encoders, combiners and decoders all use them. */
#ifndef ET_MODEL_STACK_H
#define ET_MODEL_STACK_H

#include "model/layers.h"

enum {
    ET_MAX_LAYERS = 1000,
    ET_MAX_WIDTH = 1 << 20
};

/* The keys that describe each layer, with `fc_layers`. A section that includes one adds its own count of
 * layers. The second has the names that decoders use, such as `fc_output_size`. The third has those names
 * too, but leaves the width to the section's own `output_size`. */
extern const et_schema et_stack_schema, et_prefixed_stack_schema, et_unsized_stack_schema;

#define ET_LAYER_COUNT_KEY(name, count)                                                                      \
    {                                                                                                        \
        name, ET_KEY_INT, .fallback = #count, .max = ET_MAX_LAYERS,                                          \
                          .help = "How many dense layers, unless `fc_layers` lists them."                    \
    }
#define ET_WIDTH_KEY(name, width, text)                                                                      \
    { name, ET_KEY_INT, .fallback = #width, .min = 1, .max = ET_MAX_WIDTH, .help = (text) }
#define ET_DROPOUT_KEY(name, rate)                                                                           \
    {                                                                                                        \
        name, ET_KEY_REAL, ET_KEY_BELOW_MAX, #rate,                                                          \
            .max = 1, .help = "The share of values that training zeroes at random."                          \
    }
#define ET_INITIALIZER_KEY(name, choice, text)                                                               \
    {                                                                                                        \
        name, ET_KEY_CHOICE, .fallback = #choice, .choices = ET_INITIALIZERS,                                \
                             .unsupported = ET_LACKING_INITIALIZERS, .help = (text)                          \
    }

/* For rules of idle keys. Which keys only dense layers read depends on the section that includes the stack.
 */
#define ET_WITHOUT_DENSE_LAYERS "num_fc_layers=0 fc_layers=null"
#define ET_DENSE_KEYS "activation norm norm_params use_bias weights_initializer bias_initializer"
#define ET_IDLE_NORM_PARAMS                                                                                  \
    { "norm_params", "norm=null fc_norm=null conv_norm=null" }

extern const et_schema et_norm_params_schema;

/* A layer's settings: its own entry in a list of layers, or else the stack's key with the prefix, or else the
 * stack's key without it. `own` may be NULL. */
typedef struct {
    const json_t *own, *stack;
    const char *prefix;
} et_layer_keys;

const json_t *et_layer_setting(et_layer_keys keys, const char *name);
int et_layer_choice(et_layer_keys keys, const char *name, const char *choices);
int64_t et_layer_int(et_layer_keys keys, const char *name);
et_activation et_activation_setting(et_layer_keys keys);
double et_dropout_setting(et_layer_keys keys);
et_norm et_norm_setting(et_layer_keys keys); /* from `norm` and `norm_params` */
et_initializer et_initializer_setting(et_layer_keys keys, const char *name);

/* The norm, activation and dropout that follow a layer. */
et_value et_build_layer_end(et_builder *builder, et_value x, et_layer_keys keys);

/* The length of the section's `fc_layers`, or else its `count_key`. */
size_t et_stack_depth(const json_t *section, const char *count_key);

/* Layers LAYER.fc.0, LAYER.fc.1 and so on: linear, norm, activation, dropout. `count_key` names the section's
 * count of layers, and `prefix` is "" or "fc_". A true `residual` in the section adds a layer's input to its
 * output where the widths agree. */
et_value et_build_stack(et_builder *builder, et_value x, const json_t *section, const char *count_key,
                        const char *prefix);

/* One linear map, by the section's `use_bias`, `weights_initializer` and `bias_initializer`. An ensemble's
 * members each get their own. */
et_value et_build_projection(et_builder *builder, et_value x, const json_t *section, int64_t width);

#endif
