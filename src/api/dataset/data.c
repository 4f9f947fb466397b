/* Data sets: where their rows come from, their stages, and their names. */
#include "api/dataset/data.h"

#include "base/json.h"
#include "base/machine.h"
#include "data/arrow.h"
#include "data/kept.h"

#include <stdlib.h>

static const char in_memory[] = "the data set";

/* Stored rows, which the data sets made from them share. */
typedef struct et_shared_rows {
    atomic_size_t users;
    uint32_t count;
    const char *title, *folder; /* the latter is what relative paths in cells start from */
    json_t *reader;             /* of the files that they came from, or NULL */
    pthread_mutex_t lock;       /* guards `kept`, which sharing replaces */
    et_kept kept;
    et_pool pool;
} shared_rows;

static shared_rows *hold(shared_rows *rows) {
    rows->users++;
    return rows;
}

static void release(shared_rows *rows) {
    if (!rows || --rows->users) return;
    et_kept_close(&rows->kept);
    json_decref(rows->reader);
    pthread_mutex_destroy(&rows->lock);
    et_pool_free(&rows->pool);
}

/* A request for a few predictions should not wake other threads. */
static int threads_for(size_t rows) {
    return rows < 1000 ? 1 : et_machine_cores();
}

/* `like` has the count, if it is known, the title, the folder and the reader. */
static et_status fill(shared_rows *self, const shared_rows *like, et_feed feed, const atomic_bool *cancelled,
                      et_error *err) {
    ET_ALLOC(self->title, et_pool_printf(&self->pool, "%s", like->title), err);
    ET_ALLOC(self->folder, et_pool_printf(&self->pool, "%s", like->folder), err);
    if (like->reader) ET_ALLOC(self->reader, json_deep_copy(like->reader), err);
    ET_TRY(et_kept_build(&self->kept, feed, self->title, self->reader, threads_for(like->count), cancelled,
                         err));
    self->count = self->kept.store.table.rows;
    return ET_OK;
}

static et_status store_rows(shared_rows **out, etude_context *context, const shared_rows *like, et_feed feed,
                            et_error *err) {
    et_pool pool = {0};
    shared_rows *self;
    ET_NEW(&pool, self, 1, err);
    *self = (shared_rows){1, .lock = PTHREAD_MUTEX_INITIALIZER, .pool = pool};
    et_status status = fill(self, like, feed, &context->cancelled, err);
    if (status == ET_OK)
        *out = self;
    else
        release(self);
    return status;
}

et_status et_require_data(const etude_data *data, et_error *err) {
    return data ? ET_OK : et_fail(err, ET_INVALID, "the data set is NULL");
}

/* Takes `source`. */
static et_status new_data(etude_data **out, shared_rows *source, et_error *err) {
    et_pool pool = {0};
    *out = et_pool_alloc(&pool, 1, sizeof **out);
    if (!*out) {
        release(source);
        return et_fail_memory(err);
    }
    **out = (etude_data){source, .rows = source->count, .lock = PTHREAD_MUTEX_INITIALIZER, .pool = pool};
    return ET_OK;
}

void etude_data_free(etude_data *data) {
    if (!data) return;
    release(data->source);
    release(data->result);
    et_text_free(&data->name);
    pthread_mutex_destroy(&data->lock);
    et_pool_free(&data->pool);
}

size_t etude_data_rows(const etude_data *data) {
    return data->rows;
}

size_t etude_data_batch_size(const etude_data *data) {
    return data->batch_size;
}

/* ---- Sources ---- */

static et_status from_feed(etude_data **out, etude_context *context, const shared_rows *like, et_feed feed) {
    shared_rows *source;
    ET_TRY(store_rows(&source, context, like, feed, &context->error));
    return new_data(out, source, &context->error);
}

static const et_schema file_options = {
    .name = "options",
    .keys = (const et_key[]){{"data", ET_KEY_TEXT, .flags = ET_KEY_REQUIRED | ET_KEY_ONE_OR_LIST},
                             {"reader", ET_KEY_SECTION, .schema = &et_reader_schema},
                             {0}},
};

