#include "train/stepper.h"

#include "base/team.h"
#include "comm/collectives.h"
#include "graph/ops/sparse.h"
#include "train/optimizer.h"
#include "train/restraint.h"

#include <math.h>

enum {
    SLOT_SUM = 1,
    SLOT_ADDEND,
    SLOT_AVERAGE = ET_SLOT_OPTIMIZER + 1
};

static void add_merging(et_graph *graph, const et_stretch *stretch) {
    et_value addend = et_stretch_values(graph, stretch, (et_place){SLOT_ADDEND, 0});
    et_value sum = et_stretch_values(graph, stretch, (et_place){SLOT_SUM, 0});
    if (stretch->owner)
        ET_NODE(graph, &et_op_add_marked, NULL, addend, et_stretch_marks(graph, stretch, SLOT_ADDEND), sum,
                et_stretch_marks(graph, stretch, SLOT_SUM));
    else
        ET_NODE(graph, &et_op_blend, (&(et_blend_attrs){1, 1}), addend, sum);
}

static et_status plan_merge(et_stepper *stepper, et_error *err) {
    et_graph *graph;
    ET_TRY(et_graph_new(&graph, err));
    graph->layer = "shards";
    for (et_stretch stretch = {0}; et_next_result(stepper->executor->model, &stretch);)
        add_merging(graph, &stretch);
    return et_plan_new(&stepper->merge, stepper->executor->device, graph, err);
}

static et_status allocate_average(et_stepper *stepper, et_error *err) {
    const et_executor *executor = stepper->executor;
    if (et_get_real(stepper->settings.trainer, "weight_averaging") == 0) return ET_OK;
    ET_TRY(et_buffer_new(&stepper->average, executor->device, et_buffer_bytes(executor->weights), err));
    et_buffer_copy(stepper->average, executor->weights);
    return ET_OK;
}

static void add_averaging(const et_stepper *stepper, et_graph *graph) {
    et_shape all =
        ET_SHAPE(ET_F32, (int64_t)(stepper->executor->model->weights.changing_bytes / sizeof(float)));
    et_value weights = et_graph_input(graph, all, (et_place){ET_SLOT_WEIGHTS, 0});
    et_value average = et_graph_input(graph, all, (et_place){SLOT_AVERAGE, 0});
    et_place intake = {ET_SLOT_OPTIMIZER, offsetof(et_update_state, average_intake)};
    ET_NODE(graph, &et_op_blend, NULL, weights, average, et_graph_input(graph, ET_SHAPE(ET_F32, 1), intake));
}

/* Early on the average spans only the latest ninth of the steps, so the random first weights leave no trace.
 */
static float average_intake(const et_stepper *stepper, int64_t steps_done) {
    if (!stepper->average) return 0;
    return (float)fmax(1 - et_get_real(stepper->settings.trainer, "weight_averaging"),
                       9 / (9 + (double)steps_done));
}

static et_status plan_update(et_stepper *stepper, et_error *err) {
    et_graph *graph;
    ET_TRY(et_graph_new(&graph, err));
    et_restraint_build(graph, stepper->settings.trainer, &stepper->executor->model->weights);
    et_optimizer_build(graph, et_get(stepper->settings.trainer, "optimizer"),
                       &stepper->executor->model->weights);
    if (stepper->average) add_averaging(stepper, graph);
    return et_plan_new(&stepper->update, stepper->executor->device, graph, err);
}

/* The most that one worker computes in a step. */
static size_t most_own_shards(const et_stepper *stepper) {
    size_t workers = (size_t)et_comm_size(stepper->settings.comm);
    return (stepper->settings.shards + workers - 1) / workers;
}

static et_status open_lanes(et_stepper *stepper, et_error *err) {
    size_t threads = (size_t)et_device_describe(stepper->executor->device)->threads;
    stepper->lane_count = stepper->settings.side_by_side ? ET_MIN(threads, most_own_shards(stepper)) : 1;
    if (stepper->lane_count == 1) return ET_OK;
    ET_NEW(&stepper->pool, stepper->lanes, stepper->lane_count, err);
    for (size_t lane = 0; lane < stepper->lane_count; lane++)
        ET_TRY(et_executor_open_lane(&stepper->lanes[lane].executor, stepper->executor, err));
    return ET_OK;
}

