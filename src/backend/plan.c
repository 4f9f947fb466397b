/* From a graph to a plan: a kernel for each node, a place for each value, and the waits between steps. */
#include "backend/backend.h"

/* A node's operands are its inputs followed by its outputs. */
static int operand_count(const et_node *node) {
    return node->input_count + ET_MAX_OUTPUTS;
}

static et_value operand(const et_node *node, int index) {
    return index < node->input_count ? node->inputs[index] : node->outputs[index - node->input_count];
}

static bool writes(const et_node *node, int index) {
    return index >= node->input_count || (index < 32 && (node->op->updates & ET_INPUT(index)));
}

/* `zeros` has each value's expected share of them. */
static void expect_zeros(et_step *step, double *zeros) {
    const et_node *node = step->node;
    for (int i = 0; i < node->input_count; i++) step->call.in[i].zeros = zeros[node->inputs[i]];
    if (node->op->is_view) zeros[node->outputs[0]] = step->call.in[0].zeros;
    if (node->op->zeros) zeros[node->outputs[0]] = node->op->zeros(&step->call);
}

static et_status lower_nodes(et_plan *plan, et_error *err) {
    et_graph *graph = plan->graph;
    double *zeros;
    ET_NEW(&graph->pool, zeros, graph->value_count, err);
    ET_NEW(&graph->pool, plan->steps, graph->node_count, err);
    for (int n = 0; n < graph->node_count; n++) {
        et_step *step = &plan->steps[plan->step_count++];
        step->node = &graph->nodes[n];
        ET_TRY(et_call_describe(&step->call, graph, step->node, &graph->pool, err));
        expect_zeros(step, zeros);
        ET_TRY(plan->device->backend->lower(plan->device, step, err));
        plan->scratch_stride = ET_MAX(plan->scratch_stride, et_align(step->scratch_bytes));
    }
    return ET_OK;
}

/* Whether output 0 of node `n` can lie where one of its inputs does. `homes` gives each value's block. */
static bool can_share(const et_graph *graph, int n, int input, const et_block *blocks,
                      const et_value *homes) {
    const et_node *node = &graph->nodes[n];
    et_value home = homes[node->inputs[input]];
    if (!blocks[home].bytes || blocks[home].bytes != blocks[node->outputs[0]].bytes) return false;
    if (node->op->is_view) return input == 0;
    for (int i = 0; i < node->input_count; i++)
        if (i != input && homes[node->inputs[i]] == home) return false;
    return input < 32 && (node->op->overwrites & ET_INPUT(input)) && blocks[home].last == n;
}

/* Merges the blocks of views, and of results that are computed in place, into those of their inputs. */
static void share_blocks(const et_graph *graph, et_block *blocks, et_value *homes) {
    for (et_value value = 0; value < graph->value_count; value++) homes[value] = value;
    for (int n = 0; n < graph->node_count; n++) {
        const et_node *node = &graph->nodes[n];
        et_value result = node->outputs[0];
        for (int i = 0; i < node->input_count && blocks[result].bytes; i++) {
            if (!can_share(graph, n, i, blocks, homes)) continue;
            homes[result] = homes[node->inputs[i]];
            blocks[homes[result]].last = ET_MAX(blocks[homes[result]].last, blocks[result].last);
            blocks[result].bytes = 0;
        }
    }
}

static void count_alive(et_plan *plan, const et_block *blocks, size_t count) {
    for (const et_block *block = blocks; block < blocks + count; block++)
        for (int n = block->first; block->bytes && n <= block->last; n++)
            plan->steps[n].alive_bytes += et_align(block->bytes);
    plan->blocks = blocks;
}

/* Scratch has a fixed place for each thread, so it stays in that thread's cache from step to step. */
static et_status place_values(et_plan *plan, et_error *err) {
    et_graph *graph = plan->graph;
    size_t count = (size_t)graph->value_count + (size_t)graph->node_count;
    et_block *blocks;
    et_value *homes;
    ET_NEW(&graph->pool, blocks, count, err);
    ET_NEW(&graph->pool, homes, graph->value_count, err);
    et_block *workspaces = blocks + graph->value_count;
    for (int n = 0; n < graph->node_count; n++) {
        workspaces[n] = (et_block){plan->steps[n].workspace_bytes, n, n, 0};
        for (int i = 0; i < operand_count(&graph->nodes[n]); i++) {
            et_value value = operand(&graph->nodes[n], i);
            const et_value_info *info = &graph->values[value];
            size_t bytes = et_bytes(&info->shape), *needed = &plan->slot_bytes[info->place.slot];
            if (info->place.slot != ET_SLOT_ARENA)
                *needed = ET_MAX(*needed, info->place.offset + bytes);
            else
                blocks[value] = (et_block){bytes, blocks[value].bytes ? blocks[value].first : n, n, 0};
        }
    }
    share_blocks(graph, blocks, homes);
    count_alive(plan, blocks, count);
    size_t packed, scratch = plan->scratch_stride * (size_t)plan->device->info.threads;
    ET_TRY(et_pack_blocks(blocks, count, &packed, err));
    for (int n = 0; n < graph->node_count; n++)
        plan->steps[n].workspace_offset = scratch + workspaces[n].offset;
    for (et_value value = 0; value < graph->value_count; value++)
        if (blocks[homes[value]].bytes)
            graph->values[value].place.offset = scratch + blocks[homes[value]].offset;
    plan->slot_bytes[ET_SLOT_ARENA] = scratch + packed;
    return ET_OK;
}