static et_status read_files(etude_data **out, etude_context *context, json_t *options, et_error *err) {
    et_table *table;
    json_t *reader = json_object_get(options, "reader");
    ET_TRY(
        et_table_open(&table, et_get(options, "data"), reader, et_machine_cores(), &context->notices, err));
    shared_rows like = {
        .count = table->rows, .title = table->path, .folder = table->files->folder, .reader = reader};
    et_status status = from_feed(out, context, &like, (et_feed){et_feed_table, .user = table});
    et_table_free(table);
    return status;
}

etude_status etude_data_from_files(etude_context *context, const char *options, etude_data **out) {
    et_config *parsed = NULL;
    *out = NULL;
    et_status status = et_read_options(&parsed, &file_options, options, &context->error);
    if (status == ET_OK) status = read_files(out, context, et_config_root(parsed), &context->error);
    et_config_free(parsed);
    etude_status outcome = et_end_call(context, status);
    if (outcome != ETUDE_OK) { /* a callback may have failed too late to stop the reading */
        etude_data_free(*out);
        *out = NULL;
    }
    return outcome;
}

typedef struct {
    const etude_column *items;
    size_t count, rows;
} column_list;

static et_status feed_columns(void *user, et_intake *intake, et_error *err) {
    const column_list *list = user;
    size_t first = 0;
    do {
        size_t rows = ET_MIN(list->rows - first, et_run_rows(list->count));
        for (size_t i = 0; i < list->count; i++) {
            etude_column column;
            ET_TRY(et_read_column(&column, list->items, i, err));
            if (column.rows != list->rows)
                return et_fail(err, ET_INVALID, "%s: '%.60s' has %zu rows and '%.60s' has %zu", in_memory,
                               list->items->name, list->rows, column.name, column.rows);
            ET_TRY(et_feed_column(intake, &column, first, rows, 0, err));
        }
        ET_TRY(et_intake_end_run(intake, rows, err));
        first += rows;
    } while (first < list->rows);
    return ET_OK;
}

etude_status etude_data_from_columns(etude_context *context, const etude_column *columns, size_t count,
                                     etude_data **out) {
    etude_column first = {0};
    *out = NULL;
    et_status status = count ? et_read_column(&first, columns, 0, &context->error) : ET_OK;
    shared_rows like = {.count = (uint32_t)first.rows, .title = in_memory, .folder = ""};
    if (status == ET_OK)
        status = from_feed(out, context, &like,
                           (et_feed){feed_columns, .user = &(column_list){columns, count, first.rows}});
    return et_end_call(context, status);
}

etude_status etude_data_from_arrow(etude_context *context, struct ArrowArrayStream *stream,
                                   etude_data **out) {
    *out = NULL;
    if (!stream || !stream->release)
        return et_end_call(context,
                           et_fail(&context->error, ET_INVALID, "the Arrow stream has been released"));
    shared_rows like = {.count = ET_MOST_ROWS, .title = in_memory, .folder = ""};
    et_status status = from_feed(out, context, &like, (et_feed){et_feed_arrow, .user = stream});
    stream->release(stream);
    return et_end_call(context, status);
}

/* ---- Stages ---- */

bool et_data_has_stage(const etude_data *data, et_stage_kind kind) {
    for (size_t i = 0; i < data->stage_count; i++)
        if (data->stages[i].kind == kind) return true;
    return false;
}

/* Maps run last, on the final batches. So the batches that one was promised must stay as they are. */
static et_status check_stage(const etude_data *data, et_data_stage stage, et_error *err) {
    bool batched = false, promised = false;
    ET_TRY(et_require_data(data, err));
    for (size_t i = 0; i < data->stage_count; i++) {
        batched |= data->stages[i].kind == ET_STAGE_BATCH;
        promised |= batched && data->stages[i].kind == ET_STAGE_MAP;
    }
    if (stage.kind == ET_STAGE_BATCH && promised && stage.value != data->batch_size)
        return et_fail(err, ET_INVALID, "batch: a map already works on batches of %zu", data->batch_size);
    if (stage.kind == ET_STAGE_MAP && !stage.map)
        return et_fail(err, ET_INVALID, "map: the function is NULL");
    if (stage.kind == ET_STAGE_PREFETCH && !stage.value)
        return et_fail(err, ET_INVALID, "prefetch: the count must be at least 1");
    return ET_OK;
}

