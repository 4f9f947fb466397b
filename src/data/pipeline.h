/* A pipeline says which rows come in which order and batches. Stages may be added in any order.
 *
 * After every stage the result is a known number of rows, cut into batches of one size of which only the last
 * may be short. Each stage maps positions to earlier positions, given the epoch, so nothing is ever replayed
 * or buffered, and a position is all that a resume needs. */
#ifndef ET_DATA_PIPELINE_H
#define ET_DATA_PIPELINE_H

#include "data/table.h"

typedef struct et_pipeline et_pipeline;

/* `rows` is lent; without `items` it is the first `count` rows of the table. `block_rows` is how many
 * neighbouring rows are worth reading together (et_source_block_rows), or 0 if that makes no difference. */
et_status et_pipeline_new(et_pipeline **out, et_rows rows, uint32_t block_rows, et_error *err);
void et_pipeline_free(et_pipeline *pipeline); /* accepts NULL */

/* Cuts the rows into batches, or batches anew. */
et_status et_pipeline_batch(et_pipeline *pipeline, size_t batch_size, et_error *err);

/* The next five count items: rows, or once there are batches, whole batches. */

et_status et_pipeline_take(et_pipeline *pipeline, size_t items, et_error *err);
et_status et_pipeline_skip(et_pipeline *pipeline, size_t items, et_error *err);
/* Keeps items `index`, `index + shards` and so on. */
et_status et_pipeline_shard(et_pipeline *pipeline, size_t shards, size_t index, et_error *err);
/* A new order for each epoch; a short batch stays last. More than ET_MOST_MIXED_BLOCKS blocks of rows are
 * mixed a window at a time, each window holding one block from each of ET_WINDOW_BLOCKS stretches of the
 * file.
 */
et_status et_pipeline_shuffle(et_pipeline *pipeline, uint64_t seed, et_error *err);
/* Sorts each `window` items' rows by `lengths`, which is lent and indexed by row number. Once there are
 * batches, it also mixes those of a window. It keeps one sorted window, so shuffle before it, not after. */
et_status et_pipeline_bucket(et_pipeline *pipeline, const uint32_t *lengths, size_t window, uint64_t seed,
                             et_error *err);

enum {
    ET_MOST_MIXED_BLOCKS = 1024,
    ET_WINDOW_BLOCKS = 256
};

typedef struct {
    int64_t epoch;
    size_t index; /* among the epoch's batches */
    const uint32_t *rows;
    size_t count;
    const void *data; /* what the latest map wrote, or NULL */
} et_pipeline_item;

/* Writes `row_bytes` for each row of `in`. A row's result must not depend on the rows beside it. */
typedef struct {
    et_status (*apply)(void *user, const et_pipeline_item *in, void *out, et_error *err);
    void *user;
    size_t row_bytes;
} et_map;

et_status et_pipeline_map(et_pipeline *pipeline, et_map map, et_error *err);
/* Has a cursor run the stages so far on a thread of its own, up to `batches` ahead of its reader. */
et_status et_pipeline_prefetch(et_pipeline *pipeline, size_t batches, et_error *err);

typedef struct {
    size_t rows;
    size_t batch_size; /* 0 until there are batches */
    size_t items;
} et_extent;

et_extent et_pipeline_extent(const et_pipeline *pipeline);

/* The row numbers at positions `first` to `first + count` of an epoch, whatever the batches. It allocates
 * nothing. Threads may call it at once unless the pipeline buckets. */
void et_pipeline_rows(et_pipeline *pipeline, int64_t epoch, size_t first, size_t count, uint32_t *out);

/* Reads the items of one epoch, with the maps applied. */
typedef struct et_cursor et_cursor;

/* Starts at item `first`. The pipeline is the cursor's alone until that is freed. */
et_status et_cursor_new(et_cursor **out, et_pipeline *pipeline, int64_t epoch, size_t first, et_error *err);
void et_cursor_free(et_cursor *cursor); /* accepts NULL */
/* The item is valid until the next call. Past the end its count is 0. A map's failure is final. */
et_status et_cursor_next(et_cursor *cursor, et_pipeline_item *out, et_error *err);

#endif
