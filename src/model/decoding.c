#include "model/decoding.h"

#include "graph/ops/cache.h"
#include "graph/ops/position.h"
#include "graph/planner.h"
#include "model/embeddings.h"

et_value et_decode_positions(et_builder *builder, et_token_cursor at, et_value x, et_value table) {
    if (!at.step)
        return ET_APPLY(builder->graph, &et_op_add_positions, NULL, x, table, builder->steps->offsets);
    et_value codes = et_build_token_embedding(builder, at.step->inputs[ET_STEP_POSITIONS], NULL, table, 1);
    return ET_APPLY(builder->graph, &et_op_add, NULL, x, codes);
}

static et_value new_cache(et_builder *builder, et_stepping *step, int64_t width) {
    et_shape shape = ET_SHAPE(ET_F32, step->slots, width);
    et_place place = {ET_SLOT_CACHE, step->cache_bytes};
    step->cache_bytes += et_align(et_bytes(&shape));
    return et_graph_input(builder->graph, shape, place);
}

static void keep(et_builder *builder, const et_stepping *step, et_value x, et_value cache) {
    ET_NODE(builder->graph, &et_op_keep, NULL, x, step->inputs[ET_STEP_SLOTS], cache);
}

static et_value recall(et_builder *builder, const et_stepping *step, et_value first, et_value cache) {
    return ET_APPLY(builder->graph, &et_op_recall, NULL, first, cache, step->inputs[ET_STEP_PARENTS]);
}

et_value et_decode_recurrent(et_builder *builder, et_token_cursor at, et_value x, et_recurrent layer,
                             et_value first) {
    et_recurrent_state state = {first, first}, caches = {0};
    if (!at.step) return et_build_recurrent(builder, x, layer, &state);
    caches.hidden = new_cache(builder, at.step, layer.width);
    state.hidden = recall(builder, at.step, first, caches.hidden);
    if (layer.cell == ET_CELL_LSTM) {
        caches.cell = new_cache(builder, at.step, layer.width);
        state.cell = recall(builder, at.step, first, caches.cell);
    }
    x = et_build_recurrent(builder, x, layer, &state);
    keep(builder, at.step, state.hidden, caches.hidden);
    if (layer.cell == ET_CELL_LSTM) keep(builder, at.step, state.cell, caches.cell);
    return x;
}

static et_value attend_listed(et_builder *builder, et_value x, et_value cache, et_value lists,
                              et_attention how) {
    et_attend_cached_attrs attrs = {how.heads, how.scale};
    return ET_APPLY(builder->graph, &et_op_attend_cached, &attrs, x, cache, lists, how.bias);
}

static et_value attend_to_past(et_builder *builder, et_token_cursor at, et_value x, et_attention how) {
    if (!at.step) return et_build_attention(builder, x, (et_sequence){0}, how, true);
    et_value cache = new_cache(builder, at.step, et_build_width(builder, x) / 3 * 2);
    keep(builder, at.step, x, cache);
    return attend_listed(builder, x, cache, at.step->inputs[ET_STEP_PASTS], how);
}

et_memory et_decode_states(et_builder *builder, et_token_cursor at, et_sequence states, int64_t width) {
    if (!at.step)
        return (et_memory){.steps = {et_build_memory(builder, states.values, width, false), states.packing}};
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.memory", owner);
    et_shape shape = ET_SHAPE(ET_F32, et_build_width(builder, states.values), 2 * width);
    et_value weights = et_build_weight(builder, (et_weight){"weight", .shape = shape});
    builder->graph->layer = owner;
    return (et_memory){states, weights};
}

et_value et_decode_memory(et_builder *builder, et_token_cursor at, et_value x, et_memory memory,
                          et_attention how) {
    if (!at.step) return et_build_attention(builder, x, memory.steps, how, false);
    et_value lists = at.step->inputs[ET_STEP_SOURCES];
    if (memory.weights == ET_NO_VALUE) return attend_listed(builder, x, memory.steps.values, lists, how);
    et_attend_cached_attrs attrs = {how.heads, how.scale};
    return ET_APPLY(builder->graph, &et_op_attend_states, &attrs, x, memory.steps.values, lists,
                    memory.weights);
}

et_value et_decode_block(et_builder *builder, et_token_cursor at, et_value x, et_memory memory,
                         const et_transformer *t, et_attention how) {
    const char *owner = builder->graph->layer;
    int64_t width =
        et_build_width(builder, memory.weights == ET_NO_VALUE ? memory.steps.values : memory.weights) / 2;
    et_build_layer(builder, "%s.attention", owner);
    et_value y = et_build_sublayer_in(builder, x, t, 3 * width);
    x = et_build_sublayer_out(builder, x, attend_to_past(builder, at, y, how), t);
    et_build_layer(builder, "%s.cross_attention", owner);
    y = et_build_sublayer_in(builder, x, t, width);
    how.bias = ET_NO_VALUE;
    x = et_build_sublayer_out(builder, x, et_decode_memory(builder, at, y, memory, how), t);
    et_build_layer(builder, "%s.feed_forward", owner);
    return et_build_feed_forward(builder, x, t);
}
