#include "model/layers.h"

#include "graph/ops/ghost_norm.h"
#include "graph/ops/resample.h"

et_activation et_activation_of(int choice) {
    int kind = ET_RELU + choice;
    return kind < ET_ACTIVATION_COUNT ? (et_activation)kind : kind == ET_ACTIVATION_COUNT ? ET_SILU : ET_ELU;
}

et_value et_build_linear(et_builder *builder, et_value x, et_linear linear) {
    int64_t inputs = et_build_width(builder, x), width = linear.width, members = linear.members;
    et_weight weight = {"weight",
                        members ? ET_SHAPE(ET_F32, members, inputs, width) : ET_SHAPE(ET_F32, inputs, width),
                        linear.weights, .fan_in = inputs, .fan_out = width};
    et_weight bias = {"bias", members ? ET_SHAPE(ET_F32, members, width) : ET_SHAPE(ET_F32, width),
                      linear.bias, .fan_in = inputs, .fan_out = width};
    et_value w = et_build_weight(builder, weight);
    et_value b = linear.has_bias ? et_build_weight(builder, bias) : ET_NO_VALUE;
    return ET_APPLY(builder->graph, &et_op_dense, NULL, x, w, b);
}

typedef struct {
    et_value scale, shift, mean, variance;
} norm_weights;

static bool spans_places(const et_builder *builder, et_value x) {
    const et_shape *shape = et_shape_of(builder->graph, x);
    if (builder->steps) return builder->steps->longest > 1;
    return shape->rank == 4 && shape->dims[1] * shape->dims[2] > 1;
}

static norm_weights weights_of(et_builder *builder, et_value x, et_norm norm) {
    et_shape shape = ET_SHAPE(ET_F32, et_build_width(builder, x));
    norm_weights own = {0};
    own.scale = et_build_weight(builder, (et_weight){"norm.weight", shape, .initializer = ET_INIT_ONES});
    own.shift = et_build_weight(builder, (et_weight){"norm.bias", shape, .initializer = ET_INIT_ZEROS});
    if (norm.kind == ET_LAYER_NORM) return own;
    et_weight statistic = {"norm.running_mean",
                           shape,
                           ET_INIT_ZEROS,
                           .is_statistic = true,
                           .momentum = norm.momentum,
                           .spans_places = spans_places(builder, x)};
    own.mean = et_build_weight(builder, statistic);
    statistic.name = "norm.running_var";
    statistic.initializer = ET_INIT_ONES;
    own.variance = et_build_weight(builder, statistic);
    return own;
}

/* Delivers a training norm's statistics, and gives its result. */
static et_value tracked(et_builder *builder, norm_weights own, const et_node *node) {
    bool informative =
        builder->graph->status == ET_OK &&
        et_height(et_shape_of(builder->graph, node->inputs[0])) > 1; /* one row has no variance */
    et_build_statistic(builder, own.mean, informative ? node->outputs[2] : ET_NO_VALUE);
    et_build_statistic(builder, own.variance, informative ? node->outputs[3] : ET_NO_VALUE);
    return node->outputs[0];
}

/* Only a batch norm takes a ReLU or a residual. */
static et_value normalise(et_builder *builder, et_value x, et_norm norm, bool relu, et_value residual) {
    if (norm.kind == ET_NO_NORM) return x;
    et_graph *graph = builder->graph;
    et_norm_attrs attrs = {norm.epsilon, relu};
    norm_weights own = weights_of(builder, x, norm);
    if (norm.kind == ET_LAYER_NORM)
        return ET_APPLY(graph, &et_op_layer_norm, &attrs, x, own.scale, own.shift);
    if (!builder->training)
        return ET_APPLY(graph, &et_op_batch_norm_frozen, &attrs, x, own.scale, own.shift, own.mean,
                        own.variance, residual);
    et_value offsets = builder->steps ? builder->steps->offsets : ET_NO_VALUE;
    return tracked(builder, own,
                   ET_NODE(graph, &et_op_batch_norm, &attrs, x, own.scale, own.shift, builder->share, offsets,
                           residual));
}

et_value et_build_norm(et_builder *builder, et_value x, et_norm norm) {
    return normalise(builder, x, norm, false, ET_NO_VALUE);
}

et_value et_build_normed_activation(et_builder *builder, et_value x, et_norm norm, et_activation kind,
                                    double dropout) {
    bool fuses = norm.kind == ET_BATCH_NORM && kind == ET_RELU;
    x = normalise(builder, x, norm, fuses, ET_NO_VALUE);
    return et_build_activation(builder, x, fuses ? ET_IDENTITY : kind, dropout);
}

et_value et_build_normed_residual(et_builder *builder, et_value x, et_norm norm, et_value residual) {
    return normalise(builder, x, norm, true, residual);
}

et_value et_build_ghost_norm(et_builder *builder, et_value x, et_norm norm, int64_t groups) {
    if (groups <= 1) return et_build_norm(builder, x, norm);
    et_ghost_attrs attrs = {groups, norm.epsilon};
    norm_weights own = weights_of(builder, x, norm);
    return tracked(
        builder, own,
        ET_NODE(builder->graph, &et_op_ghost_norm, &attrs, x, own.scale, own.shift, builder->share));
}

et_value et_build_pooled_norm(et_builder *builder, et_value x, et_norm norm) {
    et_norm_attrs attrs = {norm.epsilon, true};
    norm_weights own = weights_of(builder, x, norm);
    return tracked(
        builder, own,
        ET_NODE(builder->graph, &et_op_pooled_norm, &attrs, x, own.scale, own.shift, builder->share));
}
