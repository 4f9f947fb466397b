/* A pass over a data set. Its stages become a pipeline, which chooses the rows first and maps only those. */
#include "api/dataset/data.h"
#include "data/intake.h"
#include "data/pipeline.h"

/* What a map of the pipeline is given. */
typedef struct {
    etude_cursor *cursor;
    et_data_stage stage;
} step;

struct etude_cursor {
    et_table *table;
    etude_type *types;
    et_pipeline *pipeline;
    et_cursor *items;
    etude_batch *batches; /* item i lies in batch i % batch_count */
    size_t batch_count;
    et_pool pool;
};

static et_status choose_rows(et_pipeline **out, const etude_data *data, uint32_t rows, et_error *err) {
    ET_TRY(et_pipeline_new(out, (et_rows){.count = rows}, 0, err));
    for (size_t i = 0; i < data->stage_count; i++) {
        et_data_stage stage = data->stages[i];
        if (stage.kind == ET_STAGE_SHUFFLE) ET_TRY(et_pipeline_shuffle(*out, stage.value, err));
        if (stage.kind == ET_STAGE_TAKE) ET_TRY(et_pipeline_take(*out, stage.value, err));
        if (stage.kind == ET_STAGE_SKIP) ET_TRY(et_pipeline_skip(*out, stage.value, err));
        if (stage.kind == ET_STAGE_BATCH) ET_TRY(et_pipeline_batch(*out, stage.value, err));
    }
    return ET_OK;
}

et_status et_data_measure(etude_data *data, uint32_t source_rows, et_error *err) {
    et_pipeline *pipeline = NULL;
    et_status status = choose_rows(&pipeline, data, source_rows, err);
    if (status == ET_OK) {
        data->rows = et_pipeline_extent(pipeline).rows;
        data->batch_size = et_pipeline_extent(pipeline).batch_size;
    }
    et_pipeline_free(pipeline);
    return status;
}

static etude_batch *batch_of(const etude_cursor *cursor, const et_pipeline_item *item) {
    return &cursor->batches[item->index % cursor->batch_count];
}

static et_rows rows_of(const et_pipeline_item *item) {
    return (et_rows){(uint32_t *)item->rows, (uint32_t)item->count};
}

static et_status gather(void *user, const et_pipeline_item *item, void *unused, et_error *err) {
    (void)unused;
    const etude_cursor *cursor = user;
    return et_batch_gather(batch_of(cursor, item), cursor->table, cursor->types, rows_of(item), err);
}

static et_status apply(void *user, const et_pipeline_item *item, void *unused, et_error *err) {
    (void)unused;
    const step *self = user;
    etude_batch *batch = batch_of(self->cursor, item);
    etude_status status = self->stage.map(self->stage.user, batch);
    if (batch->status != ET_OK) return et_fail(err, batch->status, "%s", batch->error.message);
    if (status == ETUDE_OK) return batch->count ? ET_OK : et_fail(err, ET_INVALID, "a map left no column");
    return et_fail(err, status == ETUDE_INVALID || status == ETUDE_CANCELLED ? (et_status)status : ET_FAILED,
                   "a map stopped the data set at batch %zu", item->index + 1);
}

static et_status add_steps(etude_cursor *self, const etude_data *data, et_error *err) {
    size_t lead = 0;
    ET_NEW(&self->pool, self->types, self->table->column_count, err);
    for (uint32_t i = 0; i < self->table->column_count; i++)
        self->types[i] = et_type_of_column(self->table, &self->table->columns[i]);
    ET_TRY(et_pipeline_map(self->pipeline, (et_map){gather, .user = self}, err));
    for (size_t i = 0; i < data->stage_count; i++) {
        et_data_stage stage = data->stages[i];
        if (stage.kind == ET_STAGE_PREFETCH) {
            lead = ET_MAX(lead, stage.value);
            ET_TRY(et_pipeline_prefetch(self->pipeline, stage.value, err));
        } else if (stage.kind == ET_STAGE_MAP) {
            step *own;
            ET_ALLOC(own, et_pool_copy(&self->pool, &(step){self, stage}, 1, sizeof *own), err);
            ET_TRY(et_pipeline_map(self->pipeline, (et_map){apply, .user = own}, err));
        }
    }
    size_t count = ET_MIN(lead, et_pipeline_extent(self->pipeline).items) + 1;
    ET_NEW(&self->pool, self->batches, count, err);
    self->batch_count = count;
    return ET_OK;
}

