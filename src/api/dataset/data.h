/* The inside of a data set: stored rows, and the stages that a pass applies to them. */
#ifndef ET_API_DATASET_DATA_H
#define ET_API_DATASET_DATA_H

#include "api/context.h"
#include "data/table.h"
#include "etude/data.h"

#include <pthread.h>

struct et_intake;

typedef enum {
    ET_STAGE_SHUFFLE,
    ET_STAGE_TAKE,
    ET_STAGE_SKIP,
    ET_STAGE_BATCH,
    ET_STAGE_MAP,
    ET_STAGE_PREFETCH
} et_stage_kind;

typedef struct {
    et_stage_kind kind;
    uint64_t value;
    etude_map map;
    void *user;
} et_data_stage;

struct etude_data {
    struct et_shared_rows *source;
    et_data_stage *stages;
    size_t stage_count, rows, batch_size;
    pthread_mutex_t lock;          /* guards the next two, which are each made once, when first needed */
    struct et_shared_rows *result; /* what the stages yield */
    et_text name;
    et_pool pool;
};

et_status et_require_data(const etude_data *data, et_error *err);
bool et_data_has_stage(const etude_data *data, et_stage_kind kind);

/* Opens what the stages yield, as et_table_open does a file, but leaves nothing in the cache. `reader` is
 * preprocessing.reader, or NULL. The caller frees the table, which may outlive `data`. */
et_status et_data_open_table(et_table **out, etude_context *context, etude_data *data, const json_t *reader,
                             et_error *err);
/* The same for the rows before any stage. */
et_status et_data_open_source(et_table **out, const etude_data *data, et_error *err);

/* ---- Users' columns (data_columns.c) ---- */

/* Checks item `index` of a user's array, and copies it with its stride filled in. It allocates nothing. */
et_status et_read_column(etude_column *out, const etude_column *columns, size_t index, et_error *err);
size_t et_column_row_bytes(const etude_column *column);
/* Adds `count` rows from `first` on to the run, with `flags` for the stored column. */
et_status et_feed_column(struct et_intake *intake, const etude_column *column, size_t first, size_t count,
                         uint32_t flags, et_error *err);

/* Adds a whole column of rank 1, with each row as a list. */
et_status et_feed_lists(struct et_intake *intake, const etude_column *column, et_error *err);

/* ---- Batches (data_batch.c) ---- */

/* A zeroed one is empty. */
struct etude_batch {
    size_t rows, count;
    etude_column *columns;
    et_status status; /* of etude_batch_set */
    et_error error;
    et_pool pool;
};

/* What a column's cells are handed back as. */
etude_type et_type_of_column(const et_table *table, const et_column *column);
/* Replaces the batch's content with these rows of the table. */
et_status et_batch_gather(etude_batch *batch, const et_table *table, const etude_type *types, et_rows rows,
                          et_error *err);

/* ---- Passes (data_cursor.c) ---- */

/* Sets `rows` and `batch_size` to what the stages make of `source_rows`. */
et_status et_data_measure(etude_data *data, uint32_t source_rows, et_error *err);
/* An et_feed whose `user` is a data set: one pass over it. */
et_status et_feed_data(void *data, struct et_intake *intake, et_error *err);

#endif
