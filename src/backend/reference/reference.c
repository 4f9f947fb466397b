/* The reference back end runs each op's own definition, one step after another. */
#include "backend/backend.h"

#include <stdlib.h>

static et_status lower(et_device *device, et_step *step, et_error *err) {
    (void)device, (void)err;
    step->threads = 1;
    return ET_OK;
}

static et_status run(const et_plan *plan, et_ledger *ledger, et_error *err) {
    (void)err;
    /* NaNs in the arena expose a kernel that reads what no step wrote. */
    memset(plan->bound[ET_SLOT_ARENA], 0xff, plan->slot_bytes[ET_SLOT_ARENA]);
    for (const et_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->node->backward) et_ledger_enter(ledger, ET_PHASE_BACKWARD);
        step->node->op->reference(&step->call);
    }
    return ET_OK;
}

static et_status new_lane(et_device **out, const et_device *parent, et_error *err) {
    (void)parent;
    return et_reference_device_new(out, err);
}

et_status et_reference_device_new(et_device **out, et_error *err) {
    static const et_backend backend = {.lower = lower, .run = run, .new_lane = new_lane};
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    **out = (et_device){.backend = &backend, .info = {.isa = "reference", .threads = 1, .bfloat16 = true}};
    return ET_OK;
}
