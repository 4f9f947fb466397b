#include "data/permutation.h"
#include "data/sort.h"
#include "data/stages.h"

typedef struct et_stage stage;

/* The rows of one window, sorted by length. */
typedef struct {
    const uint32_t *lengths;
    uint32_t size;
    int64_t epoch; /* with `start`, which window it holds; -1 for none */
    uint32_t start;
    uint32_t *positions;
    double *keys;
    void *spare;
} sorted_window;

struct et_stage {
    /* Replaces each of this stage's positions by the one before the stage. */
    void (*trace)(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions, size_t count);
    uint32_t rows, unit; /* before the stage: all rows, and those of an item */
    uint32_t first, step;
    uint64_t key;
    sorted_window window;
};

static size_t unit_of(const et_pipeline *pipeline) {
    return ET_MAX(pipeline->extent.batch_size, 1);
}

static void set_rows(et_pipeline *pipeline, size_t rows) {
    pipeline->extent.rows = rows;
    pipeline->extent.items = rows ? (rows - 1) / unit_of(pipeline) + 1 : 0;
}

et_status et_pipeline_new(et_pipeline **out, et_rows rows, uint32_t block_rows, et_error *err) {
    et_pool pool = {0};
    ET_NEW(&pool, *out, 1, err);
    **out = (et_pipeline){.pool = pool, .source = rows, .block_rows = block_rows};
    set_rows(*out, rows.count);
    return ET_OK;
}

void et_pipeline_free(et_pipeline *pipeline) {
    if (pipeline) et_pool_free(&pipeline->pool);
}

et_extent et_pipeline_extent(const et_pipeline *pipeline) {
    return pipeline->extent;
}

/* The rows in the first `items` items. */
static size_t rows_in(const et_pipeline *pipeline, size_t items) {
    return items < pipeline->extent.items ? items * unit_of(pipeline) : pipeline->extent.rows;
}

static et_status add_stage(et_pipeline *pipeline, stage added, et_error *err) {
    stage *stages;
    ET_ALLOC(stages, et_pool_grow(&pipeline->pool, pipeline->stages, pipeline->stage_count, sizeof *stages),
             err);
    added.rows = (uint32_t)pipeline->extent.rows;
    added.unit = (uint32_t)rows_in(pipeline, 1);
    stages[pipeline->stage_count++] = added;
    pipeline->stages = stages;
    return ET_OK;
}

/* Row numbers as they are after the first `stages` stages. */
static void find_rows(const et_pipeline *pipeline, size_t stages, int64_t epoch, size_t first, size_t count,
                      uint32_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = (uint32_t)(first + i);
    while (count && stages--)
        pipeline->stages[stages].trace(pipeline, &pipeline->stages[stages], epoch, out, count);
    const uint32_t *items = pipeline->source.items;
    for (size_t i = 0; items && i < count; i++) out[i] = items[out[i]];
}

void et_pipeline_rows(et_pipeline *pipeline, int64_t epoch, size_t first, size_t count, uint32_t *out) {
    find_rows(pipeline, pipeline->stage_count, epoch, first, count, out);
}

/* ---- Batch, take, skip and shard ---- */

et_status et_pipeline_batch(et_pipeline *pipeline, size_t batch_size, et_error *err) {
    if (!batch_size) return et_fail(err, ET_INVALID, "batch: the size must be at least 1");
    pipeline->extent.batch_size = batch_size;
    set_rows(pipeline, pipeline->extent.rows);
    return ET_OK;
}

et_status et_pipeline_take(et_pipeline *pipeline, size_t items, et_error *err) {
    (void)err;
    set_rows(pipeline, rows_in(pipeline, items));
    return ET_OK;
}

static void trace_stride(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions,
                         size_t count) {
    (void)pipeline, (void)epoch;
    for (size_t i = 0; i < count; i++) {
        uint32_t item = self->first + positions[i] / self->unit * self->step;
        positions[i] = item * self->unit + positions[i] % self->unit;
    }
}

/* Keeps items `first`, `first + step` and so on. */
static et_status add_stride(et_pipeline *pipeline, size_t first, size_t step, et_error *err) {
    size_t items = pipeline->extent.items;
    if (first >= items) return et_pipeline_take(pipeline, 0, err);
    step = ET_MIN(step, items);
    ET_TRY(add_stage(pipeline, (stage){trace_stride, .first = (uint32_t)first, .step = (uint32_t)step}, err));
    size_t before_last = (items - 1 - first) / step, last = first + before_last * step;
    set_rows(pipeline,
             rows_in(pipeline, before_last) + rows_in(pipeline, last + 1) - rows_in(pipeline, last));
    return ET_OK;
}

et_status et_pipeline_skip(et_pipeline *pipeline, size_t items, et_error *err) {
    return add_stride(pipeline, items, 1, err);
}

et_status et_pipeline_shard(et_pipeline *pipeline, size_t shards, size_t index, et_error *err) {
    if (index >= shards)
        return et_fail(err, ET_INVALID, "shard: there is no shard %zu of %zu", index, shards);
    return add_stride(pipeline, index, shards, err);
}

/* ---- Shuffle ---- */

static void trace_row_shuffle(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions,
                              size_t count) {
    (void)pipeline;
    et_permutation order = et_permutation_of(et_random_bits(self->key, (uint64_t)epoch), self->rows);
    for (size_t i = 0; i < count; i++) positions[i] = et_permuted(&order, positions[i]);
}

