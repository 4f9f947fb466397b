#include "model/generation.h"

#include "graph/ops/prepacked.h"
#include "graph/ops/vocabulary.h"
#include "graph/passes.h"
#include "graph/planner.h"
#include "model/search.h"
#include "model/token_decoders.h"

typedef struct {
    et_pool pool;
    et_executor *executor;
    const et_output *output;
    const et_handover *handover;
    int32_t *offsets; /* of the handover's rows, if it has steps */
    int32_t *tokens;  /* with `log_probabilities`, what the device has chosen */
    float *log_probabilities;
    et_search search;

    /* The step for `planned` hypotheses. Its inputs and results lie in the executor's batch. */
    et_plan *plan;
    int planned;
    et_value_info inputs[ET_STEP_INPUTS], results[2];
} generation;

static et_status find_offsets(generation *g, const et_shard *rows, et_error *err) {
    const et_packing *packing = g->handover->packing;
    ET_NEW(&g->pool, g->offsets, rows->count + 1, err);
    for (size_t i = 0; packing && i < rows->count; i++)
        g->offsets[i + 1] = g->offsets[i] + (int32_t)et_packed_length(packing, rows->source, rows->rows[i]);
    return ET_OK;
}

static void read_choices(generation *g, const et_buffer *buffer, const et_value_info *choices) {
    et_buffer_read(buffer, choices[0].place.offset, g->tokens, et_bytes(&choices[0].shape));
    et_buffer_read(buffer, choices[1].place.offset, g->log_probabilities, et_bytes(&choices[1].shape));
}

/* ---- One step ---- */

static et_value_info append(size_t *bytes, et_shape shape) {
    et_value_info info = {shape, {ET_SLOT_BATCH, *bytes}};
    *bytes += et_align(et_bytes(&shape));
    return info;
}

static size_t lay_out_step(generation *g, int64_t rows) {
    const et_packing *memory = g->handover->packing;
    size_t bytes = 0;
    for (int i = 0; i < ET_STEP_PASTS; i++) g->inputs[i] = append(&bytes, ET_SHAPE(ET_I32, rows));
    g->inputs[ET_STEP_PASTS] = append(&bytes, ET_SHAPE(ET_I32, rows, g->output->most_tokens));
    g->inputs[ET_STEP_SOURCES] = append(&bytes, ET_SHAPE(ET_I32, rows, memory ? memory->longest : 1));
    for (int i = 0; i < 2; i++) g->results[i] = append(&bytes, ET_SHAPE(ET_F32, rows, g->output->beam_width));
    return bytes;
}

static void build_step(const generation *g, et_graph *graph, et_stepping *step) {
    const et_model *model = g->executor->model;
    const et_handover *handover = g->handover;
    et_builder builder = {.model = model, .graph = graph, .rows = g->search.live_count};
    builder.weights = et_graph_alloc(graph, (size_t)model->weights.count, sizeof *builder.weights);
    et_context context = {et_graph_alloc(graph, (size_t)handover->count, sizeof *context.values),
                          handover->count, handover->packing};
    if (graph->status != ET_OK) return;
    for (int i = 0; i < context.count; i++)
        context.values[i] = et_graph_input(graph, handover->values[i].shape, handover->values[i].place);
    for (int i = 0; i < ET_STEP_INPUTS; i++)
        step->inputs[i] = et_graph_input(graph, g->inputs[i].shape, g->inputs[i].place);

    et_build_layer(&builder, "decoders.%s", g->output->feature->name);
    et_token_cursor at = {step->inputs[ET_STEP_TOKENS], step};
    et_value scores = et_generator_of(g->output)->advance(&builder, g->output, &context, at);
    et_best_tokens_attrs wanted = {g->output->beam_width, .may_end = true,
                                   .pretrained = g->output->feature->subwords != NULL};
    const et_node *best = ET_NODE(graph, &et_op_best_tokens, &wanted, scores);
    for (int i = 0; i < 2; i++) et_graph_output(graph, best->outputs[i], g->results[i].place);
    et_graph_optimise(graph);
}

static et_status run_plan(const et_executor *executor, et_plan *plan, et_error *err) {
    et_buffer *slots[ET_MAX_SLOTS] = {[ET_SLOT_WEIGHTS] = executor->weights,
                                      [ET_SLOT_BATCH] = executor->batch,
                                      [ET_SLOT_RESULTS] = executor->predictions,
                                      [ET_SLOT_CACHE] = executor->cache,
                                      [ET_SLOT_PANELS] = executor->panels};
    return et_plan_run(plan, slots, NULL, err);
}

