#include "model/recurrent_layers.h"

static et_value weight(et_builder *builder, const char *name, et_shape shape, int64_t width) {
    return et_build_weight(builder, (et_weight){name, shape, ET_INIT_FAN_IN_UNIFORM, .fan_in = width});
}

et_value et_build_recurrent(et_builder *builder, et_value x, et_recurrent layer, et_recurrent_state *state) {
    int64_t width = layer.width, gates = et_gate_count(layer.cell) * width;
    et_value w = weight(builder, "weight", ET_SHAPE(ET_F32, et_build_width(builder, x), gates), width);
    et_value bias =
        layer.without_bias ? ET_NO_VALUE : weight(builder, "bias", ET_SHAPE(ET_F32, gates), width);
    et_value recurrent = weight(builder, "recurrent_weight", ET_SHAPE(ET_F32, width, gates), width);
    et_value recurrent_bias = layer.cell == ET_CELL_GRU && !layer.without_bias
                                  ? weight(builder, "recurrent_bias", ET_SHAPE(ET_F32, gates), width)
                                  : ET_NO_VALUE;

    et_recur_attrs attrs = {layer.cell, layer.reversed, .forward_only = !builder->training};
    et_recurrent_state first = state ? *state : (et_recurrent_state){0};
    et_value projected = ET_APPLY(builder->graph, &et_op_dense, NULL, x, w, bias);
    const et_node *node = ET_NODE(builder->graph, &et_op_recur, &attrs, projected, recurrent,
                                  builder->steps ? builder->steps->offsets : ET_NO_VALUE, first.hidden,
                                  layer.cell == ET_CELL_LSTM ? first.cell : ET_NO_VALUE, recurrent_bias);
    if (state) *state = (et_recurrent_state){node->outputs[1], node->outputs[2]};
    return node->outputs[0];
}