static bool overlap(const et_value_info *a, const et_value_info *b) {
    return a->shape.rank && b->shape.rank && a->place.slot == b->place.slot &&
           a->place.offset < b->place.offset + et_bytes(&b->shape) &&
           b->place.offset < a->place.offset + et_bytes(&a->shape);
}

static bool conflict(const et_graph *graph, const et_node *a, const et_node *b) {
    for (int i = 0; i < operand_count(a); i++)
        for (int j = 0; j < operand_count(b); j++)
            if ((writes(a, i) || writes(b, j)) &&
                overlap(&graph->values[operand(a, i)], &graph->values[operand(b, j)]))
                return true;
    return false;
}

static void mark_waits(et_plan *plan) {
    for (int n = 0, last_wait = 0; n < plan->step_count; n++) {
        et_step *step = &plan->steps[n];
        step->waits = n > 0 && (step->workspace_bytes || step[-1].workspace_bytes);
        for (int earlier = last_wait; earlier < n && !step->waits; earlier++)
            step->waits = conflict(plan->graph, plan->steps[earlier].node, step->node);
        if (step->waits) last_wait = n;
    }
}

et_status et_plan_new(et_plan **out, et_device *device, et_graph *graph, et_error *err) {
    *out = NULL;
    et_plan *plan = et_graph_alloc(graph, 1, sizeof *plan);
    et_status status = et_graph_status(graph, err);
    if (status != ET_OK) {
        et_graph_free(graph);
        return status;
    }
    plan->device = device;
    plan->graph = graph;
    status = lower_nodes(plan, err);
    if (status == ET_OK) status = place_values(plan, err);
    if (status == ET_OK)
        status = et_buffer_reserve(&device->arena, device, plan->slot_bytes[ET_SLOT_ARENA], err);
    if (status != ET_OK) {
        et_plan_free(plan);
        return status;
    }
    mark_waits(plan);
    *out = plan;
    return ET_OK;
}

void et_plan_free(et_plan *plan) {
    if (!plan) return;
    for (int n = 0; n < plan->step_count; n++)
        if (plan->steps[n].primitive) plan->device->backend->free_primitive(plan->steps[n].primitive);
    et_graph_free(plan->graph);
}

static void point_tensors(et_plan *plan) {
    for (int n = 0; n < plan->step_count; n++) {
        et_step *step = &plan->steps[n];
        int inputs = step->node->input_count;
        if (step->workspace_bytes)
            step->call.workspace = (float *)(plan->bound[ET_SLOT_ARENA] + step->workspace_offset);
        for (int i = 0; i < operand_count(step->node); i++) {
            const et_value_info *info = &plan->graph->values[operand(step->node, i)];
            et_tensor *tensor = i < inputs ? &step->call.in[i] : &step->call.out[i - inputs];
            if (info->shape.rank) tensor->data = plan->bound[info->place.slot] + info->place.offset;
        }
    }
}

et_status et_plan_run(et_plan *plan, et_buffer *const slots[ET_MAX_SLOTS], et_ledger *ledger, et_error *err) {
    if (plan->device->tally) return ET_OK;
    char *memory[ET_MAX_SLOTS] = {0};
    for (int slot = 0; slot < ET_MAX_SLOTS; slot++) {
        const et_buffer *buffer = slot == ET_SLOT_ARENA ? plan->device->arena : slots[slot];
        if (plan->slot_bytes[slot] == 0 && slot != ET_SLOT_ARENA) continue;
        if (!buffer || buffer->bytes < plan->slot_bytes[slot])
            return et_fail(err, ET_FAILED, "a plan needs %zu bytes in slot %d, and was given %zu",
                           plan->slot_bytes[slot], slot, et_buffer_bytes(buffer));
        memory[slot] = buffer->data;
    }
    if (memcmp(memory, plan->bound, sizeof memory) != 0) {
        memcpy(plan->bound, memory, sizeof memory);
        point_tensors(plan);
    }
    return plan->device->report ? et_run_inspected(plan, ledger, err)
                                : plan->device->backend->run(plan, ledger, err);
}
