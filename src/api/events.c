/* The public callbacks: events as JSON. */
#include "api/context.h"
#include "base/json.h"

#include <string.h>

_Static_assert((int)ETUDE_EVENT_NOTICE == ET_EVENT_NOTICE &&
                   (int)ETUDE_EVENT_RUN_START == ET_EVENT_RUN_START &&
                   (int)ETUDE_EVENT_STEP == ET_EVENT_STEP &&
                   (int)ETUDE_EVENT_EVALUATION == ET_EVENT_EVALUATION &&
                   (int)ETUDE_EVENT_EPOCH == ET_EVENT_EPOCH && (int)ETUDE_EVENT_RUN_END == ET_EVENT_RUN_END &&
                   (int)ETUDE_EVENT_CHECKPOINT == ET_EVENT_CHECKPOINT,
               "events pass through unchanged");

typedef struct {
    etude_callback callback;
    void *user;
    etude_context *context;
    const char *name;
} listener;

static json_t *describe(const et_event *event) {
    if (event->kind == ET_EVENT_NOTICE) return json_pack("{so}", "message", et_json_text(event->message));
    const et_progress *at = event->progress;
    return json_pack("{sI sI sI sI sI so so so sO*}", "epoch", (json_int_t)at->epoch, "epochs",
                     (json_int_t)at->epochs, "step", (json_int_t)at->step, "steps", (json_int_t)at->steps,
                     "batch_size", (json_int_t)at->batch_size, "learning_rate",
                     et_json_number(at->learning_rate), "loss", et_json_number(at->loss), "score",
                     et_json_number(at->score), "metrics", event->metrics);
}

/* A failure stops the command as a cancellation does, so that a run saves its state and its workers agree. */
static void heed(const listener *from, etude_status answer) {
    etude_context *context = from->context;
    if (answer == ETUDE_OK) return;
    context->cancelled = true;
    if (answer != ETUDE_CANCELLED && !context->failed_callback) context->failed_callback = from->name;
}

static et_status forward(void *user, const et_event *event, et_error *err) {
    const listener *target = user;
    json_t *description;
    ET_ALLOC(description, describe(event), err);
    et_text text = {0};
    et_json_write(&text, description, JSON_COMPACT);
    json_decref(description);
    et_status status = text.failed ? et_fail_memory(err) : ET_OK;
    if (status == ET_OK) heed(target, target->callback(target->user, event->kind, text.data));
    et_text_free(&text);
    return status;
}

static et_status add_listener(etude_context *context, unsigned events, listener wanted, et_error *err) {
    if (!wanted.callback) return et_fail(err, ET_INVALID, "the callback is NULL");
    if (!wanted.name || !*wanted.name) return et_fail(err, ET_INVALID, "the callback has no name");
    ET_ALLOC(wanted.name, et_pool_copy(&context->pool, wanted.name, strlen(wanted.name) + 1, 1), err);
    listener *kept;
    ET_ALLOC(kept, et_pool_copy(&context->pool, &wanted, 1, sizeof wanted), err);
    return et_callbacks_add_named(&context->callbacks, kept->name, (et_callback){events, forward, kept}, err);
}

etude_status etude_add_callback(etude_context *context, const char *name, unsigned events,
                                etude_callback callback, void *user) {
    return (etude_status)add_listener(context, events, (listener){callback, user, context, name},
                                      &context->error);
}
