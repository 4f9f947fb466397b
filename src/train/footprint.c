#include "train/footprint.h"

#include "data/images.h"
#include "train/longest.h"
#include "train/work.h"

const char *et_part_name(et_part part) {
    static const char *const names[ET_PART_COUNT] = {"weights", "optimizer", "activations",
                                                     "scratch", "data",      "runtime"};
    return names[part];
}

size_t et_footprint_total(const et_footprint *footprint) {
    size_t total = 0;
    for (et_part part = 0; part < ET_PART_COUNT; part++) total += footprint->parts[part];
    return total;
}

void et_count_process(et_footprint *footprint, et_holdings held) {
    const size_t yet_to_come =
        5 << 20; /* code that has not run yet, threads' stacks, logs and their buffers */
    footprint->parts[ET_PART_DATA] += held.own + held.mapped;
    footprint->parts[ET_PART_RUNTIME] += held.code + yet_to_come;
    footprint->mapped += held.mapped;
}

typedef struct {
    et_pool pool;
    et_footprint memory;
    et_run_plans plans;
    size_t largest_bytes, library_bytes;
} census;

/* The arena of one executor is that of its largest plan. */
typedef struct {
    size_t bytes, scratch;
    size_t plan_bytes; /* on the host, of the largest */
} arena;

static et_status new_size(et_plan_size *out, census *count, const et_model *model, et_mode mode, size_t rows,
                          et_error *err) {
    *out = (et_plan_size){.mode = mode, .rows = (int64_t)rows};
    ET_NEW(&count->pool, out->capacities, model->packed_count, err);
    return ET_OK;
}

static et_status reserve(census *count, et_executor *executor, et_plan_size size, arena *own, et_error *err) {
    const et_plan *plan;
    ET_TRY(et_executor_reserve(executor, size, &plan, err));
    et_plan_facts facts = et_plan_describe(plan);
    count->memory.parts[ET_PART_RUNTIME] +=
        facts.library_bytes - ET_MIN(facts.library_bytes, count->library_bytes);
    size_t sizes = executor->model->packed_count ? ET_GENERATED_SIZES : 2; /* a full batch and a short one */
    count->memory.parts[ET_PART_RUNTIME] += facts.generated_bytes * sizes;
    count->library_bytes = ET_MAX(count->library_bytes, facts.library_bytes);
    own->plan_bytes = ET_MAX(own->plan_bytes, facts.host_bytes);
    if (facts.arena_bytes > own->bytes) {
        own->bytes = facts.arena_bytes;
        own->scratch = facts.scratch_bytes + et_plan_step(plan, facts.peak_step).workspace_bytes;
    }
    if (facts.arena_bytes > count->largest_bytes) {
        count->largest_bytes = facts.arena_bytes;
        count->plans.largest = plan;
        count->plans.largest_trains = size.mode == ET_TRAINING_STEP;
    }
    return ET_OK;
}

/* `sets` ends with one that has no source. */
static et_status reserve_batches(census *count, et_executor *executor, et_mode mode, const et_dataset *sets,
                                 size_t batch_size, arena *own, et_error *err) {
    et_plan_size size;
    size_t rows = 0;
    for (const et_dataset *set = sets; set->source; set++)
        rows = ET_MAX(rows, ET_MIN(set->rows.count, batch_size));
    if (rows == 0) return ET_OK;
    if (mode == ET_SCORING) rows = ET_MIN(rows, (size_t)ET_MOST_FORCED_ROWS);
    ET_TRY(new_size(&size, count, executor->model, mode, rows, err));
    for (const et_dataset *set = sets; set->source; set++)
        et_fit_batches(size, executor->model, *set, batch_size);
    return reserve(count, executor, size, own, err);
}

/* Text is generated only for the `generated` sets. */
static et_status reserve_evaluation(census *count, const et_evaluator *evaluator, const et_dataset *sets,
                                    const et_dataset *generated, arena *own, et_error *err) {
    et_executor *executor = evaluator->executor;
    bool writes = executor->model->has_token_outputs;
    count->memory.parts[ET_PART_DATA] += et_evaluator_bytes(evaluator);
    if (writes) ET_TRY(reserve_batches(count, executor, ET_SCORING, sets, evaluator->batch_size, own, err));
    return reserve_batches(count, executor, ET_PREDICTING, writes ? generated : sets, evaluator->batch_size,
                           own, err);
}

static bool generates_training_rows(const et_plateau_rule *rule) {
    return rule->most_triggers > 0 && rule->split == ET_TRAINING && rule->objective.metric->needs_generation;
}

/* Plans over sequences fill their cache. Otherwise there is one for a full and one for a short batch, in
 * training and for each split. */
static void count_executor(et_footprint *memory, const et_executor *executor, arena own) {
    const size_t fixed_plans = 4;
    size_t weights = executor->is_lane ? 0 : et_buffer_bytes(executor->weights);
    memory->parts[ET_PART_WEIGHTS] += weights;
    memory->parts[ET_PART_ACTIVATIONS] += et_executor_bytes(executor) - weights - own.scratch;
    memory->parts[ET_PART_SCRATCH] += own.scratch;
    memory->parts[ET_PART_RUNTIME] +=
        own.plan_bytes * (executor->model->packed_count ? ET_CACHED_PLANS : fixed_plans);
}

