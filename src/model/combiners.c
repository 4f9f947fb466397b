#include "model/combiners.h"

#include "model/stack.h"
#include "model/tabnet.h"
#include "model/transformers.h"

#define RESIDUAL_KEY                                                                                         \
    {                                                                                                        \
        "residual", ET_KEY_BOOL, .fallback = "false",                                                        \
                                 .help = "Adds a layer's input to its output where their widths agree."      \
    }

static const et_idle idle_stack[] = {{"output_size dropout residual " ET_DENSE_KEYS, ET_WITHOUT_DENSE_LAYERS},
                                     {0}};

static et_value dense_layers(et_builder *builder, const json_t *config, et_value inputs) {
    return et_build_stack(builder, inputs, config, "num_fc_layers", "");
}

static const et_combiner concat = {
    {.name = "concat",
     .help = "The encoders' outputs side by side, then dense layers.",
     .keys = (const et_key[]){ET_LAYER_COUNT_KEY("num_fc_layers", 0), RESIDUAL_KEY, {0}},
     .includes = ET_SCHEMAS(&et_stack_schema),
     .idle = idle_stack},
    .combine = dense_layers,
};

static et_value ensemble(et_builder *builder, const json_t *config, et_value inputs) {
    et_shape shape = ET_SHAPE(ET_F32, et_get_int(config, "num_members"), et_build_width(builder, inputs));
    et_value scale =
        et_build_weight(builder, (et_weight){"member_scale", shape, .initializer = ET_INIT_NORMAL});
    return dense_layers(builder, config, ET_APPLY(builder->graph, &et_op_member_scale, NULL, inputs, scale));
}

static const et_combiner tabm = {
    {.name = "tabm",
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
     .idle = idle_stack},
    .combine = ensemble,
};

const et_schema et_combiner_schema = {
    .name = "combiner",
    .variants = ET_SCHEMAS(&concat.schema, &tabm.schema, &et_tabnet.schema, &et_transformer_combiner.schema,
                           &et_ft_transformer.schema),
    .default_variant = "tabm",
    .ignored = "flatten_inputs num_ensemble_members",
    .unsupported = "batch_ensemble=false",
    .unsupported_variants = "tabtransformer project_aggregate comparator sequence "
                            "sequence_concat cross_attention perceiver gated_fusion hypernetwork tabpfn_v2",
};

et_value et_build_combiner(et_builder *builder, et_value inputs) {
    const json_t *config = et_get(builder->model->config, "combiner");
    const et_combiner *combiner = (const et_combiner *)et_variant_of(&et_combiner_schema, config);
    et_build_layer(builder, "combiner");
    if (builder->model->has_token_outputs && combiner == &tabm)
        return et_build_refuse(builder,
                               "an ensemble cannot feed a sequence or a text; set combiner.type to concat");
    if (inputs == ET_NO_VALUE && (combiner != &concat || et_stack_depth(config, "num_fc_layers") > 0))
        return et_build_refuse(builder,
                               "every encoder's reduce_output is null, which leaves nothing to combine; "
                               "use the type concat, without layers");
    return inputs == ET_NO_VALUE ? ET_NO_VALUE : combiner->combine(builder, config, inputs);
}
