#include "report/accounts.h"

#include "base/json.h"
#include "base/pool.h"
#include "config/config.h"
#include "report/display.h"

#include <stdio.h>

/* Returns `child`, which then belongs to `parent`, or NULL when memory runs out. */
static json_t *add_child(json_t *parent, const char *key, json_t *child) {
    return json_object_set_new(parent, key, child) == 0 ? child : NULL;
}

static et_status add_to(json_t *object, const char *key, double amount, et_error *err) {
    return et_json_set(object, key, json_real(et_get_real(object, key) + amount), err);
}

/* ---- Findings ---- */

static et_status add_callback(json_t *callbacks, const char *name, double seconds, et_error *err) {
    json_t *key;
    ET_ALLOC(key, et_json_text(name), err);
    et_status status = add_to(callbacks, json_string_value(key), seconds, err);
    json_decref(key);
    return status;
}

static json_t *describe_slow_epoch(const et_slow_epoch *slow) {
    const char *cause = slow->lost ? "lost" : et_phase_name(slow->phase);
    char message[256];
    snprintf(message, sizeof message, "epoch %lld took %s, not the usual %s: %s took %s more%s",
             (long long)slow->epoch, et_figure_duration(slow->seconds).text,
             et_figure_duration(slow->typical_seconds).text,
             slow->lost ? "other work on this machine" : cause, et_figure_duration(slow->growth).text,
             slow->lost ? " of the processor" : "");
    return json_pack("{sI sf sf ss ss}", "epoch", (json_int_t)slow->epoch, "seconds", slow->seconds,
                     "typical_seconds", slow->typical_seconds, "cause", cause, "message", message);
}

et_status et_add_findings(json_t *summary, const et_monitor *monitor, et_error *err) {
    json_t *callbacks, *epochs;
    ET_ALLOC(callbacks, add_child(summary, "callbacks", json_object()), err);
    for (int i = 0; i < ET_MAX_CALLBACKS; i++)
        if (monitor->names[i])
            ET_TRY(add_callback(callbacks, monitor->names[i], monitor->options.ledger->callback_seconds[i],
                                err));
    ET_TRY(et_json_set(summary, "lost_seconds", json_real(monitor->latest.totals.lost_seconds), err));
    ET_TRY(et_json_set(summary, "warnings", json_incref(monitor->warnings), err));
    ET_ALLOC(epochs, add_child(summary, "slow_epochs", json_array()), err);
    for (int i = 0; i < monitor->epochs.count; i++)
        ET_TRY(et_json_append(epochs, describe_slow_epoch(&monitor->epochs.slowest[i]), err));
    return ET_OK;
}

/* ---- Measurements ---- */

static double ratio(double amount, double per) {
    return per > 0 ? amount / per : 0;
}

static json_t *describe_timing(const et_samples *samples) {
    et_timing timing = et_samples_timing(samples);
    return json_pack("{sf sf sf}", "seconds", timing.mean_seconds, "quiet_seconds", timing.quiet_seconds,
                     "noise", timing.noise);
}

static et_status add_step(json_t *profile, const et_op_table *table, et_error *err) {
    json_t *step;
    ET_ALLOC(step, add_child(profile, "step", json_object()), err);
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        if (et_phase_is_of_step(phase))
            ET_TRY(et_json_set(step, et_phase_name(phase), describe_timing(&table->phases[phase]), err));
    return et_json_set(step, "total", describe_timing(&table->steps), err);
}

/* An op is given by its median, since a mean would charge it with whatever interrupted it. */
static json_t *describe_op(const et_op_row *row, double peak_rate) {
    const et_op_facts *facts = &row->facts;
    et_timing timing = et_samples_timing(&row->samples);
    double steps = (double)row->samples.count, rate = ratio(row->flops / steps, timing.median_seconds);
    return json_pack("{so ss ss ss si sf sf sf sf sf sf sf sI sI}", "layer", et_json_text(row->layer), "op",
                     facts->op, "phase", et_phase_name(facts->phase), "kernel", facts->kernel, "threads",
                     facts->threads, "calls", (double)row->calls / steps, "seconds", timing.median_seconds,
                     "quiet_seconds", timing.quiet_seconds, "noise", timing.noise, "flops",
                     row->flops / steps, "gflops", 1e-9 * rate, "peak_share",
                     ratio(rate, peak_rate * facts->threads), "bytes", (json_int_t)facts->bytes,
                     "alive_bytes", (json_int_t)facts->alive_bytes);
}

/* NULL when memory runs out. */
static json_t *layer_of(json_t *layers, const json_t *op) {
    size_t i;
    json_t *layer;
    json_array_foreach(layers, i, layer) {
        if (json_equal(et_get(layer, "layer"), et_get(op, "layer"))) return layer;
    }
    layer = json_pack("{sO sf sf sf sf sf sf si si}", "layer", et_get(op, "layer"), "forward", 0.0,
                      "backward", 0.0, "update", 0.0, "seconds", 0.0, "flops", 0.0, "gflops", 0.0, "bytes", 0,
                      "alive_bytes", 0);
    return json_array_append_new(layers, layer) == 0 ? layer : NULL;
}

