#include "model/transformer_layers.h"

#include "graph/ops/gated_gelu.h"
#include "graph/ops/rms_norm.h"
#include "graph/ops/step_pooling.h"

static et_value offsets_of(const et_packing *packing) {
    return packing ? packing->offsets : ET_NO_VALUE;
}

et_value et_build_rms_norm(et_builder *builder, et_value x, float epsilon, float gain) {
    et_weight scale = {"norm.weight", ET_SHAPE(ET_F32, et_build_width(builder, x)),
                       .initializer = ET_INIT_ONES};
    et_rms_norm_attrs attrs = {epsilon, gain};
    return ET_APPLY(builder->graph, &et_op_rms_norm, &attrs, x, et_build_weight(builder, scale));
}

static et_value norm(et_builder *builder, et_value x, const et_transformer *t) {
    if (t->lean) return et_build_rms_norm(builder, x, t->epsilon, 1);
    return et_build_norm(builder, x,
                         (et_norm){ET_LAYER_NORM, .epsilon = t->epsilon > 0 ? t->epsilon : 1e-5F});
}

/* LAYER.NAME, and dropout with a mask of its own. */
static et_value linear(et_builder *builder, const char *name, et_value x, int64_t width, bool has_bias,
                       double dropout) {
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.%s", owner, name);
    x = et_build_linear(builder, x,
                        (et_linear){width, ET_INIT_FAN_IN_UNIFORM, ET_INIT_ZEROS, .has_bias = has_bias});
    x = et_build_activation(builder, x, ET_IDENTITY, dropout);
    builder->graph->layer = owner;
    return x;
}

static et_value open_sublayer(et_builder *builder, const char *name, et_value x, const et_transformer *t,
                              int64_t width) {
    return linear(builder, name, t->norm_first ? norm(builder, x, t) : x, width, !t->lean, 0);
}

et_value et_build_sublayer_in(et_builder *builder, et_value x, const et_transformer *t, int64_t width) {
    return open_sublayer(builder, "in", x, t, width);
}

et_value et_build_sublayer_out(et_builder *builder, et_value x, et_value y, const et_transformer *t) {
    y = linear(builder, "out", y, et_build_width(builder, x), !t->lean, t->dropout);
    y = ET_APPLY(builder->graph, &et_op_add, NULL, y, x);
    return t->norm_first ? y : norm(builder, y, t);
}

et_value et_build_attention(et_builder *builder, et_value x, et_sequence memory, et_attention how,
                            bool causal) {
    et_attend_attrs attrs = {how.heads, how.scale, causal, et_build_dropout(builder, how.dropout)};
    return ET_APPLY(builder->graph, &et_op_attend, &attrs, x, offsets_of(builder->steps), memory.values,
                    offsets_of(memory.packing), attrs.dropout.rate > 0 ? et_build_draw(builder) : ET_NO_VALUE,
                    how.bias);
}

static et_value attend(et_builder *builder, et_value queries, et_sequence memory, const et_transformer *t) {
    int64_t width = et_build_width(builder, queries) / (memory.packing ? 1 : 3);
    if (width % t->heads)
        return et_build_refuse(builder, "num_heads is %lld, which does not divide the width of %lld",
                               (long long)t->heads, (long long)width);
    return et_build_attention(builder, queries, memory, (et_attention){t->heads, .dropout = t->inner_dropout},
                              false);
}

et_value et_build_self_attention(et_builder *builder, et_value x, const et_transformer *t) {
    et_value y = et_build_sublayer_in(builder, x, t, 3 * et_build_width(builder, x));
    return et_build_sublayer_out(builder, x, attend(builder, y, (et_sequence){0}, t), t);
}

et_value et_build_memory(et_builder *builder, et_value states, int64_t width, bool has_bias) {
    return linear(builder, "memory", states, 2 * width, has_bias, 0);
}

et_value et_build_feed_forward(et_builder *builder, et_value x, const et_transformer *t) {
    et_value y = t->gated ? open_sublayer(builder, "gated", x, t, 2 * t->inner_width)
                          : et_build_sublayer_in(builder, x, t, t->inner_width);
    if (t->gated) y = ET_APPLY(builder->graph, &et_op_gated_gelu, NULL, y);
    y = et_build_activation(builder, y, t->gated ? ET_IDENTITY : t->activation, t->inner_dropout);
    return et_build_sublayer_out(builder, x, y, t);
}

et_value et_build_closing_norm(et_builder *builder, et_value x, const et_transformer *t) {
    return t->norm_first ? norm(builder, x, t) : x;
}

static et_value step_of(et_builder *builder, et_value x, const et_packing *packing, et_step_pooling which) {
    et_step_pooling_attrs attrs = {which, .capacity = builder->rows};
    return ET_APPLY(builder->graph, &et_op_pool_steps, &attrs, x, packing->offsets);
}

static et_value attention_from(et_builder *builder, et_value x, const et_transformer *t,
                               et_step_pooling which, const char *query_layer) {
    int64_t width = et_build_width(builder, x);
    et_value source = t->norm_first ? norm(builder, x, t) : x;
    et_sequence memory = {et_build_memory(builder, source, width, !t->lean), builder->steps};
    builder->steps = NULL;
    x = step_of(builder, x, memory.packing, which);
    et_value queries =
        linear(builder, query_layer, t->norm_first ? step_of(builder, source, memory.packing, which) : x,
               width, !t->lean, 0);
    return et_build_sublayer_out(builder, x, attend(builder, queries, memory, t), t);
}

et_value et_build_attention_from_first_steps(et_builder *builder, et_value x, const et_transformer *t) {
    return attention_from(builder, x, t, ET_STEPS_FIRST, "query");
}

static et_value blocks(et_builder *builder, et_value x, const et_transformer *t, int64_t count,
                       bool only_last_steps) {
    const char *owner = builder->graph->layer;
    for (int i = 0; i < count; i++) {
        et_build_layer(builder, "%s.blocks.%d.attention", owner, i);
        x = only_last_steps && i == count - 1 ? attention_from(builder, x, t, ET_STEPS_LAST, "in")
                                              : et_build_self_attention(builder, x, t);
        et_build_layer(builder, "%s.blocks.%d.feed_forward", owner, i);
        x = et_build_feed_forward(builder, x, t);
    }
    builder->graph->layer = owner;
    return et_build_closing_norm(builder, x, t);
}

et_value et_build_transformer_blocks(et_builder *builder, et_value x, const et_transformer *t,
                                     int64_t count) {
    return blocks(builder, x, t, count, false);
}

et_value et_build_last_steps(et_builder *builder, et_value x, const et_transformer *t, int64_t count) {
    return blocks(builder, x, t, count, true);
}
