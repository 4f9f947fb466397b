#include "model/pretrained/frozen.h"

#include "base/hash.h"
#include "base/machine.h"
#include "data/images.h"
#include "model/pretrained/base.h"

enum {
    MOST_ROWS = 256, /* in a batch */
    MOST_TOKENS = 1024,
    MOST_PIXELS = 1 << 16,
    PROGRESS_SECONDS = 30
};

typedef struct {
    const et_model *model;
    int input;
    const et_source *source;
    const uint64_t *starts;
    uint32_t table_rows;
    et_rows rows; /* in the table's order */
    et_device *device;
    const et_notices *notices;
} job;

/* The model with its weights in place, for as long as it encodes. */
typedef struct {
    const job *job;
    et_pool pool;
    et_model *whole;
    et_buffer *slots[ET_MAX_SLOTS];
    et_batch_layout layout;
    et_shard shard;
    et_status status;
    et_error *err;
} encoding;

static void fill_weights(void *user, char *host) {
    encoding *work = user;
    work->status = et_read_borrowed(work->job->model, &work->whole->weights, host, work->err);
}

static void fill_batch(void *user, char *host) {
    const encoding *work = user;
    et_batch_form(&work->layout, work->whole->outputs, &work->shard, (et_worker){.count = 1}, host);
}

static size_t batch_rows(const job *self, size_t first) {
    const et_feature *feature = &self->model->features->inputs[self->input];
    bool is_image = feature->type == ET_IMAGE;
    size_t count = 0;
    for (int64_t room = is_image ? MOST_PIXELS : MOST_TOKENS;
         room > 0 && count < MOST_ROWS && first + count < self->rows.count; count++)
        room -= is_image ? (int64_t)feature->image.height * feature->image.width
                         : et_sequence_length(self->source, feature, self->rows.items[first + count]);
    return count;
}

static et_status run_plan(encoding *work, et_plan *plan, size_t result_bytes, et_error *err) {
    const et_shard *shard = &work->shard;
    et_device *device = work->job->device;
    ET_TRY(et_stage_images(shard->source, &(et_staging){.rows = shard->rows, .count = shard->count}, err));
    ET_TRY(et_buffer_reserve(&work->slots[ET_SLOT_BATCH], device, work->layout.bytes, err));
    ET_TRY(et_buffer_reserve(&work->slots[ET_SLOT_RESULTS], device, result_bytes, err));
    et_buffer_fill(work->slots[ET_SLOT_BATCH], fill_batch, work);
    return et_plan_run(plan, work->slots, NULL, err);
}

static et_status encode_batch(encoding *work, int64_t *capacities, et_error *err) {
    const et_model *whole = work->whole;
    const et_shard *shard = &work->shard;
    for (int i = 0; i < whole->packed_count; i++)
        capacities[i] = et_capacity_for(whole->packed[i], shard->source, shard->rows, shard->count);
    et_graph *graph;
    et_plan *plan;
    size_t bytes;
    et_plan_size size = {.mode = ET_PREDICTING, .rows = (int64_t)shard->count, .capacities = capacities};
    ET_TRY(et_trunk_graph(whole, work->job->input, size, &graph, &work->layout, &bytes, err));
    ET_TRY(et_plan_new(&plan, work->job->device, graph, err));
    et_status status = run_plan(work, plan, bytes, err);
    et_plan_free(plan);
    return status;
}

static void put_results(const encoding *work, et_outlet *outlet) {
    const job *self = work->job;
    const uint32_t *rows = work->shard.rows;
    uint64_t steps = self->starts[rows[work->shard.count - 1] + 1] - self->starts[rows[0]];
    size_t bytes = steps * (size_t)self->model->stored[self->input].width * sizeof(float);
    char piece[1 << 14];
    for (size_t at = 0; at < bytes; at += sizeof piece) {
        size_t size = ET_MIN(sizeof piece, bytes - at);
        et_buffer_read(work->slots[ET_SLOT_RESULTS], at, piece, size);
        et_outlet_put(outlet, piece, size);
    }
}

static et_status encode_rows(encoding *work, et_outlet *outlet, et_error *err) {
    const job *self = work->job;
    int64_t *capacities;
    ET_TRY(et_model_new(&work->whole, self->model->config, self->model->features, NULL, err));
    ET_NEW(&work->pool, capacities, work->whole->packed_count, err);
    ET_TRY(et_buffer_new(&work->slots[ET_SLOT_WEIGHTS], self->device, work->whole->weights.bytes, err));
    et_buffer_fill(work->slots[ET_SLOT_WEIGHTS], fill_weights, work);
    ET_TRY(work->status);
    et_outlet_put(outlet, self->starts, (self->table_rows + (size_t)1) * sizeof *self->starts);
    double shown_at = et_now();
    for (size_t first = 0; first < self->rows.count; first += work->shard.count) {
        if (self->notices && self->notices->cancelled && *self->notices->cancelled)
            return et_fail(err, ET_CANCELLED, "interrupted while encoding");
        if (et_now() >= shown_at + PROGRESS_SECONDS) {
            et_notice(self->notices, "encoded %zu of %u rows", first, self->rows.count);
            shown_at = et_now();
        }
        work->shard = (et_shard){
            .source = self->source, .rows = self->rows.items + first, .count = batch_rows(self, first)};
        ET_TRY(encode_batch(work, capacities, err));
        put_results(work, outlet);
    }
    return ET_OK;
}