static et_executor *executor_of(const et_stepper *stepper, size_t lane) {
    return stepper->lanes ? &stepper->lanes[lane].executor : stepper->executor;
}

/* Before shard n, a subtree is open for each one in n's binary digits, unless other workers have some of
 * the earlier shards. */
static et_status allocate_sums(et_stepper *stepper, et_error *err) {
    size_t count = 0;
    for (size_t first = 0; first < stepper->settings.shards; first += stepper->lane_count)
        count = ET_MAX(count, (size_t)__builtin_popcountll(first) + stepper->lane_count);
    size_t own = most_own_shards(stepper);
    if (stepper->settings.comm) count = ET_MIN(own, et_most_subtrees(own) + stepper->lane_count);
    ET_NEW(&stepper->pool, stepper->sums, count, err);
    ET_NEW(&stepper->pool, stepper->subtrees, count, err);
    for (; stepper->sum_count < count; stepper->sum_count++)
        ET_TRY(et_buffer_new(&stepper->sums[stepper->sum_count], stepper->executor->device,
                             et_gradient_bytes(stepper->executor->model), err));
    return ET_OK;
}

et_status et_stepper_open(et_stepper *stepper, et_executor *executor, et_step_settings settings,
                          et_error *err) {
    const et_model *model = executor->model;
    *stepper = (et_stepper){.executor = executor,
                            .settings = settings,
                            .batch_size = settings.batch_size,
                            .dropout_key = et_random_key(settings.seed, "dropout")};
    ET_NEW(&stepper->pool, stepper->row_weights, model->output_count, err);
    ET_NEW(&stepper->pool, stepper->losses, model->output_count, err);
    ET_TRY(open_lanes(stepper, err));
    ET_TRY(allocate_sums(stepper, err));
    ET_NEW(&stepper->pool, stepper->targets, et_comm_size(settings.comm), err);
    if (settings.comm)
        ET_TRY(et_reducer_new(&stepper->reducer, settings.comm, executor, settings.shards, err));
    ET_TRY(et_buffer_new(&stepper->optimizer, executor->device,
                         et_optimizer_bytes(et_get(settings.trainer, "optimizer"), &model->weights), err));
    ET_TRY(allocate_average(stepper, err));
    ET_TRY(plan_merge(stepper, err));
    return plan_update(stepper, err);
}

void et_stepper_close(et_stepper *stepper) {
    et_reducer_free(stepper->reducer);
    et_plan_free(stepper->merge);
    et_plan_free(stepper->update);
    et_buffer_free(stepper->optimizer);
    et_buffer_free(stepper->average);
    for (size_t i = 0; i < stepper->sum_count; i++) et_buffer_free(stepper->sums[i]);
    for (size_t i = 0; stepper->lanes && i < stepper->lane_count; i++)
        et_executor_close(&stepper->lanes[i].executor);
    et_pool_free(&stepper->pool);
    *stepper = (et_stepper){0};
}

/* Every shard has this many rows, until the batch runs out: a short batch has fewer shards, not smaller ones.
 */
static size_t shard_rows(const et_stepper *stepper) {
    return (stepper->batch_size + stepper->settings.shards - 1) / stepper->settings.shards;
}

static size_t total_shards(const et_stepper *stepper, size_t count) {
    return (count + shard_rows(stepper) - 1) / shard_rows(stepper);
}

static et_shards own_shards(const et_stepper *stepper, size_t count) {
    const et_comm *comm = stepper->settings.comm;
    return et_shards_of(et_comm_rank(comm), et_comm_size(comm), total_shards(stepper, count));
}

et_range et_stepper_own_rows(const et_stepper *stepper, size_t count) {
    et_shards own = own_shards(stepper, count);
    size_t rows = shard_rows(stepper);
    return (et_range){(int64_t)ET_MIN(count, own.first * rows),
                      (int64_t)ET_MIN(count, (own.first + own.count) * rows)};
}

et_status et_stepper_prepare(et_stepper *stepper, size_t count, et_error *err) {
    size_t rows = shard_rows(stepper);
    et_shards own = own_shards(stepper, count);
    for (size_t i = 0; i < own.count; i++)
        ET_TRY(et_executor_prepare(executor_of(stepper, i % stepper->lane_count), ET_TRAINING_STEP,
                                   ET_MIN(rows, count - (own.first + i) * rows), err));
    return ET_OK;
}