static et_status follow(etude_data *self, const etude_data *before, et_data_stage stage, et_error *err) {
    ET_NEW(&self->pool, self->stages, before->stage_count + 1, err);
    for (size_t i = 0; i < before->stage_count; i++) self->stages[self->stage_count++] = before->stages[i];
    self->stages[self->stage_count++] = stage;
    return et_data_measure(self, self->source->count, err);
}

static etude_status add_stage(etude_context *context, const etude_data *data, et_data_stage stage,
                              etude_data **out) {
    *out = NULL;
    et_status status = check_stage(data, stage, &context->error);
    if (status == ET_OK) status = new_data(out, hold(data->source), &context->error);
    if (status == ET_OK) status = follow(*out, data, stage, &context->error);
    if (status != ET_OK) {
        etude_data_free(*out);
        *out = NULL;
    }
    return et_end_call(context, status);
}

etude_status etude_data_shuffle(etude_context *context, const etude_data *data, uint64_t seed,
                                etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_SHUFFLE, .value = seed}, out);
}

etude_status etude_data_take(etude_context *context, const etude_data *data, size_t count, etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_TAKE, .value = count}, out);
}

etude_status etude_data_skip(etude_context *context, const etude_data *data, size_t count, etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_SKIP, .value = count}, out);
}

etude_status etude_data_batch(etude_context *context, const etude_data *data, size_t size, etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_BATCH, .value = size}, out);
}

etude_status etude_data_map(etude_context *context, const etude_data *data, etude_map map, void *user,
                            etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_MAP, 0, map, user}, out);
}

etude_status etude_data_prefetch(etude_context *context, const etude_data *data, size_t batches,
                                 etude_data **out) {
    return add_stage(context, data, (et_data_stage){ET_STAGE_PREFETCH, .value = batches}, out);
}

/* ---- What the stages yield ---- */

static et_status run_stages(etude_data *data, etude_context *context, et_error *err) {
    if (data->result) return ET_OK;
    if (data->rows != data->source->count || et_data_has_stage(data, ET_STAGE_SHUFFLE) ||
        et_data_has_stage(data, ET_STAGE_MAP))
        return store_rows(&data->result, context, data->source, (et_feed){et_feed_data, .user = data}, err);
    data->result = hold(data->source);
    return ET_OK;
}

static et_status open_rows(et_table **out, shared_rows *rows, const json_t *reader, et_error *err) {
    et_text name = {0};
    pthread_mutex_lock(&rows->lock);
    et_kept_name(&name, &rows->kept, 0, rows->folder);
    json_t *names = name.failed ? NULL : json_string_nocheck(name.data);
    *out = NULL;
    et_status status =
        names ? et_table_open(out, names, reader, threads_for(rows->count), NULL, err) : et_fail_memory(err);
    pthread_mutex_unlock(&rows->lock);
    json_decref(names);
    et_text_free(&name);
    return status;
}

et_status et_data_open_source(et_table **out, const etude_data *data, et_error *err) {
    return open_rows(out, data->source, NULL, err);
}

et_status et_data_open_table(et_table **out, etude_context *context, etude_data *data, const json_t *reader,
                             et_error *err) {
    *out = NULL;
    ET_TRY(et_require_data(data, err));
    pthread_mutex_lock(&data->lock);
    et_status status = run_stages(data, context, err);
    pthread_mutex_unlock(&data->lock);
    ET_TRY(status);
    return open_rows(out, data->result, reader, err);
}

static et_status give_name(etude_data *data, etude_context *context, et_error *err) {
    ET_TRY(run_stages(data, context, err));
    shared_rows *rows = data->result;
    pthread_mutex_lock(&rows->lock);
    et_kept_share(&rows->kept, threads_for(rows->count));
    et_kept_name(&data->name, &rows->kept, data->batch_size, rows->folder);
    pthread_mutex_unlock(&rows->lock);
    if (!data->name.failed) return ET_OK;
    et_text_free(&data->name);
    return et_fail_memory(err);
}

etude_status etude_data_name(etude_context *context, etude_data *data, const char **out) {
    *out = NULL;
    if (!data) return et_end_call(context, et_require_data(data, &context->error));
    pthread_mutex_lock(&data->lock);
    et_status status = data->name.data ? ET_OK : give_name(data, context, &context->error);
    *out = data->name.data;
    pthread_mutex_unlock(&data->lock);
    return et_end_call(context, status);
}
