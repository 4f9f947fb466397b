#include "model/executor.h"

#include "data/images.h"
#include "graph/ops/vocabulary.h"
#include "graph/passes.h"
#include "model/generation.h"

#include <stdio.h>
#include <stdlib.h>

const char *et_precision_name(et_precision precision) {
    static const char *const names[] = {"float32", "bfloat16", "simulated_bfloat16"};
    return names[precision];
}

et_arithmetic et_arithmetic_of(const et_device *device, et_precision precision) {
    et_arithmetic arithmetic;
    const et_device_info *info = et_device_describe(device);
    snprintf(arithmetic.text, sizeof arithmetic.text, "%s in %s%s", info->isa, et_precision_name(precision),
             precision == ET_BFLOAT16 && info->amx ? " on AMX" : "");
    return arithmetic;
}

static et_status expect_lengths(et_executor *executor, et_error *err) {
    size_t packed = (size_t)executor->model->packed_count;
    if (!packed) return ET_OK;
    if (executor->precision == ET_BFLOAT16) et_device_expect_bfloat16(executor->device);
    ET_ALLOC(executor->capacities, calloc((ET_CACHED_PLANS + 1) * packed, sizeof *executor->capacities), err);
    for (size_t i = 0; i < ET_CACHED_PLANS; i++)
        executor->plans[i].size.capacities = executor->capacities + i * packed;
    return ET_OK;
}

et_status et_executor_open(et_executor *executor, const et_model *model, et_device *device,
                           et_precision precision, et_error *err) {
    *executor = (et_executor){.model = model, .device = device, .precision = precision};
    ET_TRY(expect_lengths(executor, err));
    return et_buffer_new(&executor->weights, device, model->weights.bytes, err);
}

et_status et_executor_open_beside(et_executor *lane, const et_executor *parent, et_device *device,
                                  et_error *err) {
    *lane = (et_executor){.model = parent->model,
                          .device = device,
                          .precision = parent->precision,
                          .recomputes = parent->recomputes,
                          .weights = parent->weights,
                          .weights_are_final = parent->weights_are_final,
                          .is_lane = true};
    return expect_lengths(lane, err);
}

et_status et_executor_open_lane(et_executor *lane, const et_executor *parent, et_error *err) {
    et_device *device;
    *lane = (et_executor){0};
    ET_TRY(et_device_new_lane(&device, parent->device, err));
    return et_executor_open_beside(lane, parent, device, err);
}

void et_executor_close(et_executor *executor) {
    for (int i = 0; i < ET_CACHED_PLANS; i++) et_plan_free(executor->plans[i].plan);
    free(executor->capacities);
    et_buffer_free(executor->batch);
    et_buffer_free(executor->predictions);
    et_buffer_free(executor->cache);
    et_buffer_free(executor->panels);
    if (executor->is_lane)
        et_device_free(executor->device);
    else
        et_buffer_free(executor->weights);
    *executor = (et_executor){0};
}

size_t et_executor_bytes(const et_executor *executor) {
    return (executor->is_lane ? 0 : et_buffer_bytes(executor->weights)) + et_buffer_bytes(executor->batch) +
           et_buffer_bytes(executor->predictions) + et_buffer_bytes(executor->cache) +
           et_buffer_bytes(executor->panels) + et_device_arena_bytes(executor->device);
}

static bool is_faster_in_float32(const void *device, const et_op *op, const et_call *call) {
    return et_device_prefers_float32(device, op, call);
}

/* A simulation rounds all that any processor would. */
static void narrow(const et_executor *executor, et_graph *graph) {
    if (executor->precision == ET_BFLOAT16)
        et_graph_narrow(graph, ET_BF16, (et_exemption){is_faster_in_float32, executor->device});
    else
        et_graph_narrow(graph, ET_F32, (et_exemption){0});
}

static et_status make_plan(et_executor *executor, et_cached_plan *entry, et_error *err) {
    const et_model *model = executor->model;
    et_graph *graph;
    et_plan *plan;
    ET_TRY(et_model_graph(model, entry->size, &graph, &entry->layout, &entry->results, err));
    if (executor->recomputes && entry->size.mode == ET_TRAINING_STEP) et_graph_checkpoint(graph);
    if (entry->size.narrows) narrow(executor, graph);
    ET_TRY(et_plan_new(&plan, executor->device, graph, err));
    et_status status = et_buffer_reserve(&executor->batch, executor->device, entry->layout.bytes, err);
    if (status == ET_OK && entry->size.mode != ET_TRAINING_STEP)
        status = et_buffer_reserve(&executor->predictions, executor->device, entry->results.bytes, err);
    if (status == ET_OK)
        entry->plan = plan;
    else
        et_plan_free(plan);
    return status;
}