/* A worker can count the targets of any row, but has read only its own rows' masks. */
static et_status count_targets(et_stepper *stepper, const et_step_input *input, const et_output *output,
                               size_t *out, et_error *err) {
    et_comm *comm = stepper->settings.comm;
    *out = et_count_targets(input->source, output, input->rows, input->count);
    if (!comm || output->feature->type != ET_IMAGE) return ET_OK;
    stepper->targets[et_comm_rank(comm)] = *out;
    ET_TRY(et_gather_to_all(comm, stepper->targets, sizeof *stepper->targets, err));
    *out = 0;
    for (int rank = 0; rank < et_comm_size(comm); rank++) *out += stepper->targets[rank];
    return ET_OK;
}

/* Each output's divisor is its count of targets in the whole batch, however that is cut. */
static et_status weigh_outputs(et_stepper *stepper, const et_step_input *input, et_error *err) {
    const et_model *model = stepper->executor->model;
    for (int o = 0; o < model->output_count; o++) {
        const et_output *output = &model->outputs[o];
        size_t targets;
        ET_TRY(count_targets(stepper, input, output, &targets, err));
        stepper->row_weights[o] = targets ? (float)(output->loss_weight / (double)targets) : 0;
    }
    return ET_OK;
}

/* Shards that run at the same time, one in each lane. */
typedef struct {
    const et_stepper *stepper;
    const et_step_input *input;
    size_t first_shard, count;
    et_buffer *const *results;
    et_ledger *ledger;
} wave;

static et_shard shard_at(const et_stepper *stepper, const et_step_input *input, size_t number) {
    size_t rows = shard_rows(stepper), first = number * rows;
    size_t count = ET_MIN(rows, input->count - first);
    et_draw draw = {et_random_bits(stepper->dropout_key, (uint64_t)input->index), first};
    et_shard shard = {
        input->source,        input->rows + first,   count, {draw, (float)count / (float)input->count},
        stepper->row_weights, input->sample_weights, {0}};
    if (first < input->upcoming.count)
        shard.upcoming =
            (et_rows){input->upcoming.items + first, (uint32_t)ET_MIN(rows, input->upcoming.count - first)};
    return shard;
}

static et_status run_shard(const wave *shards, size_t lane, et_error *err) {
    et_shard shard = shard_at(shards->stepper, shards->input, shards->first_shard + lane);
    return et_executor_gradient(executor_of(shards->stepper, lane), &shard, shards->results[lane],
                                lane ? NULL : shards->ledger, err);
}

static void run_lanes(void *user, et_worker worker) {
    const wave *shards = user;
    for (size_t i = (size_t)worker.index; i < shards->count; i += (size_t)worker.count) {
        et_lane *lane = &shards->stepper->lanes[i];
        lane->status = run_shard(shards, i, &lane->error);
    }
}

static et_status run_wave(wave *shards, et_error *err) {
    const et_stepper *stepper = shards->stepper;
    if (!stepper->lanes) return run_shard(shards, 0, err);
    et_team_run(et_device_describe(stepper->executor->device)->threads, run_lanes, shards);
    for (const et_lane *lane = stepper->lanes; lane < stepper->lanes + shards->count; lane++)
        if (lane->status != ET_OK) return et_fail(err, lane->status, "%s", lane->error.message);
    return ET_OK;
}

/* Adds the last open subtree to the one before it. */
static et_status merge_last(et_stepper *stepper, size_t *open, et_ledger *ledger, et_error *err) {
    --*open;
    stepper->subtrees[*open - 1].count += stepper->subtrees[*open].count;
    et_buffer *slots[ET_MAX_SLOTS] = {
        [SLOT_SUM] = stepper->sums[*open - 1], [SLOT_ADDEND] = stepper->sums[*open]};
    return et_plan_run(stepper->merge, slots, ledger, err);
}

