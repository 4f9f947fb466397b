#include "report/monitor.h"

#include "base/json.h"
#include "base/pool.h"
#include "ledger/yardstick.h"
#include "report/display.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Warnings ---- */

static et_status warn(et_monitor *monitor, et_phase phase, const char *callback, double seconds,
                      double watched, et_error *err) {
    et_text message = {0};
    et_text_printf(&message, "%s%s%s took %s of the training time (%s of %s). %s",
                   callback ? "the callback '" : "", callback ? callback : et_phase_name(phase),
                   callback ? "'" : "", et_figure_share(seconds / watched).text,
                   et_figure_duration(seconds).text, et_figure_duration(watched).text, et_remedy_for(phase));
    json_t *warning = NULL;
    if (!message.failed) {
        et_notice(monitor->options.notices, "%s", message.data);
        warning = json_pack("{ss so sf so}", "phase", et_phase_name(phase), "callback",
                            callback ? et_json_text(callback) : json_null(), "share", seconds / watched,
                            "message", et_json_text(message.data));
    }
    et_text_free(&message);
    return et_json_append(monitor->warnings, warning, err);
}

static et_status judge(et_monitor *monitor, et_suspect *suspect, et_phase phase, const char *callback,
                       et_error *err) {
    et_totals watched = et_totals_since(&monitor->warm, &monitor->latest.totals);
    if (suspect->reported || !et_suspect_is_guilty(suspect, phase, &watched)) return ET_OK;
    suspect->reported = true;
    return warn(monitor, phase, callback, suspect->seconds, watched.time, err);
}

static et_status judge_all(et_monitor *monitor, et_error *err) {
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        if (phase != ET_PHASE_CALLBACKS) ET_TRY(judge(monitor, &monitor->phases[phase], phase, NULL, err));
    for (int i = 0; i < ET_MAX_CALLBACKS; i++)
        ET_TRY(judge(monitor, &monitor->callbacks[i], ET_PHASE_CALLBACKS, monitor->names[i], err));
    return ET_OK;
}

/* ---- Readings ---- */

static et_totals totals_now(const et_monitor *monitor, const et_progress *at) {
    const et_ledger *ledger = monitor->options.ledger;
    et_totals totals = {et_ledger_total(ledger), .lost_seconds = monitor->latest.totals.lost_seconds,
                        .steps = at->step, .rows = at->rows};
    memcpy(totals.seconds, ledger->seconds, sizeof totals.seconds);
    return totals;
}

/* A team goes at the pace of its most delayed thread, but only while it computes: a delay to one that stands
 * by costs nothing. */
static double lost_in(et_totals stretch, et_reading reading) {
    const double *seconds = stretch.seconds;
    double together = seconds[ET_PHASE_FORWARD] + seconds[ET_PHASE_BACKWARD] + seconds[ET_PHASE_UPDATE] +
                      seconds[ET_PHASE_EVALUATION];
    return fmax(fmin(reading.own_lost, stretch.time), fmin(reading.team_lost, together));
}

/* Returns the stretch since the reading before. Readings start close together, for the sake of short runs. */
static et_totals take_reading(et_monitor *monitor, const et_progress *at) {
    const double shortest = 0.005, longest = 0.1 * fmax(1, monitor->gauge.threads / 8.0);
    double now = monitor->options.ledger->since;
    et_reading reading = et_gauge_read(&monitor->gauge);
    et_totals before = monitor->latest.totals, totals = totals_now(monitor, at);
    totals.lost_seconds += lost_in(et_totals_since(&before, &totals), reading);
    monitor->latest = (et_point){totals, reading.resident_bytes, at->learning_rate, at->loss, at->batch_size};
    monitor->reading_due = now + fmin(fmax((now - monitor->began) / 4, shortest), longest);
    et_timeline_add(&monitor->timeline, &monitor->latest);
    return et_totals_since(&before, &totals);
}

static void charge_suspects(et_monitor *monitor, const et_totals *stretch) {
    const double *seconds = monitor->options.ledger->callback_seconds;
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        et_suspect_charge(&monitor->phases[phase], stretch->seconds[phase], stretch);
    for (int i = 0; i < ET_MAX_CALLBACKS; i++)
        et_suspect_charge(&monitor->callbacks[i], seconds[i] - monitor->callback_seconds[i], stretch);
}

