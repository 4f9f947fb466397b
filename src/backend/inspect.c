/* The health of every tensor that a plan writes, for --debug. */
#include "backend/backend.h"

#include <math.h>

void et_device_inspect(et_device *device, void (*report)(void *user, const et_health *health), void *user) {
    device->report = report;
    device->report_user = user;
}

static void examine(const et_device *device, const et_node *node, const et_tensor *tensor, int *index) {
    if (!tensor->data || tensor->shape.dtype != ET_F32) return;
    const float *values = tensor->data;
    int64_t count = et_elements(&tensor->shape);
    et_health health = {node, (*index)++, tensor->shape, .lowest = NAN, .highest = NAN};
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i])) {
            if (!(values[i] >= health.lowest)) health.lowest = values[i];
            if (!(values[i] <= health.highest)) health.highest = values[i];
            health.mean += values[i];
        } else {
            ++*(isnan(values[i]) ? &health.nans : &health.infinities);
        }
    }
    int64_t finite = count - health.nans - health.infinities;
    health.mean = finite ? health.mean / (double)finite : NAN;
    device->report(device->report_user, &health);
}

et_status et_run_inspected(const et_plan *plan, et_ledger *ledger, et_error *err) {
    et_plan one = *plan;
    one.step_count = 1;
    for (; one.steps < plan->steps + plan->step_count; one.steps++) {
        const et_node *node = one.steps->node;
        const et_call *call = &one.steps->call;
        int index = 0;
        ET_TRY(plan->device->backend->run(&one, ledger, err));
        for (int i = 0; i < ET_MAX_OUTPUTS; i++) examine(plan->device, node, &call->out[i], &index);
        for (int i = 0; node->op->updates && i < call->input_count; i++)
            if (node->op->updates & ET_INPUT(i)) examine(plan->device, node, &call->in[i], &index);
    }
    return ET_OK;
}