static et_plan_size size_for(const et_executor *executor, et_mode mode, const et_shard *shard) {
    const et_model *model = executor->model;
    et_plan_size size = {.mode = mode, .rows = (int64_t)shard->count};
    if (model->packed_count) size.capacities = executor->capacities + ET_CACHED_PLANS * model->packed_count;
    for (int i = 0; i < model->packed_count; i++) {
        const et_feature *feature = model->packed[i];
        bool unknown = feature->is_output && mode == ET_PREDICTING;
        size.capacities[i] = unknown ? 0 : et_capacity_for(feature, shard->source, shard->rows, shard->count);
    }
    return size;
}

static bool same_size(const et_model *model, et_plan_size a, et_plan_size b) {
    for (int i = 0; i < model->packed_count; i++)
        if (a.capacities[i] != b.capacities[i]) return false;
    return a.mode == b.mode && a.rows == b.rows;
}

static bool holds_code(const et_executor *executor, const et_cached_plan *entry) {
    return entry->plan && entry->size.narrows && executor->precision == ET_BFLOAT16;
}

static int generated_sizes(const et_executor *executor, int packed) {
    int count = 0;
    for (const et_cached_plan *entry = executor->plans; entry < executor->plans + ET_CACHED_PLANS; entry++) {
        bool is_first = holds_code(executor, entry);
        for (const et_cached_plan *other = executor->plans; other < entry && is_first; other++)
            is_first = !holds_code(executor, other) ||
                       other->size.capacities[packed] != entry->size.capacities[packed];
        count += is_first;
    }
    return count;
}

/* Frees the plans unused for longest. */
static void bound_generated_code(et_executor *executor) {
    for (int packed = 0; packed < executor->model->packed_count; packed++) {
        while (generated_sizes(executor, packed) > ET_GENERATED_SIZES) {
            et_cached_plan *oldest = NULL;
            for (et_cached_plan *entry = executor->plans; entry < executor->plans + ET_CACHED_PLANS; entry++)
                if (holds_code(executor, entry) && (!oldest || entry->last_use < oldest->last_use))
                    oldest = entry;
            if (!oldest) return;
            et_plan_free(oldest->plan);
            oldest->plan = NULL;
            oldest->last_use = 0;
        }
    }
}

static et_status find_plan(et_executor *executor, et_plan_size size, const et_cached_plan **out,
                           et_error *err) {
    const et_model *model = executor->model;
    et_cached_plan *chosen = executor->plans; /* the match, or else the entry unused for longest */
    bool found = false;
    for (et_cached_plan *entry = executor->plans; entry < executor->plans + ET_CACHED_PLANS && !found;
         entry++) {
        found = entry->plan && same_size(model, entry->size, size);
        if (found || entry->last_use < chosen->last_use) chosen = entry;
    }
    if (!found) {
        et_plan_free(chosen->plan);
        bool narrows = size.mode == ET_TRAINING_STEP && executor->precision != ET_FLOAT32;
        *chosen = (et_cached_plan){.size = {size.mode, size.rows, chosen->size.capacities, narrows}};
        for (int i = 0; i < model->packed_count; i++) chosen->size.capacities[i] = size.capacities[i];
        ET_TRY(make_plan(executor, chosen, err));
    }
    chosen->last_use = ++executor->uses;
    if (!found) bound_generated_code(executor);
    *out = chosen;
    return ET_OK;
}

et_status et_executor_plan(et_executor *executor, et_mode mode, const et_shard *shard, const et_plan **out,
                           et_error *err) {
    const et_cached_plan *entry;
    ET_TRY(find_plan(executor, size_for(executor, mode, shard), &entry, err));
    *out = entry->plan;
    return ET_OK;
}

et_status et_executor_prepare(et_executor *executor, et_mode mode, size_t rows, et_error *err) {
    const et_plan *plan;
    return et_executor_plan(executor, mode, &(et_shard){.count = rows}, &plan, err);
}

et_status et_executor_reserve(et_executor *executor, et_plan_size size, const et_plan **out, et_error *err) {
    const et_model *model = executor->model;
    const et_cached_plan *entry;
    ET_TRY(find_plan(executor, size, &entry, err));
    *out = entry->plan;
    for (int o = 0; size.mode == ET_PREDICTING && o < model->output_count; o++)
        if (et_has_tokens(model->outputs[o].feature))
            ET_TRY(et_reserve_generation(executor, &model->outputs[o], &entry->results.handovers[o],
                                         (size_t)size.rows, err));
    return ET_OK;
}

typedef struct {
    const et_batch_layout *layout;
    const et_output *outputs;
    const et_shard *shard;
    int threads;
    char *host;
    const et_executor *executor;
} batch_job;

static void form_share(void *user, et_worker worker) {
    const batch_job *job = user;
    et_batch_form(job->layout, job->outputs, job->shard, worker, job->host);
}

static void form_batch(void *user, char *host) {
    const size_t worth_sharing = 1 << 17; /* bytes */
    batch_job *job = user;
    job->host = host;
    et_team_run(job->layout->bytes >= worth_sharing ? job->threads : 1, form_share, job);
}