/* Has the step's dense layers read their weights from panels, and gives the size of them all. `arranging`
 * gets the nodes that make the panels. A device that skips a ReLU's zeros reads less of the plain weights. */
static size_t use_panels(et_graph *step, et_graph *arranging, bool skips_zeros) {
    size_t bytes = 0;
    et_value rectified = ET_NO_VALUE;
    for (et_node *node = step->nodes; node < step->nodes + step->node_count; node++) {
        int transposed = node->op == &et_op_dense_transposed;
        if (!transposed && node->op != &et_op_dense) continue;
        if (skips_zeros && node->inputs[0] == rectified) continue;
        et_value_info w = step->values[node->inputs[1]];
        et_place place = {ET_SLOT_PANELS, bytes};
        et_shape shape = et_panels_shape(w.shape.dims[transposed], w.shape.dims[!transposed]);
        bytes += et_bytes(&shape);
        et_value weights = et_graph_input(arranging, w.shape, w.place);
        et_graph_output(arranging, ET_APPLY(arranging, &et_op_prepack, &transposed, weights), place);

        et_dense_prepacked_attrs *attrs = et_graph_alloc(step, 1, sizeof *attrs);
        if (!attrs) break;
        attrs->width = w.shape.dims[!transposed];
        attrs->relu = !transposed && ((const et_activate_attrs *)node->attrs)->kind == ET_RELU;
        if (attrs->relu) rectified = node->outputs[0];
        node->op = &et_op_dense_prepacked;
        node->attrs = attrs;
        node->inputs[1] = et_graph_input(step, shape, place);
    }
    return bytes;
}

/* Every plan of a decoder has the same panels, so only the first fills them. */
static et_status arrange_weights(generation *g, et_graph *step, et_error *err) {
    et_executor *executor = g->executor;
    et_graph *arranging;
    et_plan *plan;
    ET_TRY(et_graph_new(&arranging, err));
    size_t bytes = use_panels(step, arranging, et_device_describe(executor->device)->skips_zeros);
    if (executor->panels_for == g->output || step->status != ET_OK) {
        et_graph_free(arranging);
        return ET_OK;
    }
    executor->panels_for = NULL;
    ET_TRY(et_plan_new(&plan, executor->device, arranging, err));
    et_status status = et_buffer_reserve(&executor->panels, executor->device, bytes, err);
    if (status == ET_OK) status = run_plan(executor, plan, err);
    if (status == ET_OK) executor->panels_for = g->output;
    et_plan_free(plan);
    return status;
}

/* Planning a step costs far less than running it, so each plan has just the rows that are live. The cache's
 * layout does not depend on them. */
static et_status plan_step(generation *g, et_error *err) {
    et_executor *executor = g->executor;
    et_plan_free(g->plan);
    g->plan = NULL;
    g->planned = g->search.live_count;
    ET_TRY(et_buffer_reserve(&executor->batch, executor->device, lay_out_step(g, g->planned), err));
    et_graph *graph;
    et_stepping step = {.slots = g->search.slot_count};
    ET_TRY(et_graph_new(&graph, err));
    build_step(g, graph, &step);
    et_status status = arrange_weights(g, graph, err);
    if (status != ET_OK) {
        et_graph_free(graph);
        return status;
    }
    ET_TRY(et_plan_new(&g->plan, executor->device, graph, err));
    executor->step_arena_bytes = ET_MAX(executor->step_arena_bytes, et_plan_describe(g->plan).arena_bytes);
    return et_buffer_reserve(&executor->cache, executor->device, step.cache_bytes, err);
}

static void form_step(void *user, char *host) {
    const generation *g = user;
    const et_hypothesis *slots = g->search.slots;
    for (int row = 0; row < g->search.live_count; row++) {
        int32_t *in[ET_STEP_INPUTS], slot = g->search.live[row];
        for (int i = 0; i < ET_STEP_INPUTS; i++)
            in[i] = (int32_t *)(host + g->inputs[i].place.offset) +
                    row * (et_elements(&g->inputs[i].shape) / g->search.live_count);
        const et_hypothesis *last = &slots[slot];
        *in[ET_STEP_TOKENS] = last->token;
        *in[ET_STEP_POSITIONS] = last->position;
        *in[ET_STEP_SLOTS] = slot;
        *in[ET_STEP_PARENTS] = last->parent;
        for (; slot >= 0; slot = slots[slot].parent) in[ET_STEP_PASTS][slots[slot].position] = slot;
        if (last->position + 1 < g->output->most_tokens) in[ET_STEP_PASTS][last->position + 1] = -1;
        int32_t first = g->offsets[last->row], length = g->offsets[last->row + 1] - first;
        for (int32_t i = 0; i < length; i++) in[ET_STEP_SOURCES][i] = first + i;
        if (length < et_width(&g->inputs[ET_STEP_SOURCES].shape)) in[ET_STEP_SOURCES][length] = -1;
    }
}

