#include "model/transformer_layers.h"

#include "graph/ops/position.h"

static et_value offsets_of(const et_packing *packing) {
    return packing ? packing->offsets : ET_NO_VALUE;
}

static et_value norm(et_builder *builder, et_value x) {
    return et_build_norm(builder, x, (et_norm){ET_LAYER_NORM, .epsilon = 1e-5F});
}

/* LAYER.NAME, and dropout with a mask of its own. */
static et_value linear(et_builder *builder, const char *name, et_value x, int64_t width, double dropout) {
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.%s", owner, name);
    x = et_build_linear(builder, x,
                        (et_linear){width, ET_INIT_FAN_IN_UNIFORM, ET_INIT_ZEROS, .has_bias = true});
    x = et_build_activation(builder, x, ET_IDENTITY, dropout);
    builder->graph->layer = owner;
    return x;
}

et_value et_build_sublayer_in(et_builder *builder, et_value x, const et_transformer *t, int64_t width) {
    return linear(builder, "in", t->norm_first ? norm(builder, x) : x, width, 0);
}

et_value et_build_sublayer_out(et_builder *builder, et_value x, et_value y, const et_transformer *t) {
    y = linear(builder, "out", y, et_build_width(builder, x), t->dropout);
    y = ET_APPLY(builder->graph, &et_op_add, NULL, y, x);
    return t->norm_first ? y : norm(builder, y);
}

static et_value attention(et_builder *builder, et_value x, et_sequence memory, const et_transformer *t,
                          bool causal) {
    int64_t width = et_build_width(builder, x);
    if (width % t->heads)
        return et_build_refuse(builder, "num_heads is %lld, which does not divide the width of %lld",
                               (long long)t->heads, (long long)width);
    et_attend_attrs attrs = {t->heads, .causal = causal,
                             .dropout = et_build_dropout(builder, t->inner_dropout)};
    et_value y = et_build_sublayer_in(builder, x, t, memory.packing ? width : 3 * width);
    y = ET_APPLY(builder->graph, &et_op_attend, &attrs, y, offsets_of(builder->steps), memory.values,
                 offsets_of(memory.packing), attrs.dropout.rate > 0 ? et_build_draw(builder) : ET_NO_VALUE);
    return et_build_sublayer_out(builder, x, y, t);
}

et_value et_build_self_attention(et_builder *builder, et_value x, const et_transformer *t, bool causal) {
    return attention(builder, x, (et_sequence){0}, t, causal);
}

et_value et_build_cross_attention(et_builder *builder, et_value x, et_sequence memory,
                                  const et_transformer *t) {
    return attention(builder, x, memory, t, false);
}

et_value et_build_memory(et_builder *builder, et_value states, int64_t width) {
    return linear(builder, "memory", states, 2 * width, 0);
}

et_value et_build_feed_forward(et_builder *builder, et_value x, const et_transformer *t) {
    et_value y = et_build_sublayer_in(builder, x, t, t->inner_width);
    return et_build_sublayer_out(builder, x, et_build_activation(builder, y, t->activation, t->inner_dropout),
                                 t);
}

et_value et_build_closing_norm(et_builder *builder, et_value x, const et_transformer *t) {
    return t->norm_first ? norm(builder, x) : x;
}

et_value et_build_transformer_blocks(et_builder *builder, et_value x, const et_transformer *t,
                                     int64_t count) {
    const char *owner = builder->graph->layer;
    for (int i = 0; i < count; i++) {
        et_build_layer(builder, "%s.blocks.%d.attention", owner, i);
        x = et_build_self_attention(builder, x, t, false);
        et_build_layer(builder, "%s.blocks.%d.feed_forward", owner, i);
        x = et_build_feed_forward(builder, x, t);
    }
    builder->graph->layer = owner;
    return et_build_closing_norm(builder, x, t);
}

et_value et_build_positions(et_builder *builder, et_value x, int64_t places, bool learnt, et_value first) {
    et_weight codes = {"positions", ET_SHAPE(ET_F32, places, et_build_width(builder, x)),
                       ET_INIT_FAN_IN_UNIFORM, .fan_in = 1};
    et_value table =
        learnt ? et_build_weight(builder, codes) : ET_APPLY(builder->graph, &et_op_waves, &places, x);
    return ET_APPLY(builder->graph, &et_op_add_positions, NULL, x, table, offsets_of(builder->steps), first);
}
