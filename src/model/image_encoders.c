#include "model/image_encoders.h"

#include "model/image_stack.h"
#include "model/pretrained/encoder.h"

#define CHANNELS_KEY                                                                                         \
    {                                                                                                        \
        "out_channels", ET_KEY_INT, .fallback = "64", .min = 1, .max = 1024,                                 \
                                    .help = "The filters of the first layer. All others are in proportion."  \
    }
#define IMAGE_SIZE_KEYS "height width num_channels"

/* Layers from pixels to the last map, which add the earlier maps to the pyramid. */
typedef et_value image_layers(et_builder *builder, const json_t *config, et_value x, et_pyramid *pyramid);

static et_value average_of(et_builder *builder, const json_t *config, const et_feature *feature,
                           image_layers *layers) {
    const char *owner = builder->graph->layer;
    et_pyramid *pyramid = et_build_pyramid(builder, feature);
    if (!pyramid) return ET_NO_VALUE;
    pyramid->bottom = layers(builder, config, pyramid->bottom, pyramid);
    builder->graph->layer = owner;
    return pyramid->average = et_build_global_average(builder, pyramid->bottom);
}

/* ---- ResNet ---- */

const et_resnet_variant et_resnet_variants[] = {{18, {2, 2, 2, 2}, false},  {34, {3, 4, 6, 3}, false},
                                                {50, {3, 4, 6, 3}, true},   {101, {3, 4, 23, 3}, true},
                                                {152, {3, 8, 36, 3}, true}, {0}};

const et_resnet_variant *et_resnet_variant_of(const json_t *config) {
    const et_resnet_variant *variant = et_resnet_variants;
    while (variant->depth && variant->depth != et_get_int(config, "model_variant")) variant++;
    return variant->depth ? variant : NULL;
}

/* Enters the layer `owner`.`name`, to which the norm that follows belongs too. */
static et_value resnet_filters(et_builder *builder, et_value x, const char *owner, const char *name,
                               et_filters filters) {
    et_build_layer(builder, "%s.%s", owner, name);
    filters.by_fan_out = true;
    return et_build_filters(builder, x, filters);
}

static et_value normed_relu(et_builder *builder, et_value x) {
    return et_build_normed_activation(builder, x, et_image_batch_norm, ET_RELU, 0);
}

static et_value residual_block(et_builder *builder, et_value x, int64_t channels, int64_t stride,
                               bool bottleneck) {
    const char *block = builder->graph->layer;
    int64_t outputs = bottleneck ? 4 * channels : channels;
    et_value shortcut = x;
    if (stride > 1 || et_build_width(builder, x) != outputs) {
        shortcut = resnet_filters(builder, x, block, "downsample", et_square_filters(outputs, 1, stride));
        shortcut = et_build_norm(builder, shortcut, et_image_batch_norm);
    }
    if (bottleneck)
        x = normed_relu(builder,
                        resnet_filters(builder, x, block, "conv1", et_square_filters(channels, 1, 1)));
    x = normed_relu(builder, resnet_filters(builder, x, block, bottleneck ? "conv2" : "conv1",
                                            et_square_filters(channels, 3, stride)));
    x = resnet_filters(builder, x, block, bottleneck ? "conv3" : "conv2",
                       et_square_filters(outputs, bottleneck ? 1 : 3, 1));
    return et_build_normed_residual(builder, x, et_image_batch_norm, shortcut);
}

static et_value resnet_layers(et_builder *builder, const json_t *config, et_value x, et_pyramid *pyramid) {
    const char *owner = builder->graph->layer;
    int64_t channels = et_get_int(config, "out_channels");
    const et_resnet_variant *variant = et_resnet_variant_of(config);
    if (!variant) return et_build_refuse(builder, "model_variant: the choices are 18, 34, 50, 101 and 152");
    if (!et_get_bool(config, "use_pretrained")) {
        if (!et_get_bool(config, "trainable"))
            return et_build_refuse(builder,
                                   "trainable: only pretrained weights can be frozen; set use_pretrained");
        et_notice(builder->notices, "%s starts from random weights, not from pretrained ones", owner);
    }
    x = normed_relu(builder, resnet_filters(builder, x, owner, "conv1", et_square_filters(channels, 7, 2)));
    for (int stage = 0; stage < ET_RESNET_STAGES; stage++) {
        et_pyramid_add(pyramid, (struct et_level){.map = x});
        if (stage == 0)
            x = et_build_pool(builder, x, &et_op_max_pool,
                              (et_pool_attrs){.down = {3, 2, 1}, .across = {3, 2, 1}}, NULL);
        for (int block = 0; block < variant->blocks[stage]; block++) {
            et_build_layer(builder, "%s.layer%d.%d", owner, stage + 1, block);
            x = residual_block(builder, x, channels << stage, stage && !block ? 2 : 1, variant->bottlenecks);
        }
    }
    return x;
}

et_value et_build_resnet(et_builder *builder, const json_t *config, const et_feature *feature) {
    return average_of(builder, config, feature, resnet_layers);
}