/* For a data set without batches. */
static size_t rows_at_a_time(const et_table *table) {
    size_t values = 1;
    for (uint32_t i = 0; i < table->column_count; i++) values += ET_MAX(table->columns[i].width, 1);
    return ET_MIN(256, (1 << 20) / values + 1);
}

/* Without `gathers`, the items are only row numbers. */
static et_status start(etude_cursor *self, const etude_data *data, bool gathers, et_error *err) {
    ET_TRY(et_data_open_source(&self->table, data, err));
    ET_TRY(choose_rows(&self->pipeline, data, self->table->rows, err));
    if (!gathers || !data->batch_size)
        ET_TRY(et_pipeline_batch(self->pipeline, rows_at_a_time(self->table), err));
    if (gathers) ET_TRY(add_steps(self, data, err));
    return et_cursor_new(&self->items, self->pipeline, 0, 0, err);
}

static et_status open_cursor(etude_cursor **out, const etude_data *data, bool gathers, et_error *err) {
    et_pool pool = {0};
    *out = NULL;
    ET_TRY(et_require_data(data, err));
    ET_NEW(&pool, *out, 1, err);
    (*out)->pool = pool;
    et_status status = start(*out, data, gathers, err);
    if (status != ET_OK) {
        etude_cursor_free(*out);
        *out = NULL;
    }
    return status;
}

etude_status etude_cursor_new(etude_context *context, const etude_data *data, etude_cursor **out) {
    return et_end_call(context, open_cursor(out, data, true, &context->error));
}

etude_status etude_cursor_next(etude_context *context, etude_cursor *cursor, const etude_batch **out) {
    et_pipeline_item item = {0};
    et_status status = cursor ? et_cursor_next(cursor->items, &item, &context->error)
                              : et_fail(&context->error, ET_INVALID, "the cursor is NULL");
    *out = item.count ? batch_of(cursor, &item) : NULL;
    return et_end_call(context, status);
}

void etude_cursor_free(etude_cursor *cursor) {
    if (!cursor) return;
    et_cursor_free(cursor->items);
    for (size_t i = 0; i < cursor->batch_count; i++) et_pool_free(&cursor->batches[i].pool);
    et_pipeline_free(cursor->pipeline);
    et_table_free(cursor->table);
    et_pool_free(&cursor->pool);
}

/* Rows of integers may be tokens, whose number varies between batches, so they are kept as lists. Cells keep
 * the role that their format gave them, such as a folder's name being a class. */
static et_status feed_mapped(const etude_column *column, const et_table *source, et_intake *intake,
                             et_error *err) {
    bool are_whole = column->type == ETUDE_INT32 || column->type == ETUDE_INT64;
    if (are_whole && column->rank == 1) return et_feed_lists(intake, column, err);
    const et_column *before =
        are_whole || column->type == ETUDE_TEXT ? et_table_find(source, column->name) : NULL;
    uint32_t flags = before ? before->flags & (ET_COLUMN_CLASSES | ET_COLUMN_SPLITS) : 0;
    return et_feed_column(intake, column, 0, column->rows, flags, err);
}

static et_status feed_batch(const etude_batch *batch, const et_table *source, et_intake *intake,
                            et_error *err) {
    for (size_t i = 0; i < batch->count; i++) ET_TRY(feed_mapped(&batch->columns[i], source, intake, err));
    return et_intake_end_run(intake, batch->rows, err);
}

static et_status feed_items(etude_cursor *cursor, et_intake *intake, et_error *err) {
    if (!et_pipeline_extent(cursor->pipeline).rows)
        return et_intake_rows(intake, cursor->table, (et_rows){0}, 0, err);
    for (;;) {
        et_pipeline_item item;
        ET_TRY(et_cursor_next(cursor->items, &item, err));
        if (!item.count) return ET_OK;
        ET_TRY(cursor->batches ? feed_batch(batch_of(cursor, &item), cursor->table, intake, err)
                               : et_intake_rows(intake, cursor->table, rows_of(&item), 0, err));
    }
}

et_status et_feed_data(void *data, et_intake *intake, et_error *err) {
    etude_cursor *cursor;
    ET_TRY(open_cursor(&cursor, data, et_data_has_stage(data, ET_STAGE_MAP), err));
    et_status status = feed_items(cursor, intake, err);
    etude_cursor_free(cursor);
    return status;
}
