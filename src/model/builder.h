/* What encoders, combiners and decoders build with. Each is one function from config to graph. The first
 * build of a model declares the weights that these functions ask for, and later builds find them by name.
 * Errors stay in the graph's status. */
#ifndef ET_MODEL_BUILDER_H
#define ET_MODEL_BUILDER_H

#include "model/model.h"

typedef struct {
    et_value values; /* [capacity, width] */
    const et_packing *packing;
} et_sequence;

/* What an input's encoder made. */
typedef struct {
    et_value vector;      /* [rows, width], shared by a group; none for an encoder that reduces nothing */
    int64_t first, width; /* this feature's columns of it */
    et_sequence states;   /* of a sequence, before they were reduced */
    const struct et_pyramid *pyramid; /* of an image, for a decoder of masks */
    et_value trunk;                   /* of a pretrained encoder: what et_stored holds */
} et_encoded;

typedef struct {
    const et_model *model;
    et_model *declaring;       /* the same model during its first build, otherwise NULL */
    const et_notices *notices; /* NULL after the first build */
    et_graph *graph;
    et_batch_layout *layout;
    int64_t rows;
    const int64_t *capacities; /* [model->packed_count]; NULL in the first build */
    bool training, narrows;
    bool frozen, borrows; /* the weights that are declared next */
    et_value draw, share;
    /* The packing of the next layers' values, for their dropout and batch statistics. NULL: they have no
     * steps. */
    const et_packing *steps;
    /* Not 0 while layers are built again for a tied feature: they find their weights, leave running
     * statistics alone, and draw other masks for each value of this. */
    int repeat;
    et_encoded *encoded; /* [inputs] */
    et_value *weights;   /* by index in the model; none for those not asked for */
    int next_weight;     /* where the search for a name starts */
    et_value penalty;    /* [1]: a loss of the model's own, reported with the first output's; or none */
    struct et_seed *seeds;
} et_builder;

/* Features that share an encoder's config, and so one tensor. */
typedef struct {
    const et_feature *const *features;
    int count;
} et_group;

/* Names the layer that the next nodes and weights belong to. The result lives as long as the graph. */
const char *et_build_layer(et_builder *builder, const char *format, ...) ET_PRINTF(2, 3);

/* The weight LAYER.NAME, where NAME is `weight.name`. */
et_value et_build_weight(et_builder *builder, et_weight weight);
/* Delivers this shard's part of the batch's value for a running statistic. Without a `part`, the shard votes
 * for the value as it is. */
void et_build_statistic(et_builder *builder, et_value statistic, et_value part);

/* A tensor [rows, columns] of the batch, with the group's features side by side. */
et_value et_build_fields(et_builder *builder, et_group group, et_field_kind kind);

/* [rows, height, width, channels] of ET_FIELD_PIXELS, or [rows, height, width] of ET_FIELD_MASK. */
et_value et_build_image_field(et_builder *builder, const et_feature *feature, et_field_kind kind);

/* These three never give NULL. */
const et_packing *et_build_packing(et_builder *builder, const et_feature *feature);
const et_packing *et_build_repacking(et_builder *builder, const et_packing *parent, et_length_rule rule);
const et_packing *et_build_even_packing(et_builder *builder, int64_t length);
/* [capacity, channels] of ET_FIELD_STEPS, or else [capacity]. The packing's rows are no longer than the
 * feature's. */
et_value et_build_packed_field(et_builder *builder, const et_feature *feature, const et_packing *packing,
                               et_field_kind kind);

/* The feature's stored outputs: [capacity, width], or [rows, width] with no packing. */
et_sequence et_build_stored_field(et_builder *builder, const et_feature *feature, const et_stored *stored);

/* The backward pass starts from `gradient`, which is the loss's for `value`. */
typedef struct et_seed {
    et_value value, gradient;
    struct et_seed *next;
} et_seed;
/* Gives the sum of a loss's `terms`, and seeds the backward pass with its gradient for `value`. */
et_value et_build_loss_sum(et_builder *builder, et_value terms, et_value value, et_value gradient);

/* Stops the build with a message about the config, after the layer's name. Gives ET_NO_VALUE. */
et_value et_build_refuse(et_builder *builder, const char *format, ...) ET_PRINTF(2, 3);

static inline et_encoded *et_encoded_of(const et_builder *builder, const et_feature *input) {
    return &builder->encoded[input - builder->model->features->inputs];
}

/* The present layer's dropout, which is none unless training, and the draw that goes with it. */
et_dropout et_build_dropout(const et_builder *builder, double rate);
static inline et_value et_build_draw(const et_builder *builder) {
    return builder->steps ? builder->steps->draw : builder->draw;
}

/* The activation, and while training, dropout. */
et_value et_build_activation(et_builder *builder, et_value x, et_activation kind, double dropout);

static inline int64_t et_build_width(const et_builder *builder, et_value value) {
    return et_width(et_shape_of(builder->graph, value));
}

#endif