/* Leaves their results in the first `*open` sums, as subtrees that are as large as can be. */
static et_status run_shards(et_stepper *stepper, const et_step_input *input, et_shards own, size_t *open,
                            et_ledger *ledger, et_error *err) {
    const et_shards *subtrees = stepper->subtrees;
    for (size_t first = own.first, end = first + own.count; first < end; first += stepper->lane_count) {
        et_buffer **results = stepper->sums + *open;
        wave shards = {stepper, input, first, ET_MIN(stepper->lane_count, end - first), results, ledger};
        ET_TRY(run_wave(&shards, err));
        et_ledger_enter(ledger, ET_PHASE_UPDATE);
        for (size_t lane = 0; lane < shards.count; lane++) {
            et_buffer *spare = stepper->sums[*open];
            stepper->sums[*open] = results[lane];
            results[lane] = spare;
            stepper->subtrees[(*open)++] = (et_shards){first + lane, 1};
            while (*open > 1 && et_are_siblings(subtrees[*open - 2], subtrees[*open - 1]))
                ET_TRY(merge_last(stepper, open, ledger, err));
        }
    }
    return ET_OK;
}

static et_status sum_alone(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                           et_error *err) {
    size_t open = 0;
    ET_TRY(run_shards(stepper, input, own_shards(stepper, input->count), &open, ledger, err));
    while (open > 1) ET_TRY(merge_last(stepper, &open, ledger, err));
    return ET_OK;
}

/* The worker's last shard sends its buckets on their way while it is still being computed. */
static et_status run_and_send(et_stepper *stepper, const et_step_input *input, size_t number,
                              et_contribution *own, et_ledger *ledger, et_error *err) {
    et_executor *executor = stepper->executor;
    et_shard shard = shard_at(stepper, input, number);
    et_buffer *results = stepper->sums[own->count];
    stepper->subtrees[own->count++] = (et_shards){number, 1};
    ET_TRY(et_executor_plan(executor, ET_TRAINING_STEP, &shard, &own->plan, err));
    et_reducer_begin(stepper->reducer, own, ledger);
    executor->errand = et_reducer_advance;
    executor->errand_user = stepper->reducer;
    et_status status = et_executor_gradient(executor, &shard, results, ledger, err);
    executor->errand = NULL;
    return status == ET_OK ? ET_OK : et_comm_agree(stepper->settings.comm, status, err);
}

static et_status sum_together(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                              et_error *err) {
    et_shards before = own_shards(stepper, input->count);
    et_contribution own = {total_shards(stepper, input->count), stepper->sums, .subtrees = stepper->subtrees};
    bool overlaps = before.count > 0 && !stepper->lanes;
    before.count -= overlaps;
    ET_TRY(run_shards(stepper, input, before, &own.count, ledger, err));
    if (overlaps)
        ET_TRY(run_and_send(stepper, input, before.first + before.count, &own, ledger, err));
    else
        et_reducer_begin(stepper->reducer, &own, ledger);
    ET_TRY(et_reducer_finish(stepper->reducer, err));
    et_ledger_enter(ledger, ET_PHASE_UPDATE);
    return ET_OK;
}

et_status et_stepper_step(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                          et_step_outcome *outcome, et_error *err) {
    const et_model *model = stepper->executor->model;
    ET_TRY(weigh_outputs(stepper, input, err));
    ET_TRY((stepper->reducer ? sum_together : sum_alone)(stepper, input, ledger, err));

    et_update_state state = {.learning_rate = input->learning_rate,
                             .step = input->index + 1,
                             .average_intake = average_intake(stepper, input->index)};
    et_buffer_write(stepper->optimizer, 0, &state, sizeof state);
    et_buffer *slots[ET_MAX_SLOTS] = {[ET_SLOT_WEIGHTS] = stepper->executor->weights,
                                      [ET_SLOT_RESULTS] = stepper->sums[0],
                                      [ET_SLOT_OPTIMIZER] = stepper->optimizer,
                                      [SLOT_AVERAGE] = stepper->average};
    ET_TRY(et_plan_run(stepper->update, slots, ledger, err));
    et_buffer_read(stepper->optimizer, 0, &state, sizeof state);
    et_buffer_read(stepper->sums[0], et_loss_offset(model, 0), stepper->losses,
                   (size_t)model->output_count * sizeof(float));
    *outcome = (et_step_outcome){0};
    for (int o = 0; o < model->output_count; o++) outcome->loss += stepper->losses[o];
    outcome->diverged = state.diverged || !isfinite(outcome->loss);
    return ET_OK;
}
