#include "api/commands/anatomy.h"

#include "base/json.h"
#include "graph/planner.h"

static json_t *dims_of(const et_shape *shape) {
    json_t *dims = json_array();
    for (int i = 0; i < shape->rank; i++) {
        if (json_array_append_new(dims, json_integer(shape->dims[i])) == 0) continue;
        json_decref(dims);
        return NULL;
    }
    return dims;
}

static void add_to(json_t *entry, const char *key, double amount) {
    json_t *sum = json_object_get(entry, key);
    if (json_is_real(sum))
        json_real_set(sum, json_real_value(sum) + amount);
    else
        json_integer_set(sum, json_integer_value(sum) + (json_int_t)amount);
}

/* ---- Layers ---- */

/* The layer's entry in `layers`, which is by name; it is added if need be. */
static et_status find_layer(json_t **out, json_t *layers, const char *name, et_error *err) {
    *out = json_object_get(layers, name);
    if (*out) return ET_OK;
    *out = json_pack("{ss s[] si sf si sf}", "name", name, "shape", "parameters", 0, "flops", 0.0, "bytes", 0,
                     "share", 0.0);
    return et_json_set(layers, name, *out, err);
}

/* A loss passes no gradient on, or is one number. */
static bool is_loss(const et_step_facts *step) {
    return !step->node->op->gradient || et_elements(&step->call->out[0].shape) == 1;
}

/* A layer's shape is that of its last result before any loss. A share is a time, until all are known. */
static et_status add_steps(json_t *layers, const et_plan *plan, double runs, const et_speeds *speeds,
                           et_error *err) {
    for (int n = 0, steps = et_plan_describe(plan).steps; n < steps; n++) {
        et_step_facts step = et_plan_step(plan, n);
        json_t *layer;
        ET_TRY(find_layer(&layer, layers, step.node->layer, err));
        add_to(layer, "flops", step.cost.flops);
        add_to(layer, "share", runs * et_load_seconds(et_step_load(&step), speeds));
        if (step.node->backward || !step.written_bytes) continue;
        add_to(layer, "bytes", (double)step.written_bytes);
        if (!is_loss(&step) || !json_array_size(et_get(layer, "shape")))
            ET_TRY(et_json_set(layer, "shape", dims_of(&step.call->out[0].shape), err));
    }
    return ET_OK;
}

/* A weight's name is its layer's, and more after a dot. */
static et_status add_weight(json_t *layers, const et_weight *weight, et_error *err) {
    json_t *layer = NULL;
    for (size_t end = strlen(weight->name); end > 0 && !layer; end--)
        if (weight->name[end] == '.') layer = json_object_getn(layers, weight->name, end);
    if (!layer) ET_TRY(find_layer(&layer, layers, weight->name, err));
    add_to(layer, "parameters", (double)et_elements(&weight->shape));
    return ET_OK;
}

static et_status list_layers(const et_anatomy *work, json_t *layers, const et_run_plans *plans,
                             et_error *err) {
    const et_weights *weights = &work->model->weights;
    ET_TRY(add_steps(layers, plans->step, (double)plans->turns, work->speeds, err));
    for (const et_weight *weight = weights->items; weight < weights->items + weights->count; weight++)
        if (!weight->is_statistic) ET_TRY(add_weight(layers, weight, err));
    ET_TRY(add_steps(layers, plans->update, 1, work->speeds, err));
    json_t *list = json_array(), *layer;
    const char *name;
    double seconds = 0;
    ET_TRY(et_json_set(work->result, "layers", list, err));
    json_object_foreach(layers, name, layer) seconds += et_get_real(layer, "share");
    json_object_foreach(layers, name, layer) {
        json_real_set(json_object_get(layer, "share"), et_get_real(layer, "share") / seconds);
        if (json_array_append(list, layer) != 0) return et_fail_memory(err);
    }
    return ET_OK;
}

/* ---- Ops ---- */

static et_status count_ops(json_t *ops, const et_plan *plan, et_error *err) {
    for (int n = 0, steps = et_plan_describe(plan).steps; n < steps; n++) {
        et_step_facts step = et_plan_step(plan, n);
        const char *name = step.node->op->name;
        if (!et_get(ops, name))
            ET_TRY(
                et_json_set(ops, name, json_pack("{si sf si}", "count", 0, "flops", 0.0, "bytes", 0), err));
        json_t *op = json_object_get(ops, name);
        add_to(op, "count", 1);
        add_to(op, "flops", step.cost.flops);
        add_to(op, "bytes", (double)(step.written_bytes + step.workspace_bytes));
    }
    return ET_OK;
}

/* ---- The peak ---- */

static json_t *name_step(const et_step_facts *step) {
    return json_pack("{ss ss sb}", "layer", step->node->layer, "op", step->node->op->name, "backward",
                     step->node->backward);
}

/* Of an op's several results, the largest that can be among those alive. */
static const et_shape *kept_shape(const et_call *call, size_t bytes) {
    const et_shape *kept = &call->out[0].shape;
    for (int i = 1; i < ET_MAX_OUTPUTS; i++) {
        const et_shape *other = &call->out[i].shape;
        if (other->rank && et_bytes(other) <= bytes &&
            (et_bytes(other) > et_bytes(kept) || et_bytes(kept) > bytes))
            kept = other;
    }
    return kept;
}

/* Keeps the largest first. */
static et_status add_alive(json_t *alive, const et_step_facts *maker, size_t bytes, et_error *err) {
    size_t place = json_array_size(alive);
    while (place > 0 && (size_t)et_get_int(json_array_get(alive, place - 1), "bytes") < bytes) place--;
    json_t *entry = name_step(maker);
    if (json_array_insert_new(alive, place, entry) != 0) return et_fail_memory(err);
    ET_TRY(et_json_set(entry, "shape", dims_of(kept_shape(maker->call, bytes)), err));
    return et_json_set(entry, "bytes", json_integer((json_int_t)bytes), err);
}

static et_status describe_peak(json_t *result, const et_run_plans *plans, et_error *err) {
    et_plan_facts facts = et_plan_describe(plans->largest);
    et_step_facts at = et_plan_step(plans->largest, facts.peak_step);
    size_t scratch = facts.scratch_bytes + et_align(at.workspace_bytes);
    json_t *peak =
        json_pack("{ss so sI sI sI s[]}", "during", plans->largest_trains ? "training" : "evaluation", "at",
                  name_step(&at), "arena_bytes", (json_int_t)facts.arena_bytes, "alive_bytes",
                  (json_int_t)at.alive_bytes, "scratch_bytes", (json_int_t)scratch, "alive");
    ET_TRY(et_json_set(result, "peak", peak, err));
    for (int n = 0; n <= facts.peak_step; n++) {
        et_step_facts maker = et_plan_step(plans->largest, n);
        size_t bytes = et_plan_kept_bytes(plans->largest, n, facts.peak_step);
        if (bytes) ET_TRY(add_alive(json_object_get(peak, "alive"), &maker, bytes, err));
    }
    return ET_OK;
}

et_status et_describe_plans(void *anatomy, const et_run_plans *plans, et_error *err) {
    const et_anatomy *work = anatomy;
    json_t *layers, *ops;
    ET_ALLOC(layers, json_object(), err);
    et_status status = list_layers(work, layers, plans, err);
    json_decref(layers);
    ET_TRY(status);
    ET_TRY(et_json_set(work->result, "ops", ops = json_object(), err));
    ET_TRY(count_ops(ops, plans->step, err));
    ET_TRY(count_ops(ops, plans->update, err));
    return describe_peak(work->result, plans, err);
}
