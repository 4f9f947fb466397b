#include "model/model.h"

#include "graph/passes.h"
#include "graph/planner.h"
#include "model/backward.h"
#include "model/combiners.h"
#include "model/decoders.h"
#include "model/inputs.h"
#include "model/losses.h"
#include "model/pretrained/base.h"

size_t et_predictions_offset(const et_model *model, int output, int64_t rows) {
    size_t offset = 0;
    for (int o = 0; o < output; o++)
        offset += et_align((size_t)(rows * model->outputs[o].width) * sizeof(float));
    return offset;
}

/* One build of the graph. */
typedef struct {
    et_builder builder;
    et_mode mode;
    et_results_layout results;
    const et_feature *only_input; /* then the graph ends at its trunk */
} assembly;

static void add_loss(et_builder *builder, int o, et_decoded decoded) {
    et_value loss = et_build_loss(builder, &builder->model->outputs[o], decoded);
    if (o == 0) loss = et_add(builder->graph, loss, builder->penalty);
    et_graph_output(builder->graph, loss, (et_place){ET_SLOT_RESULTS, et_loss_offset(builder->model, o)});
}

static void hand_over(et_graph *graph, et_context context, et_handover *handover, size_t *bytes) {
    et_value_info *values = et_graph_alloc(graph, (size_t)context.count, sizeof *values);
    *handover = (et_handover){values, context.count, context.packing};
    for (int i = 0; i < context.count && graph->status == ET_OK; i++) {
        values[i] = (et_value_info){*et_shape_of(graph, context.values[i]), {ET_SLOT_RESULTS, *bytes}};
        et_graph_output(graph, context.values[i], values[i].place);
        *bytes += et_align(et_bytes(&values[i].shape));
    }
}

static void add_output(assembly *work, int o, et_value hidden, et_value *last_hidden) {
    et_builder *builder = &work->builder;
    const et_output *output = &builder->model->outputs[o];
    et_digested inputs = et_build_decoder_inputs(builder, output, hidden, last_hidden);
    if (builder->graph->status != ET_OK) return;
    if (work->mode == ET_PREDICTING && et_has_tokens(output->feature))
        hand_over(builder->graph, et_build_handover(builder, output, inputs.vector, inputs.states),
                  &work->results.handovers[o], &work->results.bytes);
    else if (builder->training)
        add_loss(builder, o, et_build_decoder(builder, output, inputs));
    else
        et_graph_output(builder->graph,
                        et_build_predictions(builder, output, et_build_decoder(builder, output, inputs)),
                        (et_place){ET_SLOT_RESULTS, et_predictions_offset(builder->model, o, builder->rows)});
}

static void add_outputs(assembly *work, et_value hidden) {
    et_builder *builder = &work->builder;
    const et_model *model = builder->model;
    et_value *last_hidden = et_graph_alloc(builder->graph, (size_t)model->output_count, sizeof *last_hidden);
    work->results = (et_results_layout){
        et_graph_alloc(builder->graph, (size_t)model->output_count, sizeof *work->results.handovers),
        et_predictions_offset(model, model->output_count, builder->rows)};
    for (int turn = 0; turn < model->output_count && builder->graph->status == ET_OK; turn++)
        add_output(work, model->build_order[turn], hidden, last_hidden);
    if (builder->training) et_build_backward_pass(builder);
}

static void add_trunk(assembly *work) {
    et_builder *builder = &work->builder;
    et_build_inputs(builder);
    et_value trunk = et_encoded_of(builder, work->only_input)->trunk;
    et_graph_output(builder->graph, trunk, (et_place){ET_SLOT_RESULTS, 0});
    work->results.bytes = et_bytes(et_shape_of(builder->graph, trunk));
}

/* On failure there is no graph to free. */
static et_status build(assembly *work, et_error *err) {
    et_builder *builder = &work->builder;
    ET_TRY(et_graph_new(&builder->graph, err));
    et_graph *graph = builder->graph;
    *builder->layout = (et_batch_layout){.bytes = et_align(sizeof(et_batch_header))};
    builder->draw =
        et_graph_input(graph, ET_DRAW_SHAPE, (et_place){ET_SLOT_BATCH, offsetof(et_batch_header, draw)});
    builder->share = et_graph_input(graph, ET_SHAPE(ET_F32, 1),
                                    (et_place){ET_SLOT_BATCH, offsetof(et_batch_header, share)});
    const et_model *model = builder->model;
    builder->encoded = et_graph_alloc(graph, (size_t)model->features->input_count, sizeof *builder->encoded);
    if (!builder->declaring)
        builder->weights = et_graph_alloc(graph, (size_t)model->weights.count, sizeof *builder->weights);
    if (graph->status == ET_OK && work->only_input)
        add_trunk(work);
    else if (graph->status == ET_OK)
        add_outputs(work, et_build_combiner(builder, et_build_inputs(builder)));
    et_graph_optimise(graph);
    et_status status = et_graph_status(graph, err);
    if (status != ET_OK) et_graph_free(graph);
    return status;
}