static et_status count_executors(census *count, et_trainer *trainer, et_error *err) {
    const et_stepper *stepper = &trainer->stepper;
    et_executor *executor = trainer->job->executor;
    et_plan_size size;
    ET_TRY(new_size(&size, count, executor->model, ET_TRAINING_STEP,
                    et_shard_rows(trainer, stepper->batch_size), err));
    et_fit_training_shards(size, trainer);
    for (size_t i = 0; stepper->lanes && i < stepper->lane_count; i++) {
        arena lane = {0};
        ET_TRY(reserve(count, &stepper->lanes[i].executor, size, &lane, err));
        count_executor(&count->memory, &stepper->lanes[i].executor, lane);
    }
    arena own = {0};
    if (!stepper->lanes) ET_TRY(reserve(count, executor, size, &own, err));
    const et_dataset *splits = trainer->job->splits,
                     sets[] = {splits[ET_TRAINING], splits[ET_VALIDATION], splits[ET_TEST], {0}};
    bool all =
        generates_training_rows(&trainer->rate_cuts) || generates_training_rows(&trainer->batch_growth);
    ET_TRY(reserve_evaluation(count, &trainer->evaluator, sets, all ? sets : sets + 1, &own, err));
    count_executor(&count->memory, executor, own);
    return ET_OK;
}

/* Whatever else is on the device is the optimizer's, or gradients. */
static void count_state(et_footprint *memory, const et_trainer *trainer) {
    const et_executor *executor = trainer->job->executor;
    size_t *parts = memory->parts;
    parts[ET_PART_WEIGHTS] += et_buffer_held_bytes(trainer->best) + et_buffer_bytes(trainer->stepper.average);
    parts[ET_PART_OPTIMIZER] = et_device_dry_bytes(executor->device) - parts[ET_PART_WEIGHTS] -
                               parts[ET_PART_ACTIVATIONS] - parts[ET_PART_SCRATCH];
    size_t image = parts[ET_PART_WEIGHTS] + et_buffer_bytes(trainer->stepper.optimizer);
    if (image <= ET_LARGEST_SAVED_IMAGE) parts[ET_PART_WEIGHTS] += image;
    parts[ET_PART_DATA] += et_pool_bytes(&trainer->pool) + et_pool_bytes(&trainer->stepper.pool);
}

/* Generation's cache is resident only while most of the arena is not. */
static void discount_cache(et_footprint *memory, const et_executor *executor) {
    size_t idle = et_device_arena_bytes(executor->device) - executor->step_arena_bytes;
    memory->parts[ET_PART_ACTIVATIONS] -= ET_MIN(et_buffer_bytes(executor->cache), idle);
}

static void count_staging(et_footprint *memory, const et_trainer *trainer) {
    const et_dataset *splits = trainer->job->splits;
    for (et_split split = 0; split < ET_SPLIT_COUNT; split++) {
        size_t rows = ET_MIN(trainer->evaluator.batch_size, splits[split].rows.count);
        if (split == ET_TRAINING) rows = ET_MAX(trainer->evaluator.batch_size, trainer->stepper.batch_size);
        if (split == ET_TRAINING || splits[split].source != splits[ET_TRAINING].source)
            memory->parts[ET_PART_DATA] += et_staging_bytes(splits[split].source, rows);
    }
}

/* ---- Runs ---- */

static et_status count_run(et_forecast *out, census *count, et_trainer *trainer, const et_onlooker *onlooker,
                           et_error *err) {
    ET_TRY(et_trainer_allocate(trainer, err));
    ET_TRY(et_count_work(out, &count->plans, trainer, err));
    ET_TRY(count_executors(count, trainer, err));
    count_state(&count->memory, trainer);
    discount_cache(&count->memory, trainer->job->executor);
    count_staging(&count->memory, trainer);
    out->memory = count->memory;
    return onlooker ? onlooker->look(onlooker->user, &count->plans, err) : ET_OK;
}

et_status et_count_training(et_forecast *out, const et_training *job, const et_onlooker *onlooker,
                            et_error *err) {
    census count = {0};
    et_trained unused = {0};
    et_trainer trainer = et_trainer_of(job, &unused);
    *out = (et_forecast){0};
    et_status status = count_run(out, &count, &trainer, onlooker, err);
    et_trainer_close(&trainer);
    et_pool_free(&count.pool);
    return status;
}

static et_status reserve_prediction(census *count, et_executor *executor, const et_dataset *sets,
                                    size_t batch_size, arena *own, et_error *err) {
    count->memory.parts[ET_PART_DATA] +=
        et_predictions_offset(executor->model, executor->model->output_count, (int64_t)batch_size);
    return reserve_batches(count, executor, ET_PREDICTING, sets, batch_size, own, err);
}

et_status et_count_scoring(et_footprint *out, et_executor *executor, et_dataset data, size_t batch_size,
                           bool with_targets, et_error *err) {
    census count = {.memory.parts[ET_PART_DATA] = et_staging_bytes(data.source, batch_size)};
    et_evaluator evaluator = {0};
    const et_dataset sets[] = {data, {0}};
    arena own = {0};
    et_status status = with_targets
                           ? et_evaluator_open(&evaluator, executor, batch_size, data.rows.count, err)
                           : reserve_prediction(&count, executor, sets, batch_size, &own, err);
    if (status == ET_OK && with_targets)
        status = reserve_evaluation(&count, &evaluator, sets, sets, &own, err);
    count_executor(&count.memory, executor, own);
    *out = count.memory;
    et_evaluator_close(&evaluator);
    et_pool_free(&count.pool);
    return status;
}