/* `order` permutes the whole batches. */
static uint32_t in_shuffled_batch(const et_permutation *order, uint32_t unit, uint32_t position) {
    uint32_t batch = position / unit;
    return batch < order->count ? et_permuted(order, batch) * unit + position % unit : position;
}

static void trace_batch_shuffle(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions,
                                size_t count) {
    (void)pipeline;
    et_permutation order =
        et_permutation_of(et_random_bits(self->key, (uint64_t)epoch), self->rows / self->unit);
    for (size_t i = 0; i < count; i++) positions[i] = in_shuffled_batch(&order, self->unit, positions[i]);
}

/* The rows are ET_WINDOW_BLOCKS stretches, each with a block for every window, and then a few spare rows that
 * the windows share out. A window thus has the file's mix of classes even if the file is sorted by them. */
static void trace_block_shuffle(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions,
                                size_t count) {
    uint64_t key = et_random_bits(self->key, (uint64_t)epoch);
    uint32_t windows = self->rows / ET_WINDOW_BLOCKS / pipeline->block_rows, size = self->rows / windows;
    uint32_t block = size / ET_WINDOW_BLOCKS, in_blocks = block * ET_WINDOW_BLOCKS, current = UINT32_MAX;
    et_permutation order = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t window = ET_MIN(positions[i] / size, windows - 1), start = window * size;
        if (window != current)
            order = et_permutation_of(et_random_bits(key, ET_WINDOW_BLOCKS + (uint64_t)window),
                                      window == windows - 1 ? self->rows - start : size);
        current = window;
        uint32_t place = et_permuted(&order, positions[i] - start), stretch = place % ET_WINDOW_BLOCKS;
        uint32_t turn = ((uint32_t)(et_random_bits(key, stretch) >> 33) + window) % windows;
        positions[i] = place < in_blocks
                           ? (stretch * windows + turn) * block + place / ET_WINDOW_BLOCKS
                           : windows * in_blocks + window * (size - in_blocks) + place - in_blocks;
    }
}

et_status et_pipeline_shuffle(et_pipeline *pipeline, uint64_t seed, et_error *err) {
    stage added = {trace_row_shuffle, .key = et_random_key(seed, "order")};
    if (unit_of(pipeline) > 1)
        added.trace = trace_batch_shuffle;
    else if (pipeline->block_rows && pipeline->extent.rows / pipeline->block_rows > ET_MOST_MIXED_BLOCKS)
        added.trace = trace_block_shuffle;
    return add_stage(pipeline, added, err);
}

/* ---- Bucket by length ---- */

static void sort_window(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t start,
                        uint32_t size) {
    sorted_window *window = &self->window;
    find_rows(pipeline, (size_t)(self - pipeline->stages), epoch, start, size, window->positions);
    for (uint32_t i = 0; i < size; i++) {
        window->keys[i] = window->lengths[window->positions[i]];
        window->positions[i] = start + i;
    }
    et_sort_in(window->keys, window->positions, size, window->spare);
    window->epoch = epoch;
    window->start = start;
}

static void trace_bucket(const et_pipeline *pipeline, stage *self, int64_t epoch, uint32_t *positions,
                         size_t count) {
    sorted_window *window = &self->window;
    uint64_t key = et_random_bits(self->key, (uint64_t)epoch);
    for (size_t i = 0; i < count; i++) {
        uint32_t place = positions[i] % window->size, start = positions[i] - place;
        uint32_t size = ET_MIN(window->size, self->rows - start);
        if (window->epoch != epoch || window->start != start) sort_window(pipeline, self, epoch, start, size);
        if (self->unit > 1) {
            et_permutation order = et_permutation_of(et_random_bits(key, start), size / self->unit);
            place = in_shuffled_batch(&order, self->unit, place);
        }
        positions[i] = window->positions[place];
    }
}

et_status et_pipeline_bucket(et_pipeline *pipeline, const uint32_t *lengths, size_t window, uint64_t seed,
                             et_error *err) {
    if (!window) return et_fail(err, ET_INVALID, "bucket: the window must be at least 1");
    sorted_window sorted = {lengths, (uint32_t)rows_in(pipeline, window), .epoch = -1};
    ET_NEW(&pipeline->pool, sorted.positions, sorted.size, err);
    ET_NEW(&pipeline->pool, sorted.keys, sorted.size, err);
    ET_ALLOC(sorted.spare, et_pool_alloc(&pipeline->pool, sorted.size, ET_SORT_SPARE_BYTES), err);
    return add_stage(pipeline, (stage){trace_bucket, .key = et_random_key(seed, "buckets"), .window = sorted},
                     err);
}

/* ---- Map and prefetch: they move no row, so a cursor applies them to the final batches ---- */

et_status et_pipeline_map(et_pipeline *pipeline, et_map map, et_error *err) {
    et_map *maps;
    ET_ALLOC(maps, et_pool_grow(&pipeline->pool, pipeline->maps, pipeline->map_count, sizeof *maps), err);
    maps[pipeline->map_count++] = map;
    pipeline->maps = maps;
    return ET_OK;
}

et_status et_pipeline_prefetch(et_pipeline *pipeline, size_t batches, et_error *err) {
    if (!batches) return et_fail(err, ET_INVALID, "prefetch: the count must be at least 1");
    pipeline->early_maps = pipeline->map_count;
    pipeline->lead = ET_MAX(pipeline->lead, batches);
    return ET_OK;
}
