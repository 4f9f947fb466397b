#include "train/callbacks.h"

et_status et_callbacks_add_named(et_callbacks *callbacks, const char *name, et_callback callback,
                                 et_error *err) {
    if (callbacks->count == ET_MAX_CALLBACKS)
        return et_fail(err, ET_INVALID, "too many callbacks: the limit is %d", ET_MAX_CALLBACKS);
    callbacks->names[callbacks->count] = name;
    callbacks->items[callbacks->count++] = callback;
    callbacks->events |= callback.events;
    return ET_OK;
}

et_status et_callbacks_add(et_callbacks *callbacks, et_callback callback, et_error *err) {
    return et_callbacks_add_named(callbacks, NULL, callback, err);
}

et_status et_callbacks_add_all(et_callbacks *callbacks, const et_callbacks *others, et_error *err) {
    for (int i = 0; i < others->count; i++)
        ET_TRY(et_callbacks_add_named(callbacks, others->names[i], others->items[i], err));
    return ET_OK;
}

static et_status tell(const et_callbacks *callbacks, int place, const et_event *event, et_ledger *ledger,
                      et_error *err) {
    const et_callback *callback = &callbacks->items[place];
    if (!ledger || !callbacks->names[place]) return callback->receive(callback->user, event, err);
    et_ledger_enter(ledger, ET_PHASE_CALLBACKS);
    double start = ledger->since;
    et_status status = callback->receive(callback->user, event, err);
    et_ledger_enter(ledger, ET_PHASE_LOGGING);
    ledger->callback_seconds[place] += ledger->since - start;
    return status;
}

et_status et_callbacks_emit(const et_callbacks *callbacks, const et_event *event, et_ledger *ledger,
                            et_error *err) {
    if (!(callbacks->events & event->kind)) return ET_OK;
    et_phase interrupted = et_ledger_enter(ledger, ET_PHASE_LOGGING);
    et_status status = ET_OK;
    for (int i = 0; i < callbacks->count && status == ET_OK; i++)
        if (callbacks->items[i].events & event->kind) status = tell(callbacks, i, event, ledger, err);
    et_ledger_enter(ledger, interrupted);
    return status;
}
