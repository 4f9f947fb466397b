#include "model/combiners.h"

#include "model/stack.h"
#include "model/tabnet.h"
#include "model/transformers.h"

#define RESIDUAL_KEY                                                                                         \
    {                                                                                                        \
        "residual", ET_KEY_BOOL, .fallback = "false",                                                        \
                                 .help = "Adds a layer's input to its output where their widths agree."      \
    }

static const et_schema concat_schema = {
    .name = "concat",
    .help = "The encoders' outputs side by side, then dense layers.",
    .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 0), RESIDUAL_KEY, {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
};

static const et_schema tabm_schema = {
    .name = "tabm",
    .help =
        "An ensemble whose members share their dense layers. Each has its own scaling of the input, its own "
        "last layer and its own loss, and their predictions are averaged.",
    .keys = (const et_key[]){{"num_members", ET_KEY_INT, .fallback = "8", .min = 1, .max = 1024,
                              .help = "The size of the ensemble."},
                             ET_LAYER_COUNT_KEY("num_fc_layers", 2),
                             RESIDUAL_KEY,
                             ET_WIDTH_KEY("output_size", 128, "The width of a layer."),
                             ET_DROPOUT_KEY("dropout", 0.1),
                             ET_INITIALIZER_KEY("weights_initializer", fan_in_uniform,
                                                "The first values of a layer's weights."),
                             ET_INITIALIZER_KEY("bias_initializer", fan_in_uniform,
                                                "The first values of a layer's bias."),
                             {0}},
    .includes = ET_SCHEMAS(&et_stack_schema),
};

const et_schema et_combiner_schema = {
    .name = "combiner",
    .variants = ET_SCHEMAS(&concat_schema, &tabm_schema, &et_tabnet_schema, &et_transformer_combiner_schema,
                           &et_ft_transformer_schema),
    .default_variant = "tabm",
    .ignored = "flatten_inputs num_ensemble_members",
    .unsupported = "batch_ensemble=false",
    .unsupported_variants = "tabtransformer project_aggregate comparator sequence "
                            "sequence_concat cross_attention perceiver gated_fusion hypernetwork tabpfn_v2",
};

static et_value into_members(et_builder *builder, et_value x, int64_t members) {
    et_weight scale = {"member_scale", ET_SHAPE(ET_F32, members, et_build_width(builder, x)),
                       .initializer = ET_INIT_NORMAL};
    return ET_APPLY(builder->graph, &et_op_member_scale, NULL, x, et_build_weight(builder, scale));
}

static bool has_layers(const json_t *config) {
    return !et_text_is(config, "type", concat_schema.name) || et_get_int(config, "num_fc_layers") > 0 ||
           json_array_size(et_get(config, "fc_layers")) > 0;
}

et_value et_build_combiner(et_builder *builder, et_value inputs) {
    const json_t *config = et_get(builder->model->config, "combiner");
    et_build_layer(builder, "combiner");
    if (builder->model->has_token_outputs && et_text_is(config, "type", tabm_schema.name))
        return et_build_refuse(builder,
                               "an ensemble cannot feed a sequence or a text; set combiner.type to concat");
    if (inputs == ET_NO_VALUE && has_layers(config))
        return et_build_refuse(builder,
                               "every encoder's reduce_output is null, which leaves nothing to combine; "
                               "use the type concat, without layers");
    if (inputs == ET_NO_VALUE) return ET_NO_VALUE;
    if (et_text_is(config, "type", et_tabnet_schema.name)) return et_build_tabnet(builder, inputs, config);
    if (et_text_is(config, "type", et_transformer_combiner_schema.name))
        return et_build_transformer_combiner(builder, config);
    if (et_text_is(config, "type", et_ft_transformer_schema.name))
        return et_build_ft_transformer(builder, config);
    if (et_text_is(config, "type", tabm_schema.name))
        inputs = into_members(builder, inputs, et_get_int(config, "num_members"));
    return et_build_stack(builder, inputs, config, "num_fc_layers", "");
}