static et_status take_step(generation *g, et_error *err) {
    et_executor *executor = g->executor;
    if (g->planned != g->search.live_count) ET_TRY(plan_step(g, err));
    et_buffer_fill(executor->batch, form_step, g);
    ET_TRY(run_plan(executor, g->plan, err));
    read_choices(g, executor->batch, g->results);
    et_search_advance(&g->search, g->tokens, g->log_probabilities);
    return ET_OK;
}

/* ---- Whole rows ---- */

static et_status take_steps(void *user, et_error *err) {
    generation *g = user;
    while (g->search.live_count) ET_TRY(take_step(g, err));
    return ET_OK;
}

static et_status allocate_choices(generation *g, int64_t count, et_error *err) {
    ET_NEW(&g->pool, g->tokens, count, err);
    ET_NEW(&g->pool, g->log_probabilities, count, err);
    return ET_OK;
}

/* In a run, the cache and the arena, which training has made large, take turns at being resident. */
static et_status search_rows(generation *g, size_t rows, float *predictions, et_error *err) {
    ET_TRY(et_search_start(&g->search, g->output, rows, predictions, &g->pool, err));
    ET_TRY(allocate_choices(g, (int64_t)g->search.most_live * g->output->beam_width, err));
    if (!g->executor->weights_are_final) et_device_vacate_arena(g->executor->device);
    ET_TRY(et_device_hold(g->executor->device, take_steps, g, err));
    if (!g->executor->weights_are_final) et_buffer_vacate(g->executor->cache);
    return ET_OK;
}

/* The start and the end of an input's tokens get no tags. */
static et_status collect_tags(generation *g, const et_shard *rows, float *predictions, et_error *err) {
    const et_feature *input = g->output->tagged;
    ET_TRY(allocate_choices(g, g->handover->packing->capacity, err));
    read_choices(g, g->executor->predictions, g->handover->values);
    for (size_t i = 0; i < rows->count; i++) {
        int32_t first = g->offsets[i], end = g->offsets[i + 1];
        if (et_has_tokens(input)) {
            int32_t last;
            et_sequence_tokens(rows->source, input, rows->rows[i], (uint32_t)(end - ++first), 1, &last);
            end -= last == input->special.end; /* a row that was cut short has none */
        }
        et_token_row *row = et_token_row_at(g->output, predictions, i);
        row->log_probability = 0;
        for (row->length = 0; first < end && g->tokens[first] != ET_END_TOKEN; first++) {
            row->ids[row->length++] = g->tokens[first];
            row->log_probability += g->log_probabilities[first];
        }
    }
    return ET_OK;
}

static void finish(generation *g) {
    if (!g->executor->weights_are_final) g->executor->panels_for = NULL;
    et_plan_free(g->plan);
    et_pool_free(&g->pool);
}

et_status et_generate(et_executor *executor, const et_output *output, const et_handover *handover,
                      const et_shard *rows, float *predictions, et_error *err) {
    generation g = {.executor = executor, .output = output, .handover = handover};
    et_status status = find_offsets(&g, rows, err);
    if (status == ET_OK)
        status = output->tagged ? collect_tags(&g, rows, predictions, err)
                                : search_rows(&g, rows->count, predictions, err);
    finish(&g);
    return status;
}

static et_status plan_widest_step(generation *g, size_t rows, et_error *err) {
    float *predictions;
    ET_NEW(&g->pool, predictions, rows * (size_t)g->output->width, err);
    ET_TRY(et_search_start(&g->search, g->output, rows, predictions, &g->pool, err));
    g->search.live_count = g->search.most_live;
    return plan_step(g, err);
}

et_status et_reserve_generation(et_executor *executor, const et_output *output, const et_handover *handover,
                                size_t rows, et_error *err) {
    generation g = {.executor = executor, .output = output, .handover = handover};
    et_status status = output->tagged ? ET_OK : plan_widest_step(&g, rows, err);
    finish(&g);
    return status;
}
