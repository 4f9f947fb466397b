#include "train/stepper.h"

#include "train/optimizer.h"

#include <math.h>

enum {
    SLOT_SUM = 1,
    SLOT_ADDEND
};

static et_status plan_merge(et_stepper *stepper, et_error *err) {
    et_graph *graph;
    ET_TRY(et_graph_new(&graph, err));
    et_shape all = ET_SHAPE(ET_F32, (int64_t)(et_gradient_bytes(stepper->executor->model) / sizeof(float)));
    et_value addend = et_graph_input(graph, all, (et_place){SLOT_ADDEND, 0});
    et_value sum = et_graph_input(graph, all, (et_place){SLOT_SUM, 0});
    graph->layer = "shards";
    ET_NODE(graph, &et_op_blend, (&(et_blend_attrs){1, 1}), addend, sum);
    return et_plan_new(&stepper->merge, stepper->executor->device, graph, err);
}

static et_status plan_update(et_stepper *stepper, et_error *err) {
    et_graph *graph;
    ET_TRY(et_graph_new(&graph, err));
    et_optimizer_build(graph, stepper->settings.optimizer, &stepper->executor->model->weights);
    return et_plan_new(&stepper->update, stepper->executor->device, graph, err);
}

et_status et_stepper_open(et_stepper *stepper, et_executor *executor, et_step_settings settings,
                          et_error *err) {
    const et_model *model = executor->model;
    *stepper = (et_stepper){
        .executor = executor, .settings = settings, .dropout_key = et_random_key(settings.seed, "dropout")};
    ET_NEW(&stepper->pool, stepper->presence, settings.batch_size, err);
    ET_NEW(&stepper->pool, stepper->row_weights, model->output_count, err);
    ET_NEW(&stepper->pool, stepper->losses, model->output_count, err);
    for (int depth = 0; settings.shards >> depth; depth++)
        ET_TRY(et_buffer_new(&stepper->sums[depth], executor->device, et_gradient_bytes(model), err));
    ET_TRY(et_buffer_new(&stepper->optimizer, executor->device,
                         et_optimizer_bytes(settings.optimizer, &model->weights), err));
    ET_TRY(plan_merge(stepper, err));
    return plan_update(stepper, err);
}

void et_stepper_close(et_stepper *stepper) {
    et_plan_free(stepper->merge);
    et_plan_free(stepper->update);
    et_buffer_free(stepper->optimizer);
    for (int depth = 0; depth < ET_MAX_TREE_DEPTH; depth++) et_buffer_free(stepper->sums[depth]);
    et_pool_free(&stepper->pool);
    *stepper = (et_stepper){0};
}

size_t et_stepper_bytes(const et_stepper *stepper) {
    size_t bytes = et_buffer_bytes(stepper->optimizer);
    for (int depth = 0; depth < ET_MAX_TREE_DEPTH; depth++) bytes += et_buffer_bytes(stepper->sums[depth]);
    return bytes;
}

/* Every shard has this many rows, until the batch runs out. */
static size_t shard_rows(const et_stepper *stepper, size_t count) {
    return (count + stepper->settings.shards - 1) / stepper->settings.shards;
}

et_status et_stepper_prepare(et_stepper *stepper, size_t count, et_error *err) {
    size_t rows = shard_rows(stepper, count);
    ET_TRY(et_executor_prepare(stepper->executor, ET_TRAINING_STEP, rows, err));
    return count % rows ? et_executor_prepare(stepper->executor, ET_TRAINING_STEP, count % rows, err) : ET_OK;
}

/* Each output's divisor is its count of targets in the whole batch, however that is cut. */
static void weigh_outputs(et_stepper *stepper, const et_step_input *input) {
    const et_model *model = stepper->executor->model;
    for (int o = 0; o < model->output_count; o++) {
        const et_output *output = &model->outputs[o];
        size_t targets = et_gather_presence(input->source, output->feature, input->rows, input->count,
                                            stepper->presence, 1);
        stepper->row_weights[o] = targets ? (float)(output->loss_weight / (double)targets) : 0;
    }
}

/* Adds the last open subtree to the one before it. */
static et_status merge_last(et_stepper *stepper, int *open, et_ledger *ledger, et_error *err) {
    et_ledger_enter(ledger, ET_PHASE_UPDATE);
    --*open;
    et_buffer *slots[ET_MAX_SLOTS] = {
        [SLOT_SUM] = stepper->sums[*open - 1], [SLOT_ADDEND] = stepper->sums[*open]};
    return et_plan_run(stepper->merge, slots, NULL, err);
}

static et_status sum_shards(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                            et_error *err) {
    size_t rows = shard_rows(stepper, input->count);
    uint64_t key = et_random_bits(stepper->dropout_key, (uint64_t)input->index);
    int open = 0;
    for (size_t number = 0, first = 0; first < input->count; number++, first += rows) {
        size_t count = ET_MIN(rows, input->count - first);
        et_batch_header header = {{key, first}, (float)count / (float)input->count};
        et_shard shard = {input->source, input->rows + first, count, header, stepper->row_weights};
        ET_TRY(et_executor_gradient(stepper->executor, &shard, stepper->sums[open++], ledger, err));
        /* Each trailing one in the shard's number is a subtree that it completes. */
        for (size_t path = number; path & 1; path >>= 1) ET_TRY(merge_last(stepper, &open, ledger, err));
    }
    while (open > 1) ET_TRY(merge_last(stepper, &open, ledger, err));
    return ET_OK;
}

et_status et_stepper_step(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                          et_step_outcome *outcome, et_error *err) {
    const et_model *model = stepper->executor->model;
    weigh_outputs(stepper, input);
    ET_TRY(sum_shards(stepper, input, ledger, err));

    et_ledger_enter(ledger, ET_PHASE_UPDATE);
    et_update_state state = {.learning_rate = input->learning_rate, .step = input->index + 1};
    et_buffer_write(stepper->optimizer, 0, &state, sizeof state);
    et_buffer *slots[ET_MAX_SLOTS] = {[ET_SLOT_WEIGHTS] = stepper->executor->weights,
                                      [ET_SLOT_RESULTS] = stepper->sums[0],
                                      [ET_SLOT_OPTIMIZER] = stepper->optimizer};
    ET_TRY(et_plan_run(stepper->update, slots, NULL, err));
    et_buffer_read(stepper->optimizer, 0, &state, sizeof state);
    et_buffer_read(stepper->sums[0], model->weights.bytes, stepper->losses,
                   (size_t)model->output_count * sizeof(float));
    *outcome = (et_step_outcome){0};
    for (int o = 0; o < model->output_count; o++) outcome->loss += stepper->losses[o];
    outcome->diverged = state.diverged || !isfinite(outcome->loss);
    return ET_OK;
}
