#include "report/trace.h"

#include "base/json.h"

#include <math.h>

/* Whole nanoseconds, so that spans which touch do not overlap after rounding. */
static double microseconds(double seconds) {
    return round(seconds * 1e9) / 1e3;
}

static void append_counter(et_text *out, const char *name, double time, size_t bytes) {
    et_text_printf(out, ",\n{\"name\":\"%s\",\"ph\":\"C\",\"pid\":1,\"ts\":%.3f,\"args\":{\"bytes\":%zu}}",
                   name, microseconds(time), bytes);
}

static void append_op(et_text *out, const et_op_row *row) {
    json_t *layer = et_json_text(row->layer);
    out->failed |= !layer;
    et_text_printf(out, ",\"args\":{\"kernel\":\"%s\",\"layer\":", row->facts.kernel);
    if (layer) et_json_write(out, layer, 0);
    et_text_puts(out, "}");
    json_decref(layer);
}

static void append_span(et_text *out, const et_interval *span, double origin) {
    double start = microseconds(span->start - origin), end = microseconds(span->end - origin);
    const char *phase = et_phase_name(span->phase);
    et_text_printf(
        out, ",\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":%.3f,\"dur\":%.3f",
        span->row ? span->row->facts.op : phase, span->row ? phase : "phase", start, end - start);
    if (span->row) append_op(out, span->row);
    et_text_puts(out, "}");
    if (span->row) append_counter(out, "activation memory", span->start - origin, span->alive_bytes);
}

void et_trace_write(et_text *out, const et_monitor *monitor) {
    const et_ledger *ledger = monitor->options.ledger;
    const et_op_table *ops = &monitor->ops;
    const et_timeline *timeline = &monitor->timeline;
    double origin = ledger->since - et_ledger_total(ledger);
    et_text_puts(out, "{\"otherData\":{\"version\":1},\"traceEvents\":[\n"
                      "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,\"args\":{\"name\":\"etude\"}}");
    for (size_t i = 0; i < ops->span_count; i++) append_span(out, &ops->spans[i], origin);
    for (const et_point *point = timeline->points; point < timeline->points + timeline->count; point++)
        append_counter(out, "resident memory", point->totals.time, point->resident_bytes);
    et_text_puts(out, "\n]}\n");
}
