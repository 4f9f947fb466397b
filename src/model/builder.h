/* What encoders, combiners and decoders build with. Each is one function from config to graph. The first
 * build of a model declares the weights that these functions ask for, and later builds find them in the same
 * order. Errors stay in the graph's status. */
#ifndef ET_MODEL_BUILDER_H
#define ET_MODEL_BUILDER_H

#include "model/model.h"

typedef struct {
    const et_model *model;
    et_model *declaring;       /* the same model during its first build, otherwise NULL */
    const et_notices *notices; /* NULL after the first build */
    et_graph *graph;
    et_batch_layout *layout;
    int64_t rows;
    bool training;
    et_value draw, share;
    et_value *weights; /* the value of each weight asked for so far */
    int weight_count;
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

/* The activation, and while training, dropout. */
et_value et_build_activation(et_builder *builder, et_value x, et_activation kind, double dropout);

static inline int64_t et_build_width(const et_builder *builder, et_value value) {
    return et_width(et_shape_of(builder->graph, value));
}

#endif