et_status et_model_graph(const et_model *model, et_plan_size size, et_graph **graph, et_batch_layout *layout,
                         et_results_layout *results, et_error *err) {
    assembly work = {{.model = model,
                      .layout = layout,
                      .rows = size.rows,
                      .capacities = size.capacities,
                      .training = size.mode == ET_TRAINING_STEP,
                      .narrows = size.narrows},
                     .mode = size.mode};
    ET_TRY(build(&work, err));
    *graph = work.builder.graph;
    *results = work.results;
    return ET_OK;
}

et_status et_trunk_graph(const et_model *model, int input, et_plan_size size, et_graph **graph,
                         et_batch_layout *layout, size_t *bytes, et_error *err) {
    assembly work = {{.model = model, .layout = layout, .rows = size.rows, .capacities = size.capacities},
                     .only_input = &model->features->inputs[input]};
    ET_TRY(build(&work, err));
    *graph = work.builder.graph;
    *bytes = work.results.bytes;
    return ET_OK;
}

static et_status declare_weights(et_model *model, const et_notices *notices, et_error *err) {
    et_batch_layout layout;
    assembly work = {{.model = model, .declaring = model, .notices = notices, .layout = &layout, .rows = 1},
                     .mode = ET_SCORING};
    ET_TRY(build(&work, err));
    et_weights_lay_out(&model->weights);
    et_graph *graph = work.builder.graph;
    et_status status = ET_OK;
    for (int n = 0; n < graph->node_count && status == ET_OK; n++) {
        et_call call;
        status = et_call_describe(&call, graph, &graph->nodes[n], &graph->pool, err);
        if (status == ET_OK) model->flops_per_row += et_call_cost(graph->nodes[n].op, &call).flops;
    }
    et_graph_free(graph);
    return status;
}

/* The two are stored side by side in a model's file, which may have been edited. */
static bool features_match(const json_t *list, const et_feature *features, int count) {
    if (count == 0 || json_array_size(list) != (size_t)count) return false;
    for (int i = 0; i < count; i++) {
        const json_t *config = json_array_get(list, (size_t)i);
        if (et_get_choice(config, "type", ET_FEATURE_TYPES) != (int)features[i].type ||
            !et_text_is(config, "name", features[i].name) || (et_encoder_bins(config) && !features[i].bins))
            return false;
    }
    return true;
}

static et_status lend(const void *lender, char *host, et_error *err) {
    const et_model *model = lender;
    return et_read_borrowed(model, &model->weights, host, err);
}

static et_status describe(et_model *model, bool borrows, const et_notices *notices, et_error *err) {
    const et_features *features = model->features;
    const json_t *outputs = et_get(model->config, "output_features");
    if (!features_match(et_get(model->config, "input_features"), features->inputs, features->input_count) ||
        !features_match(outputs, features->outputs, features->output_count))
        return et_fail(err, ET_INVALID, "the config's features are not the ones that were fitted");
    model->output_count = features->output_count;
    ET_NEW(&model->pool, model->outputs, model->output_count, err);
    for (int o = 0; o < model->output_count; o++) {
        ET_TRY(et_output_describe(&model->outputs[o], json_array_get(outputs, (size_t)o), features, o,
                                  &model->pool, err));
        model->has_token_outputs |= et_has_tokens(&features->outputs[o]);
    }
    ET_NEW(&model->pool, model->build_order, model->output_count, err);
    ET_TRY(et_order_outputs(model->outputs, model->output_count, model->build_order, err));
    ET_NEW(&model->pool, model->packed, features->input_count + features->output_count, err);
    if (borrows) ET_NEW(&model->pool, model->stored, features->input_count, err);
    model->weights = (et_weights){.lend = lend, .lender = model};
    return declare_weights(model, notices, err);
}

static et_status new_model(et_model **out, const json_t *config, const et_features *features, bool borrows,
                           const et_notices *notices, et_error *err) {
    et_pool pool = {0};
    et_model *model;
    *out = NULL;
    ET_NEW(&pool, model, 1, err);
    *model = (et_model){.pool = pool, .config = config, .features = features};
    et_status status = describe(model, borrows, notices, err);
    if (status == ET_OK)
        *out = model;
    else
        et_model_free(model);
    return status;
}

et_status et_model_new(et_model **out, const json_t *config, const et_features *features,
                       const et_notices *notices, et_error *err) {
    return new_model(out, config, features, false, notices, err);
}

et_status et_model_new_borrowing(et_model **out, const json_t *config, const et_features *features,
                                 const et_notices *notices, et_error *err) {
    return new_model(out, config, features, true, notices, err);
}

void et_model_free(et_model *model) {
    if (!model) return;
    et_shelf_free(&model->shelf);
    et_pool_free(&model->pool);
}
