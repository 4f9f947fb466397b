#include "report/tables.h"

#include "report/display.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Jansson's iterators take no const object, though they change nothing. */
#define FOR_EACH(object, key, value) json_object_foreach((json_t *)(object), key, value)

enum {
    GAP = 2 /* spaces between columns */
};

static void append_padded(et_text *out, const char *string, int width) {
    et_display_append(out, string);
    et_text_printf(out, "%*s", width - et_display_width(string), "");
}

static void append_right_aligned(et_text *out, const char *string, int width) {
    et_text_printf(out, "%*s%s", width - et_display_width(string), "", string);
}

/* Both are SPLIT.OUTPUT.METRIC. `deviations` may be NULL. */
typedef struct {
    const json_t *metrics, *deviations;
} scores_table;

typedef struct {
    char text[2 * sizeof(et_figure) + 8];
} cell;

static const json_t *score_in(const json_t *metrics, const char *split, const char *output,
                              const char *metric) {
    return json_object_get(json_object_get(json_object_get(metrics, split), output), metric);
}

/* A metric that is undefined on a split, or was not measured there, is a dash. */
static cell cell_of(scores_table table, const char *split, const char *output, const char *metric) {
    const json_t *value = score_in(table.metrics, split, output, metric);
    const json_t *deviation = score_in(table.deviations, split, output, metric);
    cell shown = {"-"};
    if (!json_is_number(value)) return shown;
    double number = json_number_value(value);
    if (strcmp(metric, "rows") == 0)
        snprintf(shown.text, sizeof shown.text, "%s", et_figure_count(llround(number)).text);
    else if (json_is_number(deviation))
        snprintf(shown.text, sizeof shown.text, "%s ± %s", et_figure_score(number).text,
                 et_figure_score(json_number_value(deviation)).text);
    else
        snprintf(shown.text, sizeof shown.text, "%s", et_figure_score(number).text);
    return shown;
}

/* Every OUTPUT.METRIC that any split has, in order of appearance. NULL when memory runs out. */
static json_t *rows_of(const json_t *metrics) {
    json_t *rows = json_object(), *outputs, *scores;
    const char *split, *output;
    bool failed = !rows;
    FOR_EACH(metrics, split, outputs) {
        FOR_EACH(outputs, output, scores) {
            json_t *known = json_object_get(rows, output);
            failed |= (known ? json_object_update(known, scores)
                             : json_object_set_new(rows, output, json_deep_copy(scores))) != 0;
        }
    }
    /* With one output, the combined loss says nothing new. */
    if (json_object_size(rows) == 2) json_object_del(rows, "combined");
    if (!failed) return rows;
    json_decref(rows);
    return NULL;
}

typedef struct {
    int output, metric, cell;
} column_widths;

static column_widths measure(const json_t *rows, scores_table table) {
    column_widths widths = {et_display_width("output"), et_display_width("metric"), 0};
    const char *split, *output, *metric;
    json_t *outputs, *scores, *value;
    FOR_EACH(table.metrics, split, outputs) {
        widths.cell = ET_MAX(widths.cell, et_display_width(split));
        FOR_EACH(outputs, output, scores) {
            if (!json_object_get(rows, output)) continue;
            widths.output = ET_MAX(widths.output, et_display_width(output));
            FOR_EACH(scores, metric, value) {
                widths.metric = ET_MAX(widths.metric, et_display_width(metric));
                widths.cell =
                    ET_MAX(widths.cell, et_display_width(cell_of(table, split, output, metric).text));
            }
        }
    }
    return widths;
}

static void append_labels(et_text *out, column_widths widths, const char *output, const char *metric) {
    append_padded(out, output, widths.output + GAP);
    append_padded(out, metric, widths.metric);
}

static void append_output(et_text *out, column_widths widths, scores_table table, const char *output,
                          const json_t *names) {
    const char *label = output, *metric, *split;
    json_t *value, *outputs;
    FOR_EACH(names, metric, value) {
        append_labels(out, widths, label, metric);
        label = "";
        FOR_EACH(table.metrics, split, outputs) {
            append_right_aligned(out, cell_of(table, split, output, metric).text, GAP + widths.cell);
        }
        et_text_puts(out, "\n");
    }
}

static void append_table(et_text *out, scores_table table) {
    if (json_object_size(table.metrics) == 0) return;
    json_t *rows = rows_of(table.metrics), *value;
    if (!rows) {
        out->failed = true;
        return;
    }
    const char *name;
    column_widths widths = measure(rows, table);
    append_labels(out, widths, "output", "metric");
    FOR_EACH(table.metrics, name, value) append_right_aligned(out, name, GAP + widths.cell);
    et_text_puts(out, "\n");
    FOR_EACH(rows, name, value) append_output(out, widths, table, name, value);
    json_decref(rows);
}

void et_report_metrics(et_text *out, const json_t *metrics) {
    append_table(out, (scores_table){metrics, NULL});
}

static int64_t count_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void append_status(et_text *out, const json_t *summary) {
    const char *status = text_of(summary, "status");
    et_text_puts(out, strcmp(status, "time_limit") == 0 ? " (stopped at the " : " (");
    for (const char *c = status; *c; c++) et_text_append(out, *c == '_' ? " " : c, 1);
    et_text_puts(out, ")\n");
}

static void append_model(et_text *out, const json_t *summary) {
    et_text_printf(out, "Model:   %s parameters, from epoch %s of %s",
                   et_figure_count(count_of(summary, "parameters")).text,
                   et_figure_count(count_of(summary, "best_epoch")).text,
                   et_figure_count(count_of(summary, "epochs")).text);
}

/* Phases under one per cent are left out. */
static void append_time(et_text *out, const json_t *seconds) {
    double total = json_number_value(json_object_get(seconds, "total"));
    et_text_printf(out, "Time:    %s", et_figure_duration(total).text);
    const char *phase, *separator = ": ";
    json_t *value;
    FOR_EACH(seconds, phase, value) {
        double percent = total > 0 ? 100 * json_number_value(value) / total : 0;
        if (strcmp(phase, "total") == 0 || percent < 1) continue;
        et_text_printf(out, "%s%s %.0f%%", separator, phase, percent);
        separator = ", ";
    }
    et_text_puts(out, "\n");
}

static void append_resources(et_text *out, const json_t *memory, const json_t *engine) {
    et_text_printf(out, "Memory:  %s at peak, %s planned\n",
                   et_figure_bytes((double)count_of(memory, "peak_bytes")).text,
                   et_figure_bytes((double)count_of(memory, "planned_bytes")).text);
    int64_t threads = count_of(engine, "threads");
    et_text_printf(out, "Engine:  %s, %s, %s thread%s\n", text_of(engine, "isa"),
                   text_of(engine, "precision"), et_figure_count(threads).text, threads == 1 ? "" : "s");
}

void et_report_summary(et_text *out, const json_t *summary) {
    const json_t *metrics = json_object_get(summary, "metrics"), *folds = json_object_get(summary, "folds");
    append_table(out, (scores_table){metrics, json_object_get(summary, "deviations")});
    if (json_object_size(metrics) > 0) et_text_puts(out, "\n");
    if (folds)
        et_text_printf(out, "Folds:   %zu, as mean ± standard deviation", json_array_size(folds));
    else
        append_model(out, summary);
    append_status(out, summary);
    append_time(out, json_object_get(summary, "seconds"));
    if (!folds) append_resources(out, json_object_get(summary, "memory"), json_object_get(summary, "engine"));
    et_text_puts(out, "Run:     ");
    et_display_append(out, text_of(summary, "run"));
    et_text_puts(out, "\n");
}
