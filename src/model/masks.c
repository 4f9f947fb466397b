#include "model/masks.h"

#include "graph/ops/pixel_loss.h"
#include "graph/ops/reshape.h"
#include "model/image_layers.h"

#define UPSAMPLINGS "transposed nearest bilinear"
typedef enum {
    TRANSPOSED,
    NEAREST,
    BILINEAR
} upsampling;

static const et_schema unet_schema = {
    .name = "unet",
    .help = "Enlarges the encoder's last map level by level. Each level joins the encoder's map of its size "
            "and has two convolutions.",
    .keys =
        (const et_key[]){ET_PLAIN_NORM_KEY,
                         {"upsampling", ET_KEY_CHOICE, .fallback = "transposed", .choices = UPSAMPLINGS,
                          .help = "A transposed 2 x 2 convolution, or a 1 x 1 convolution and a resizing."},
                         {0}},
};

static const et_schema segnet_schema = {
    .name = "segnet",
    .help = "The `segnet` encoder's mirror, which puts values back where its pools found their maxima.",
};

const et_schema et_image_decoder_schema = {
    .name = "image decoder",
    .variants = ET_SCHEMAS(&unet_schema, &segnet_schema),
    .default_variant = "unet",
    .ignored = "input_size height width num_channels num_classes stack_depth fc_output_size fc_use_bias "
               "fc_weights_initializer fc_bias_initializer fc_norm fc_norm_params fc_activation fc_dropout",
    .unsupported = "num_fc_layers=0 fc_layers=null",
    .unsupported_variants = "segformer fpn",
};

static et_value biased_filters(et_builder *builder, et_value x, int64_t count, int64_t size) {
    et_filters filters = et_square_filters(count, size, 1);
    filters.has_bias = true;
    return et_build_filters(builder, x, filters);
}

/* Whatever the combiner adds to the image, such as other inputs, reaches every pixel of the bottom map. */
static et_value with_context(et_builder *builder, const et_pyramid *pyramid, et_value hidden) {
    if (hidden == pyramid->average) return pyramid->bottom;
    et_graph *graph = builder->graph;
    et_shape map = et_map_shape(builder, pyramid->bottom);
    et_value row = et_reshape(
        graph, hidden,
        ET_SHAPE(ET_F32, builder->rows, 1, 1, et_elements(et_shape_of(graph, hidden)) / builder->rows));
    et_build_layer(builder, "%s.context", graph->layer);
    row = et_build_linear(builder, row, (et_linear){.width = map.dims[3], .weights = ET_INIT_FAN_IN_UNIFORM});
    return ET_APPLY(graph, &et_op_add, NULL, pyramid->bottom,
                    et_build_resize(builder, row, (et_resize_attrs){map.dims[1], map.dims[2], false}));
}

static et_value unet_level(et_builder *builder, const json_t *config, et_value x, et_value skip) {
    upsampling how = (upsampling)et_get_choice(config, "upsampling", UPSAMPLINGS);
    et_shape shape = et_map_shape(builder, skip);
    x = how == TRANSPOSED ? et_build_doubling(builder, x, shape.dims[3])
                          : biased_filters(builder, x, shape.dims[3], 1);
    x = et_build_resize(builder, x, (et_resize_attrs){shape.dims[1], shape.dims[2], how != NEAREST});
    x = ET_APPLY(builder->graph, &et_op_concat, NULL, x, skip);
    for (int i = 0; i < 2; i++)
        x = et_build_plain_layer(builder, x, i, shape.dims[3], et_is_chosen(config, "conv_norm"));
    return x;
}

/* A level's last convolution narrows to the next level's channels. At the top, it is the one that scores. */
static et_value segnet_level(et_builder *builder, const et_pyramid *pyramid, int index, et_value x) {
    const struct et_level *level = &pyramid->levels[index];
    et_shape shape = et_map_shape(builder, level->map);
    et_pool_attrs windows = et_halving(shape);
    x = ET_APPLY(builder->graph, &et_op_unpool, &windows, x, level->places);
    int last = level->convolutions - 1;
    for (int i = 0; i < last; i++) x = et_build_plain_layer(builder, x, i, shape.dims[3], true);
    return index ? et_build_plain_layer(builder, x, last, et_build_width(builder, level[-1].map), true) : x;
}

static const et_pyramid *first_pyramid(const et_builder *builder) {
    for (int i = 0; i < builder->model->features->input_count; i++)
        if (builder->encoded[i].pyramid) return builder->encoded[i].pyramid;
    return NULL;
}

et_value et_build_mask_scores(et_builder *builder, const et_output *output, et_value hidden) {
    const char *owner = builder->graph->layer;
    const json_t *config = et_get(output->config, "decoder");
    const et_pyramid *pyramid = first_pyramid(builder);
    bool unpools = et_text_is(config, "type", segnet_schema.name);
    if (!pyramid) return et_build_refuse(builder, "a mask needs an image among the input features");
    if (unpools && pyramid->levels[0].places == ET_NO_VALUE)
        return et_build_refuse(builder,
                               "the segnet decoder needs the segnet encoder on the first image input");
    et_value x = with_context(builder, pyramid, hidden);
    for (int level = pyramid->count - 1; level >= 0; level--) {
        et_build_layer(builder, "%s.up.%d", owner, level);
        x = unpools ? segnet_level(builder, pyramid, level, x)
                    : unet_level(builder, config, x, pyramid->levels[level].map);
    }
    builder->graph->layer = owner;
    const et_feature *mask = output->feature;
    x = biased_filters(builder, x, mask->classes, unpools ? 3 : 1);
    return et_build_resize(builder, x, (et_resize_attrs){mask->image.height, mask->image.width, true});
}

et_value et_build_mask_predictions(et_builder *builder, et_value scores) {
    et_shape shape = et_map_shape(builder, scores);
    et_value pixels =
        et_reshape(builder->graph, scores, ET_SHAPE(ET_F32, et_height(&shape), et_width(&shape)));
    return ET_APPLY(builder->graph, &et_op_predict, &(et_link){ET_LINK_SOFTMAX}, pixels);
}

et_value et_build_mask_loss(et_builder *builder, const et_output *output, et_value scores) {
    et_value classes = et_build_image_field(builder, output->feature, ET_FIELD_MASK);
    et_value weights = et_build_fields(builder, (et_group){&output->feature, 1}, ET_FIELD_LOSS_WEIGHTS);
    const et_node *node = ET_NODE(builder->graph, &et_op_pixel_loss,
                                  &(et_pixel_loss_attrs){output->class_weights}, scores, classes, weights);
    return et_build_loss_sum(builder, node->outputs[0], scores, node->outputs[1]);
}