static et_value resnet(et_builder *builder, const json_t *config, et_group group) {
    if (et_get_bool(config, "use_pretrained")) return et_build_pretrained(builder, config, group);
    return et_build_resnet(builder, config, group.features[0]);
}

static const et_encoder resnet_encoder = {
    {.name = "resnet",
     .help = "torchvision's ResNet up to its global average, from random or pretrained weights.",
     .keys =
         (const et_key[]){
             {"model_variant", ET_KEY_INT, .fallback = "50", .min = 18, .max = 152,
              .help = "The depth: 18, 34, 50, 101 or 152."},
             CHANNELS_KEY,
             {"use_pretrained", ET_KEY_BOOL, .fallback = "false",
              .help = "Starts from pretrained weights, by default timm's for the depth. Naming a checkpoint "
                      "implies it."},
             {"pretrained_model_name_or_path", ET_KEY_TEXT, ET_KEY_NULLABLE,
              .help =
                  "A name on the Hugging Face hub, or a folder. It sets the depth and the preprocessing."},
             {"trainable", ET_KEY_BOOL, .fallback = "true",
              .help = "False freezes pretrained weights and their batch statistics."},
             {"model_type", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = "resnet timm",
              .help = "Whose names the checkpoint has, transformers' or timm's. It is read from there."},
             {0}},
     .aliases = "resnet_size=model_variant",
     .ignored = IMAGE_SIZE_KEYS " model_cache_dir saved_weights_in_checkpoint",
     .idle = ET_IDLE({"model_type", "use_pretrained=false"})},
    .encode = resnet,
};

/* ---- U-Net and SegNet ---- */

static et_value unet_layers(et_builder *builder, const json_t *config, et_value x, et_pyramid *pyramid) {
    const char *owner = builder->graph->layer;
    for (int level = 0;; level++) {
        et_build_layer(builder, "%s.down.%d", owner, level);
        for (int i = 0; i < 2; i++)
            x = et_build_plain_layer(builder, x, i, et_get_int(config, "out_channels") << level,
                                     et_is_chosen(config, "conv_norm"));
        if (level == et_get_int(config, "stack_depth")) return x;
        et_pyramid_add(pyramid, (struct et_level){.map = x});
        x = et_build_pool(builder, x, &et_op_max_pool, et_halving(et_map_shape(builder, x)), NULL);
    }
}

static et_value unet(et_builder *builder, const json_t *config, et_group group) {
    return average_of(builder, config, group.features[0], unet_layers);
}

static const et_encoder unet_encoder = {
    {.name = "unet",
     .help = "U-Net's way down: pairs of convolutions, with twice the channels after each pool.",
     .keys = (const et_key[]){{"stack_depth", ET_KEY_INT, .fallback = "4", .min = 1, .max = ET_MAX_LEVELS,
                               .help = "How many pools."},
                              CHANNELS_KEY,
                              ET_PLAIN_NORM_KEY,
                              {0}},
     .ignored = IMAGE_SIZE_KEYS},
    .encode = unet,
};

static et_value segnet_layers(et_builder *builder, const json_t *config, et_value x, et_pyramid *pyramid) {
    const char *owner = builder->graph->layer;
    for (int stage = 0; stage < 5; stage++) {
        struct et_level level = {.convolutions = stage < 2 ? 2 : 3};
        et_build_layer(builder, "%s.down.%d", owner, stage);
        for (int i = 0; i < level.convolutions; i++)
            x = et_build_plain_layer(builder, x, i, et_get_int(config, "out_channels") << ET_MIN(stage, 3),
                                     true);
        level.map = x;
        x = et_build_pool(builder, x, &et_op_max_pool, et_halving(et_map_shape(builder, x)), &level.places);
        et_pyramid_add(pyramid, level);
    }
    return x;
}

static et_value segnet(et_builder *builder, const json_t *config, et_group group) {
    return average_of(builder, config, group.features[0], segnet_layers);
}

static const et_encoder segnet_encoder = {
    {.name = "segnet",
     .help =
         "VGG-16's 13 convolutions with batch norms, and five pools that remember where each maximum was.",
     .keys = (const et_key[]){CHANNELS_KEY, {0}},
     .ignored = IMAGE_SIZE_KEYS},
    .encode = segnet,
};

/* ---- The choice ---- */

const et_schema et_image_encoder_schema = {
    .name = "image encoder",
    .variants = ET_SCHEMAS(&et_image_stack_encoder.schema, &resnet_encoder.schema, &unet_encoder.schema,
                           &segnet_encoder.schema),
    .default_variant = "stacked_cnn",
    .unsupported_variants =
        "mlp_mixer vit alexnet convnext densenet efficientnet googlenet inceptionv3 maxvit mnasnet "
        "mobilenetv2 mobilenetv3 regnet resnext shufflenet_v2 squeezenet swin_transformer vgg "
        "wide_resnet timm _resnet_legacy _vit_legacy",
};
