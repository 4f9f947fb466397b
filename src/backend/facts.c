/* What a plan is made of, for those who explain or predict its time and memory. */
#include "backend/backend.h"
#include "base/pool.h"

static size_t scratch_of(const et_plan *plan) {
    return plan->scratch_stride * (size_t)plan->device->info.threads;
}

static bool shares_earlier_primitive(const et_plan *plan, int step) {
    for (int n = step - 1; n >= 0; n--)
        if (plan->steps[n].primitive == plan->steps[step].primitive) return true;
    return false;
}

et_plan_facts et_plan_describe(const et_plan *plan) {
    /* oneDNN's, as measured. Its buffers are for each thread: a block of 3 MiB, of which glibc may keep
     * three. */
    const size_t library_code = 5 << 20, library_buffers = 9 << 20, primitive_code = 96 << 10;
    et_plan_facts facts = {.steps = plan->step_count,
                           .arena_bytes = plan->slot_bytes[ET_SLOT_ARENA],
                           .scratch_bytes = scratch_of(plan),
                           .host_bytes = et_pool_bytes(&plan->graph->pool)};
    for (int n = 0; n < plan->step_count; n++) {
        if (plan->steps[n].alive_bytes > plan->steps[facts.peak_step].alive_bytes) facts.peak_step = n;
        if (!plan->steps[n].primitive || shares_earlier_primitive(plan, n)) continue;
        facts.library_bytes = library_code + library_buffers * (size_t)plan->device->library_threads;
        facts.generated_bytes += primitive_code;
    }
    return facts;
}

et_step_facts et_plan_step(const et_plan *plan, int step) {
    const et_step *at = &plan->steps[step];
    const et_device_info *device = &plan->device->info;
    et_step_facts facts = {.node = at->node,
                           .call = &at->call,
                           .kernel = at->kernel_name ? at->kernel_name : device->isa,
                           .threads = at->primitive ? plan->device->library_threads : ET_MAX(at->threads, 1),
                           .cost = et_call_cost(at->node->op, &at->call),
                           .saving = at->saving,
                           .workspace_bytes = at->workspace_bytes,
                           .alive_bytes = at->alive_bytes + scratch_of(plan)};
    for (int i = 0; i < ET_MAX_OUTPUTS; i++) facts.written_bytes += et_bytes(&at->call.out[i].shape);
    return facts;
}

size_t et_plan_kept_bytes(const et_plan *plan, int maker, int step) {
    size_t bytes = 0;
    for (int i = 0; i < ET_MAX_OUTPUTS; i++) {
        const et_block *block = &plan->blocks[plan->steps[maker].node->outputs[i]];
        if (block->first <= step && step <= block->last) bytes += et_align(block->bytes);
    }
    return bytes;
}
