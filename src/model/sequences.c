#include "model/sequences.h"

#include "graph/ops/reshape.h"
#include "graph/ops/step_pooling.h"
#include "model/embeddings.h"

/* In the order of ET_REDUCERS, after those of et_step_pooling. */
enum {
    REDUCE_CONCAT = ET_STEPS_LAST + 1,
    REDUCE_ATTENTION,
    REDUCE_NONE,
    REDUCE_AVG
};

enum {
    SCORER_WIDTH = 256
};

static et_value pool_rows(et_builder *builder, et_sequence states, et_step_pooling kind) {
    et_step_pooling_attrs attrs = {kind, .capacity = builder->rows};
    return ET_APPLY(builder->graph, &et_op_pool_steps, &attrs, states.values, states.packing->offsets);
}

static et_value flatten(et_builder *builder, et_sequence states) {
    const et_packing *packing = states.packing, *root = packing;
    int64_t width = packing->longest * et_build_width(builder, states.values);
    if (packing->shortest == packing->longest)
        return et_reshape(builder->graph, states.values, ET_SHAPE(ET_F32, builder->rows, width));
    while (root->parent) root = root->parent;
    et_step_padding_attrs attrs = {packing->longest, packing->capacity,
                                   root->feature && root->feature->pads_left};
    return ET_APPLY(builder->graph, &et_op_pad_steps, &attrs, states.values, packing->offsets);
}

static et_value attend(et_builder *builder, et_sequence states) {
    const char *owner = builder->graph->layer;
    et_linear layer = {SCORER_WIDTH, ET_INIT_FAN_IN_UNIFORM, ET_INIT_FAN_IN_UNIFORM, .has_bias = true};
    et_build_layer(builder, "%s.reduce.0", owner);
    et_value hidden =
        et_build_activation(builder, et_build_linear(builder, states.values, layer), ET_TANH, 0);
    et_build_layer(builder, "%s.reduce.1", owner);
    et_value scores = et_build_linear(builder, hidden, (et_linear){1, .weights = ET_INIT_FAN_IN_UNIFORM});
    builder->graph->layer = owner;
    return ET_APPLY(builder->graph, &et_op_weigh_steps, NULL, states.values, states.packing->offsets, scores);
}

static int reducer_of(const json_t *config, const char *key) {
    int choice = et_get_choice(config, key, ET_REDUCERS);
    return choice < 0 ? REDUCE_NONE : choice == REDUCE_AVG ? ET_STEPS_MEAN : choice;
}

et_value et_build_reduction(et_builder *builder, const json_t *config, const char *key, et_sequence states) {
    switch (reducer_of(config, key)) {
    case REDUCE_NONE: return ET_NO_VALUE;
    case REDUCE_CONCAT: return flatten(builder, states);
    case REDUCE_ATTENTION: return attend(builder, states);
    default: return pool_rows(builder, states, (et_step_pooling)reducer_of(config, key));
    }
}

et_value et_build_input_reduction(et_builder *builder, const et_output *output, et_sequence states) {
    if (reducer_of(output->config, "reduce_input") == REDUCE_NONE)
        return pool_rows(builder, states, ET_STEPS_SUM);
    return et_build_reduction(builder, output->config, "reduce_input", states);
}

static et_sequence read_steps(et_builder *builder, const json_t *config, const et_feature *feature) {
    const et_packing *packing = builder->steps = et_build_packing(builder, feature);
    if (!et_has_tokens(feature))
        return (et_sequence){et_build_packed_field(builder, feature, packing, ET_FIELD_STEPS), packing};
    const char *owner = builder->graph->layer;
    et_build_layer(builder, "%s.embedding", owner);
    et_value ids = et_build_packed_field(builder, feature, packing, ET_FIELD_TOKENS);
    et_value table = et_build_token_table(builder, config, feature->classes);
    et_value x = et_build_token_embedding(builder, ids, packing, table, 1);
    x = et_build_activation(builder, x, ET_IDENTITY, et_get_real(config, "dropout"));
    builder->graph->layer = owner;
    return (et_sequence){x, packing};
}

static et_value default_stack(et_builder *builder, et_value x, const json_t *config) {
    json_t *listed = json_pack("{s[{si}{si}]}", "fc_layers", "output_size", 512, "output_size", 256);
    json_t *section = json_copy((json_t *)config);
    bool is_whole = listed && json_object_size(section) == json_object_size(config) &&
                    json_object_update(section, listed) == 0;
    if (et_graph_allocated(builder->graph, is_whole ? section : NULL))
        x = et_build_stack(builder, x, section, "num_fc_layers", "fc_");
    json_decref(section);
    json_decref(listed);
    return x;
}

static et_value dense_layers(et_builder *builder, et_value x, const json_t *config) {
    if (et_stack_depth(config, "num_fc_layers"))
        return et_build_stack(builder, x, config, "num_fc_layers", "fc_");
    bool is_open = json_is_null(et_get(config, "num_fc_layers")) && !et_is_chosen(config, "fc_layers");
    return is_open ? default_stack(builder, x, config) : x;
}

/* The steps would reach the outputs, which reduce them. That is done here, once for them all. */
static et_value reduce_for_outputs(et_builder *builder, et_sequence states) {
    const et_model *model = builder->model;
    const et_output *first = model->outputs;
    for (const et_output *output = first + 1; output < first + model->output_count; output++)
        if (reducer_of(output->config, "reduce_input") != reducer_of(first->config, "reduce_input"))
            et_notice(builder->notices, "%s: the reduce_input of %s reduces it, for %s too",
                      builder->graph->layer, first->feature->name, output->feature->name);
    return et_build_input_reduction(builder, first, states);
}

et_value et_build_sequence_encoder(et_builder *builder, const json_t *config, const et_feature *feature,
                                   et_sequence_layers *layers) {
    const char *owner = builder->graph->layer;
    et_sequence states = read_steps(builder, config, feature);
    if (layers && builder->graph->status == ET_OK) states = layers(builder, config, states);
    builder->steps = NULL;
    builder->graph->layer = owner;
    et_encoded_of(builder, feature)->states = states;
    return et_build_sequence_vector(builder, config, states);
}

et_value et_build_sequence_vector(et_builder *builder, const json_t *config, et_sequence states) {
    const char *owner = builder->graph->layer;
    if (builder->graph->status != ET_OK) return ET_NO_VALUE;
    if (reducer_of(config, "reduce_output") != REDUCE_NONE)
        return dense_layers(builder, et_build_reduction(builder, config, "reduce_output", states), config);
    if (et_stack_depth(config, "num_fc_layers"))
        et_notice(builder->notices, "%s: its dense layers are left out, as reduce_output is null", owner);
    return builder->model->has_token_outputs ? ET_NO_VALUE : reduce_for_outputs(builder, states);
}
