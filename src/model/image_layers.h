/* Layers over images [rows, height, width, channels]. Their weights belong to the builder's present layer. */
#ifndef ET_MODEL_IMAGE_LAYERS_H
#define ET_MODEL_IMAGE_LAYERS_H

#include "graph/ops/convolution.h"
#include "graph/ops/resample.h"
#include "model/layers.h"

enum {
    ET_MAX_LEVELS = 8,
    ET_MAX_CHANNELS = 1 << 14
};

/* What an encoder's maps were before each shrinking, the largest first, and at the end. */
typedef struct et_pyramid {
    struct et_level {
        et_value map;
        et_value places;  /* of SegNet's pool; none for other encoders */
        int convolutions; /* SegNet's, at this level */
    } levels[ET_MAX_LEVELS];
    int count;
    et_value bottom;
    et_value average; /* of the bottom, if that is the encoder's whole output */
} et_pyramid;

/* Starts the feature's pyramid in `builder->encoded`, with its pixels at the bottom. NULL without memory. */
et_pyramid *et_build_pyramid(et_builder *builder, const et_feature *feature);
/* Keeps the largest levels, if there are too many. */
void et_pyramid_add(et_pyramid *pyramid, struct et_level level);

/* A copy, since the graph's values move as it grows. */
static inline et_shape et_map_shape(const et_builder *builder, et_value map) {
    return *et_shape_of(builder->graph, map);
}

typedef struct {
    int64_t filters, height, width;
    et_sliding down, across;
    bool has_bias;
    /* Kaiming's normal weights by the fan-out, as torchvision draws them, in place of PyTorch's default. */
    bool by_fan_out;
} et_filters;

/* Square and odd, with the padding that keeps the size at stride 1. */
et_filters et_square_filters(int64_t filters, int64_t size, int64_t stride);

/* `weight` [height, width, channels, filters] and `bias`. */
et_value et_build_filters(et_builder *builder, et_value x, et_filters filters);
/* Doubles the height and width by a transposed convolution: `weight` [2, 2, filters, channels] and `bias`. */
et_value et_build_doubling(et_builder *builder, et_value x, int64_t filters);

extern const et_norm et_image_batch_norm; /* with PyTorch's defaults */

#define ET_PLAIN_NORM_KEY                                                                                    \
    {                                                                                                        \
        "conv_norm", ET_KEY_CHOICE, ET_KEY_NULLABLE, "batch",                                                \
            .choices = "batch", .help = "The norm after each convolution. Without one, it has a bias."       \
    }

/* Layer LAYER.`index`: 3 x 3 filters, a batch norm or else a bias, and a ReLU. */
et_value et_build_plain_layer(et_builder *builder, et_value x, int index, int64_t filters, bool normed);

/* `op` is et_op_max_pool or et_op_average_pool. `places` may be NULL. */
et_value et_build_pool(et_builder *builder, et_value x, const et_op *op, et_pool_attrs windows,
                       et_value *places);
/* The windows that halve an image of this shape. */
et_pool_attrs et_halving(et_shape shape);

/* [rows, channels] */
et_value et_build_global_average(et_builder *builder, et_value x);
/* Gives x itself if it has that size. */
et_value et_build_resize(et_builder *builder, et_value x, et_resize_attrs size);

#endif
