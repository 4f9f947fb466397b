#include "report/tables.h"

#include "report/display.h"
#include "report/scores.h"

#include <string.h>

static void append_table(et_text *out, const json_t *metrics, const json_t *deviations) {
    et_grid grid = {0};
    et_scores_grid(&grid, metrics, deviations);
    et_grid_write(out, &grid);
}

void et_report_metrics(et_text *out, const json_t *metrics) {
    append_table(out, metrics, NULL);
}

static void append_status(et_text *out, const json_t *summary) {
    const char *status = et_field_text(summary, "status");
    et_text_puts(out, strcmp(status, "time_limit") == 0 ? " (stopped at the " : " (");
    for (const char *c = status; *c; c++) et_text_append(out, *c == '_' ? " " : c, 1);
    et_text_puts(out, ")\n");
}

static void append_model(et_text *out, const json_t *summary) {
    et_text_printf(out, "Model:   %s parameters, from epoch %s of %s",
                   et_figure_count(et_get_int(summary, "parameters")).text,
                   et_figure_count(et_get_int(summary, "best_epoch")).text,
                   et_figure_count(et_get_int(summary, "epochs")).text);
}

/* Phases under one per cent are left out. */
static void append_time(et_text *out, const json_t *seconds) {
    double total = json_number_value(json_object_get(seconds, "total"));
    et_text_printf(out, "Time:    %s", et_figure_duration(total).text);
    const char *phase, *separator = ": ";
    json_t *value;
    ET_EACH_FIELD(seconds, phase, value) {
        double percent = total > 0 ? 100 * json_number_value(value) / total : 0;
        if (strcmp(phase, "total") == 0 || percent < 1) continue;
        et_text_printf(out, "%s%s %.0f%%", separator, phase, percent);
        separator = ", ";
    }
    et_text_puts(out, "\n");
}

static void append_resources(et_text *out, const json_t *memory, const json_t *engine) {
    et_text_printf(out, "Memory:  %s at peak, %s planned\n",
                   et_figure_bytes(et_get_real(memory, "peak_bytes")).text,
                   et_figure_bytes(et_get_real(memory, "planned_bytes")).text);
    et_text_printf(out, "Engine:  %s, %s, %s\n", et_field_text(engine, "isa"),
                   et_field_text(engine, "precision"),
                   et_figure_counted(et_get_int(engine, "threads"), "thread").text);
}

/* Callbacks under one per cent, and lost time under five, are left out. */
static void append_findings(et_text *out, const json_t *summary) {
    double total = et_get_real(et_get(summary, "seconds"), "total"),
           lost = et_get_real(summary, "lost_seconds");
    const char *name;
    json_t *value;
    ET_EACH_FIELD(et_get(summary, "callbacks"), name, value) {
        if (json_number_value(value) < 0.01 * total) continue;
        et_text_printf(out, "         %s in the callback ",
                       et_figure_duration(json_number_value(value)).text);
        et_display_append(out, name);
        et_text_puts(out, "\n");
    }
    if (lost > 0.05 * total && lost > 0.5)
        et_text_printf(out, "         %s lost to other work on this machine\n",
                       et_figure_duration(lost).text);
    const json_t *epochs = et_get(summary, "slow_epochs");
    for (size_t i = 0; i < json_array_size(epochs); i++)
        et_text_printf(out, "         %s\n", et_field_text(json_array_get(epochs, i), "message"));
}

void et_report_costs(et_text *out, const json_t *summary) {
    append_time(out, et_get(summary, "seconds"));
    append_findings(out, summary);
    if (et_get(summary, "memory"))
        append_resources(out, et_get(summary, "memory"), et_get(summary, "engine"));
}

void et_report_folder(et_text *out, const char *label, const char *folder) {
    et_text_printf(out, "%-9s", label);
    et_display_append(out, folder);
    et_text_puts(out, "\n");
}

static void add_worker(et_grid *grid, const json_t *worker) {
    const json_t *seconds = et_get(worker, "seconds");
    double computing =
        et_get_real(seconds, "input") + et_get_real(seconds, "forward") + et_get_real(seconds, "backward");
    et_grid_right(grid, et_figure_count(et_get_int(worker, "rank")).text);
    et_grid_left(grid, et_field_text(worker, "host"));
    et_grid_right(grid, et_figure_count(et_get_int(worker, "rows")).text);
    et_grid_right(grid, et_figure_duration(computing).text);
    et_grid_right(grid, et_figure_duration(et_get_real(seconds, "communication")).text);
    et_grid_right(grid, et_figure_duration(et_get_real(seconds, "waiting")).text);
    et_grid_left(grid, et_get_bool(worker, "straggler") ? "straggler" : "");
    et_grid_end_row(grid);
}

void et_workers_grid(et_grid *grid, const json_t *workers) {
    et_grid_headings(grid, ">rank<host>rows>computing>communication>waiting<");
    et_grid_end_row(grid);
    for (size_t i = 0; i < json_array_size(workers); i++) add_worker(grid, json_array_get(workers, i));
}

static void append_workers(et_text *out, const json_t *workers) {
    if (json_array_size(workers) == 0) return;
    et_grid grid = {0};
    et_workers_grid(&grid, workers);
    et_grid_write(out, &grid);
    et_text_puts(out, "\n");
}

void et_report_summary(et_text *out, const json_t *summary) {
    const json_t *metrics = et_get(summary, "metrics"), *folds = et_get(summary, "folds");
    append_table(out, metrics, et_get(summary, "deviations"));
    if (json_object_size(metrics) > 0) et_text_puts(out, "\n");
    append_workers(out, et_get(summary, "workers"));
    if (folds)
        et_text_printf(out, "Folds:   %zu, as mean ± standard deviation", json_array_size(folds));
    else
        append_model(out, summary);
    append_status(out, summary);
    et_report_costs(out, summary);
    et_report_folder(out, "Run:", et_field_text(summary, "run"));
}
