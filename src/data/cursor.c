/* Reads a pipeline's items in turn, on a second thread if it prefetches. */
#include "data/stages.h"

#include <pthread.h>

typedef struct {
    et_pipeline_item item;
    uint32_t *rows;
    void **outputs; /* [maps] */
    et_status status;
    et_error error;
} slot;

struct et_cursor {
    et_pool pool;
    et_pipeline *pipeline;
    int64_t epoch;
    slot *slots; /* item i lies in slot i % slot_count */
    size_t slot_count, next;
    const slot *failed;

    bool threaded;
    pthread_t thread;
    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    size_t made, released; /* items before these are ready, and done with */
    bool closing;
};

static void apply_maps(const et_pipeline *pipeline, size_t first, size_t end, slot *into) {
    for (size_t i = first; i < end && into->status == ET_OK; i++) {
        const et_map *map = &pipeline->maps[i];
        into->status = map->apply(map->user, &into->item, into->outputs[i], &into->error);
        into->item.data = into->outputs[i];
    }
}

static slot *make_item(et_cursor *cursor, size_t index) {
    et_pipeline *pipeline = cursor->pipeline;
    slot *into = &cursor->slots[index % cursor->slot_count];
    size_t unit = ET_MAX(pipeline->extent.batch_size, 1), first = index * unit;
    size_t count = ET_MIN(unit, pipeline->extent.rows - first);
    into->item = (et_pipeline_item){cursor->epoch, index, into->rows, count, NULL};
    et_pipeline_rows(pipeline, cursor->epoch, first, count, into->rows);
    apply_maps(pipeline, 0, pipeline->early_maps, into);
    return into;
}

static void *work_ahead(void *user) {
    et_cursor *cursor = user;
    pthread_mutex_lock(&cursor->lock);
    for (bool going = true; going && !cursor->closing && cursor->made < cursor->pipeline->extent.items;) {
        size_t index = cursor->made;
        if (index - cursor->released == cursor->slot_count) {
            pthread_cond_wait(&cursor->changed, &cursor->lock);
            continue;
        }
        pthread_mutex_unlock(&cursor->lock);
        going = make_item(cursor, index)->status == ET_OK;
        pthread_mutex_lock(&cursor->lock);
        cursor->made++;
        pthread_cond_signal(&cursor->changed);
    }
    pthread_mutex_unlock(&cursor->lock);
    return NULL;
}

static slot *await_item(et_cursor *cursor, size_t index) {
    pthread_mutex_lock(&cursor->lock);
    cursor->released = index;
    pthread_cond_signal(&cursor->changed);
    while (cursor->made <= index) pthread_cond_wait(&cursor->changed, &cursor->lock);
    pthread_mutex_unlock(&cursor->lock);
    return &cursor->slots[index % cursor->slot_count];
}

static et_status start(et_cursor *cursor, et_error *err) {
    const et_pipeline *pipeline = cursor->pipeline;
    size_t rows = ET_MIN(ET_MAX(pipeline->extent.batch_size, 1), pipeline->extent.rows);
    cursor->slot_count = ET_MIN(pipeline->lead, pipeline->extent.items) + 1;
    ET_NEW(&cursor->pool, cursor->slots, cursor->slot_count, err);
    for (slot *each = cursor->slots; each < cursor->slots + cursor->slot_count; each++) {
        ET_NEW(&cursor->pool, each->rows, rows, err);
        ET_NEW(&cursor->pool, each->outputs, pipeline->map_count, err);
        for (size_t i = 0; i < pipeline->map_count; i++)
            ET_ALLOC(each->outputs[i], et_pool_alloc(&cursor->pool, rows, pipeline->maps[i].row_bytes), err);
    }
    /* Without a thread, the reader makes the same items itself. */
    cursor->threaded = pipeline->lead && pthread_create(&cursor->thread, NULL, work_ahead, cursor) == 0;
    return ET_OK;
}

et_status et_cursor_new(et_cursor **out, et_pipeline *pipeline, int64_t epoch, size_t first, et_error *err) {
    et_pool pool = {0};
    ET_NEW(&pool, *out, 1, err);
    **out = (et_cursor){.pool = pool,
                        .pipeline = pipeline,
                        .epoch = epoch,
                        .next = first,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .made = first,
                        .released = first};
    et_status status = start(*out, err);
    if (status != ET_OK) {
        et_cursor_free(*out);
        *out = NULL;
    }
    return status;
}

void et_cursor_free(et_cursor *cursor) {
    if (!cursor) return;
    if (cursor->threaded) {
        pthread_mutex_lock(&cursor->lock);
        cursor->closing = true;
        pthread_cond_signal(&cursor->changed);
        pthread_mutex_unlock(&cursor->lock);
        pthread_join(cursor->thread, NULL);
    }
    pthread_cond_destroy(&cursor->changed);
    pthread_mutex_destroy(&cursor->lock);
    et_pool_free(&cursor->pool);
}

et_status et_cursor_next(et_cursor *cursor, et_pipeline_item *out, et_error *err) {
    const et_pipeline *pipeline = cursor->pipeline;
    *out = (et_pipeline_item){.epoch = cursor->epoch, .index = cursor->next};
    if (!cursor->failed && cursor->next < pipeline->extent.items) {
        slot *ready = cursor->threaded ? await_item(cursor, cursor->next) : make_item(cursor, cursor->next);
        apply_maps(pipeline, pipeline->early_maps, pipeline->map_count, ready);
        cursor->next++;
        if (ready->status == ET_OK)
            *out = ready->item;
        else
            cursor->failed = ready;
    }
    return cursor->failed ? et_fail(err, cursor->failed->status, "%s", cursor->failed->error.message) : ET_OK;
}
