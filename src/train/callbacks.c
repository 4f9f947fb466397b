#include "train/callbacks.h"

et_status et_callbacks_add(et_callbacks *callbacks, et_callback callback, et_error *err) {
    if (callbacks->count == ET_MAX_CALLBACKS)
        return et_fail(err, ET_INVALID, "too many callbacks: the limit is %d", ET_MAX_CALLBACKS);
    callbacks->items[callbacks->count++] = callback;
    callbacks->events |= callback.events;
    return ET_OK;
}

et_status et_callbacks_emit(const et_callbacks *callbacks, const et_event *event, et_ledger *ledger,
                            et_error *err) {
    if (!(callbacks->events & event->kind)) return ET_OK;
    et_phase interrupted = et_ledger_enter(ledger, ET_PHASE_CALLBACKS);
    et_status status = ET_OK;
    for (int i = 0; i < callbacks->count && status == ET_OK; i++) {
        const et_callback *callback = &callbacks->items[i];
        if (callback->events & event->kind) status = callback->receive(callback->user, event, err);
    }
    et_ledger_enter(ledger, interrupted);
    return status;
}