/* A long run hears of its trouble while there is time to act. */
static et_status read_if_due(et_monitor *monitor, const et_progress *at, et_error *err) {
    const double patience = 30;
    const et_ledger *ledger = monitor->options.ledger;
    if (ledger->since < monitor->reading_due) return ET_OK;
    et_totals stretch = take_reading(monitor, at);
    if (monitor->warm.steps)
        charge_suspects(monitor, &stretch);
    else
        monitor->warm = monitor->latest.totals;
    memcpy(monitor->callback_seconds, ledger->callback_seconds, sizeof monitor->callback_seconds);
    return monitor->latest.totals.time - monitor->warm.time >= patience ? judge_all(monitor, err) : ET_OK;
}

/* ---- Timed steps ---- */

static void run_yardstick_if_due(et_monitor *monitor) {
    const double interval = 0.04, fewest = 16;
    double now = monitor->options.ledger->since;
    if (now < monitor->yardstick_due && (double)monitor->flop_paces.count >= fewest) return;
    et_rates rates = et_yardstick_run(monitor->options.threads);
    et_samples_add(&monitor->flop_paces, 1 / rates.flops, 1);
    et_samples_add(&monitor->instruction_paces, 1 / rates.instructions, 1);
    if (rates.bytes > 0) et_samples_add(&monitor->byte_paces, 1 / rates.bytes, 1);
    monitor->peak_rate = fmax(monitor->peak_rate, rates.flops);
    monitor->yardstick_due = now + interval;
}

/* Between two steps. The first, which warms everything up, is thus never timed. */
static void time_steps(et_monitor *monitor) {
    et_ledger *ledger = monitor->options.ledger;
    et_op_table *ops = &monitor->ops;
    if (ledger->ops) {
        monitor->steps_until_timing = et_op_table_end(ops, ledger);
        if (ops->span_count < ops->span_capacity) monitor->steps_until_timing = 1;
        run_yardstick_if_due(monitor);
    }
    if (--monitor->steps_until_timing <= 0) et_op_table_begin(ops, ledger);
}

/* ---- Events ---- */

static void start(et_monitor *monitor, const et_progress *at) {
    et_ledger *ledger = monitor->options.ledger;
    et_ledger_enter(ledger, ET_PHASE_PREPARATION);
    et_gauge_start(&monitor->gauge, monitor->options.threads);
    et_ledger_enter(ledger, ET_PHASE_LOGGING);
    monitor->began = ledger->since;
    take_reading(monitor, at);
    monitor->reading_due = 0; /* the warm-up ends with the first step */
    monitor->epoch_start = monitor->latest.totals;
}

static void end_epoch(et_monitor *monitor, const et_progress *at) {
    et_totals now = totals_now(monitor, at), epoch = et_totals_since(&monitor->epoch_start, &now);
    et_slow_epochs_add(&monitor->epochs, at->epoch, &epoch);
    monitor->epoch_start = now;
}

/* The closing checkpoint and evaluation happen once, and are nobody's fault. */
et_status et_monitor_finish(et_monitor *monitor, const et_progress *at, et_error *err) {
    monitor->options.ledger->ops = NULL;
    et_slow_epochs_finish(&monitor->epochs);
    ET_TRY(judge_all(monitor, err));
    et_ledger_enter(monitor->options.ledger, ET_PHASE_LOGGING);
    take_reading(monitor, at);
    return ET_OK;
}

static et_status receive(void *user, const et_event *event, et_error *err) {
    et_monitor *monitor = user;
    if (event->kind == ET_EVENT_RUN_END) return et_monitor_finish(monitor, event->progress, err);
    if (event->kind == ET_EVENT_RUN_START) {
        start(monitor, event->progress);
        return ET_OK;
    }
    if (event->kind == ET_EVENT_STEP) time_steps(monitor);
    ET_TRY(read_if_due(monitor, event->progress, err));
    if (event->kind == ET_EVENT_EPOCH) end_epoch(monitor, event->progress);
    return ET_OK;
}

et_status et_monitor_attach(et_monitor **out, et_monitor_options options, et_callbacks *callbacks,
                            et_error *err) {
    const unsigned events = ET_EVENT_RUN_START | ET_EVENT_STEP | ET_EVENT_EPOCH | ET_EVENT_RUN_END;
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    et_monitor *monitor = *out;
    monitor->options = options;
    memcpy(monitor->names, callbacks->names, sizeof monitor->names);
    ET_ALLOC(monitor->warnings, json_array(), err);
    ET_TRY(et_op_table_open(&monitor->ops, options.spans, err));
    return et_callbacks_add(callbacks, (et_callback){events, receive, monitor}, err);
}

void et_monitor_free(et_monitor *monitor) {
    if (!monitor) return;
    monitor->options.ledger->ops = NULL;
    et_op_table_close(&monitor->ops);
    json_decref(monitor->warnings);
    free(monitor);
}