static void run_errands(void *user, size_t step, size_t steps) {
    const batch_job *job = user;
    const et_shard *shard = job->shard;
    size_t first = shard->upcoming.count * step / steps, end = shard->upcoming.count * (step + 1) / steps;
    if (first < end) et_source_prefetch(shard->source, shard->upcoming.items + first, end - first);
    if (job->executor->errand) job->executor->errand(job->executor->errand_user, step);
}

static et_status run(et_executor *executor, const et_cached_plan *entry, const et_shard *shard,
                     et_buffer *results, et_ledger *ledger, et_error *err) {
    et_ledger_enter(ledger, ET_PHASE_INPUT);
    batch_job job = {&entry->layout, executor->model->outputs,
                     shard,          et_device_describe(executor->device)->threads,
                     NULL,           executor};
    et_buffer_fill(executor->batch, form_batch, &job);
    et_ledger_enter(ledger, ET_PHASE_FORWARD);
    et_buffer *slots[ET_MAX_SLOTS] = {[ET_SLOT_WEIGHTS] = executor->weights,
                                      [ET_SLOT_BATCH] = executor->batch,
                                      [ET_SLOT_RESULTS] = results};
    et_device_set_errand(executor->device, shard->upcoming.count || executor->errand ? run_errands : NULL,
                         &job);
    et_status status = et_plan_run(entry->plan, slots, ledger, err);
    et_device_set_errand(executor->device, NULL, NULL);
    return status;
}

et_status et_executor_gradient(et_executor *executor, const et_shard *shard, et_buffer *results,
                               et_ledger *ledger, et_error *err) {
    const et_cached_plan *entry;
    ET_TRY(find_plan(executor, size_for(executor, ET_TRAINING_STEP, shard), &entry, err));
    return run(executor, entry, shard, results, ledger, err);
}

static void read_marks(const et_buffer *results, size_t offset, const et_output *output, size_t count,
                       float *predictions) {
    for (size_t i = 0; i < count; i++) {
        float marks[ET_MARKS];
        et_buffer_read(results, offset + i * sizeof marks, marks, sizeof marks);
        et_token_row *row = et_token_row_at(output, predictions, i);
        row->loss = marks[ET_MARK_LOSS];
        row->right = marks[ET_MARK_RIGHT];
        row->targets = marks[ET_MARK_TARGETS];
    }
}

/* Fills the `predictions` from their row `first` on. */
static et_status infer(et_executor *executor, et_mode mode, const et_shard *shard, float *const *predictions,
                       size_t first, et_error *err) {
    const et_model *model = executor->model;
    const et_cached_plan *entry;
    ET_TRY(et_stage_images(shard->source, &(et_staging){.rows = shard->rows, .count = shard->count}, err));
    ET_TRY(find_plan(executor, size_for(executor, mode, shard), &entry, err));
    ET_TRY(run(executor, entry, shard, executor->predictions, NULL, err));
    for (int o = 0; o < model->output_count; o++) {
        const et_output *output = &model->outputs[o];
        size_t offset = et_predictions_offset(model, o, (int64_t)shard->count);
        float *out = predictions[o] + first * (size_t)output->width;
        if (!et_has_tokens(output->feature))
            et_buffer_read(executor->predictions, offset, out,
                           shard->count * (size_t)output->width * sizeof *out);
        else if (mode == ET_SCORING)
            read_marks(executor->predictions, offset, output, shard->count, out);
        else
            ET_TRY(et_generate(executor, output, &entry->results.handovers[o], shard, out, err));
    }
    return ET_OK;
}

et_status et_executor_predict(et_executor *executor, const et_source *source, const uint32_t *rows,
                              size_t count, float *const *predictions, et_error *err) {
    et_shard shard = {.source = source, .rows = rows, .count = count};
    return infer(executor, ET_PREDICTING, &shard, predictions, 0, err);
}

et_status et_executor_score(et_executor *executor, const et_source *source, const uint32_t *rows,
                            size_t count, float *const *predictions, et_error *err) {
    if (!executor->model->has_token_outputs)
        return et_executor_predict(executor, source, rows, count, predictions, err);
    for (size_t first = 0; first < count; first += ET_MOST_FORCED_ROWS) {
        et_shard shard = {.source = source,
                          .rows = rows + first,
                          .count = ET_MIN((size_t)ET_MOST_FORCED_ROWS, count - first)};
        ET_TRY(infer(executor, ET_SCORING, &shard, predictions, first, err));
    }
    return ET_OK;
}

et_status et_predictions_new(float ***out, et_pool *pool, const et_model *model, size_t count,
                             et_error *err) {
    ET_NEW(pool, *out, model->output_count, err);
    for (int o = 0; o < model->output_count; o++)
        ET_NEW(pool, (*out)[o], count * (size_t)model->outputs[o].width, err);
    return ET_OK;
}