static et_status add_to_layer(json_t *layers, const json_t *op, et_error *err) {
    json_t *layer;
    ET_ALLOC(layer, layer_of(layers, op), err);
    ET_TRY(add_to(layer, et_get_text(op, "phase"), et_get_real(op, "seconds"), err));
    ET_TRY(add_to(layer, "seconds", et_get_real(op, "seconds"), err));
    ET_TRY(add_to(layer, "flops", et_get_real(op, "flops"), err));
    json_real_set(json_object_get(layer, "gflops"),
                  1e-9 * ratio(et_get_real(layer, "flops"), et_get_real(layer, "seconds")));
    json_integer_set(json_object_get(layer, "bytes"), et_get_int(layer, "bytes") + et_get_int(op, "bytes"));
    json_integer_set(json_object_get(layer, "alive_bytes"),
                     ET_MAX(et_get_int(layer, "alive_bytes"), et_get_int(op, "alive_bytes")));
    return ET_OK;
}

static et_status add_ops(json_t *profile, const et_monitor *monitor, et_error *err) {
    json_t *ops, *layers;
    ET_ALLOC(ops, add_child(profile, "ops", json_array()), err);
    ET_ALLOC(layers, add_child(profile, "layers", json_array()), err);
    for (const et_op_row *row = monitor->ops.rows; row < monitor->ops.rows + monitor->ops.count; row++) {
        if (row->samples.count == 0) continue; /* its only step diverged */
        json_t *op = describe_op(row, monitor->peak_rate);
        ET_TRY(et_json_append(ops, op, err));
        ET_TRY(add_to_layer(layers, op, err));
    }
    return ET_OK;
}

static et_status add_point(json_t *timeline, const et_totals *before, const et_point *at, et_error *err) {
    et_totals stretch = et_totals_since(before, &at->totals);
    json_t *point = json_pack(
        "{sf sI sf s{} sf sI so so sI}", "time", at->totals.time, "step", (json_int_t)at->totals.steps,
        "rows_per_second", ratio((double)stretch.rows, stretch.time), "seconds", "lost_seconds",
        stretch.lost_seconds, "resident_bytes", (json_int_t)at->resident_bytes, "learning_rate",
        stretch.steps ? et_json_number(at->learning_rate) : json_null(), "loss",
        stretch.steps ? et_json_number(at->loss) : json_null(), "batch_size", (json_int_t)at->batch_size);
    ET_TRY(et_json_append(timeline, point, err));
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        if (stretch.seconds[phase] > 0)
            ET_TRY(
                add_to(json_object_get(point, "seconds"), et_phase_name(phase), stretch.seconds[phase], err));
    return ET_OK;
}

static et_status add_timeline(json_t *profile, const et_timeline *timeline, et_error *err) {
    const et_point *points = timeline->points;
    const et_totals origin = {.steps = points->totals.steps, .rows = points->totals.rows};
    json_t *list;
    ET_ALLOC(list, add_child(profile, "timeline", json_array()), err);
    for (int i = 0; i < timeline->count; i++)
        ET_TRY(add_point(list, i ? &points[i - 1].totals : &origin, &points[i], err));
    return ET_OK;
}

et_status et_add_measurements(json_t *profile, const et_monitor *monitor, et_error *err) {
    /* At the quantile of the ops' quiet times, so that a passing neighbour widens no margin. */
    double gflops = ratio(1e-9, et_samples_timing(&monitor->flop_paces).quiet_seconds);
    double instructions = ratio(1, et_samples_timing(&monitor->instruction_paces).quiet_seconds);
    double bytes = ratio(1, et_samples_timing(&monitor->byte_paces).quiet_seconds);
    et_totals run = et_totals_since(&monitor->timeline.points->totals, &monitor->latest.totals);
    ET_TRY(et_json_set(profile, "steps", json_integer(run.steps), err));
    ET_TRY(et_json_set(profile, "rows_per_step", json_real(ratio((double)run.rows, (double)run.steps)), err));
    ET_TRY(et_json_set(profile, "sampled_steps", json_integer(monitor->ops.steps.count), err));
    ET_TRY(et_json_set(profile, "yardstick",
                       json_pack("{sf sf sf sf}", "gflops", gflops, "instructions_per_second", instructions,
                                 "passed_bytes_per_second", bytes, "peak_gflops", 1e-9 * monitor->peak_rate),
                       err));
    ET_TRY(add_step(profile, &monitor->ops, err));
    ET_TRY(add_ops(profile, monitor, err));
    return add_timeline(profile, &monitor->timeline, err);
}