static et_status write_outputs(const void *user, et_outlet *outlet, et_error *err) {
    encoding work = {.job = user, .err = err};
    const job *self = work.job;
    et_notice(self->notices, "encoding %u rows of '%s' once, as its encoder is frozen", self->rows.count,
              self->model->features->inputs[self->input].name);
    et_status status = encode_rows(&work, outlet, err);
    for (int slot = 0; slot < ET_MAX_SLOTS; slot++) et_buffer_free(work.slots[slot]);
    et_model_free(work.whole);
    et_pool_free(&work.pool);
    return status;
}

/* The rows of all lists, once each, so that any split or fold of them has the same outputs. */
static et_status choose_rows(job *self, et_frozen_rows wanted, et_pool *pool, et_error *err) {
    const et_feature *feature = &self->model->features->inputs[self->input];
    uint64_t *starts;
    ET_NEW(pool, starts, self->table_rows + (size_t)1, err);
    ET_NEW(pool, self->rows.items, self->table_rows, err);
    for (const et_rows *list = wanted.lists; list < wanted.lists + wanted.list_count; list++)
        for (uint32_t i = 0; i < list->count; i++) starts[et_row_at(*list, i) + 1] = 1;
    for (uint32_t row = 0; row < self->table_rows; row++) {
        if (starts[row + 1]) self->rows.items[self->rows.count++] = row;
        if (starts[row + 1] && self->model->stored[self->input].has_steps)
            starts[row + 1] = et_sequence_length(self->source, feature, row);
        starts[row + 1] += starts[row];
    }
    self->starts = starts;
    return ET_OK;
}

/* The rows' tokens themselves, or else what decides their pixels. */
static et_status hash_inputs(const job *self, uint64_t image_files, et_pool *pool, uint64_t *hash,
                             et_error *err) {
    const et_feature *feature = &self->model->features->inputs[self->input];
    *hash = et_hash_text(feature->name, *hash);
    *hash = et_hash(self->starts, (self->table_rows + (size_t)1) * sizeof *self->starts, *hash);
    if (feature->type == ET_IMAGE) {
        const et_image_spec *image = &feature->image;
        double rules[] = {image->height,        image->width,        image->channels, image->crops,
                          image->crop_fraction, image->standardizes, image->precise,  image->least,
                          image->greatest,      feature->missing};
        *hash = et_hash(rules, sizeof rules, et_hash_text(feature->column, *hash ^ image_files));
        return ET_OK;
    }
    int32_t *ids;
    ET_NEW(pool, ids, feature->longest, err);
    for (const uint32_t *row = self->rows.items; row < self->rows.items + self->rows.count; row++) {
        uint32_t length = et_sequence_length(self->source, feature, *row);
        et_sequence_tokens(self->source, feature, *row, 0, length, ids);
        *hash = et_hash(ids, length * sizeof *ids, *hash);
    }
    return ET_OK;
}

static et_status store(et_model *model, job *self, et_frozen_rows rows, et_pool *pool, et_error *err) {
    et_stored *stored = &model->stored[self->input];
    et_derivation how = {"frozen encoder", et_hash_json(stored->encoder, stored->has_steps),
                         write_outputs,    self,
                         .costly = true,   .notices = self->notices};
    /* Instruction sets round differently. */
    how.settings = et_hash_text(et_device_describe(self->device)->isa, how.settings);
    ET_TRY(choose_rows(self, rows, pool, err));
    ET_TRY(hash_inputs(self, rows.image_files, pool, &how.settings, err));
    ET_TRY(et_hash_lender(model, stored->encoder, &how.settings, self->notices, err));
    et_derived outputs;
    ET_TRY(et_derive(&outputs, &model->shelf, rows.table, how, err));
    struct et_stored_rows *kept = stored->of;
    while (kept->source && kept->source != rows.source) kept++;
    const uint64_t *starts = outputs.data;
    *kept = (struct et_stored_rows){rows.source, starts, (const float *)(starts + self->table_rows + 1)};
    return ET_OK;
}

size_t et_borrowing_bytes(const et_model *model) {
    size_t borrowed = model->weights.whole_bytes - model->weights.bytes;
    return borrowed + borrowed / 4; /* batches are small enough for that */
}

bool et_stores_outputs(const et_model *model) {
    return model->weights.whole_bytes > model->weights.bytes;
}

et_status et_store_outputs(et_model *model, et_frozen_rows rows, et_device *device, const et_notices *notices,
                           et_error *err) {
    et_status status = ET_OK;
    for (int i = 0; i < model->features->input_count && status == ET_OK; i++) {
        if (!model->stored[i].encoder) continue;
        et_pool pool = {0};
        job self = {
            model, i, rows.source, .table_rows = rows.table->rows, .device = device, .notices = notices};
        status = store(model, &self, rows, &pool, err);
        et_pool_free(&pool);
    }
    return status;
}
