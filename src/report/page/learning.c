/* Learning curves, and the rate and batch size behind them. */
#include "report/page/run.h"

#include "report/page/chart.h"
#include "report/scores.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_CHARTS = 24
};

static const char *const splits[] = {"training", "validation", "test"}; /* in the order of their colours */

typedef struct {
    const json_t *history;
    const char *unit; /* the field that runs along the charts */
    double best;      /* where the delivered model is from, or NaN */
} curves;

/* By epoch, unless some epoch has several evaluations. */
static curves curves_of(const et_run_files *files) {
    const json_t *last = json_array_get(files->history, json_array_size(files->history) - 1);
    bool by_epoch = et_get_int(last, "epoch") >= (int64_t)files->evaluations;
    return (curves){files->history, by_epoch ? "epoch" : "step",
                    by_epoch ? et_field_number(files->summary, "best_epoch") : NAN};
}

static et_chart chart_of(const char *title, const char *unit, unsigned flags) {
    return (et_chart){.title = title, .x_name = unit, .x = {.flags = ET_SCALE_WHOLE}, .y = {.flags = flags}};
}

static void add_field(et_chart *chart, const json_t *points, const char *field) {
    json_t *point;
    size_t i;
    json_array_foreach(points, i, point) {
        et_chart_point(chart, et_field_number(point, chart->x_name), et_field_number(point, field));
    }
}

static void add_splits(et_chart *chart, curves run, const char *output, const char *metric) {
    json_t *entry;
    size_t i;
    for (size_t split = 0; split < ET_COUNT(splits); split++) {
        et_chart_series(chart, splits[split], ET_LINE, (int)split);
        json_array_foreach(run.history, i, entry) {
            const json_t *scores = et_get(et_get(et_get(entry, "metrics"), splits[split]), output);
            et_chart_point(chart, et_field_number(entry, run.unit), et_field_number(scores, metric));
        }
    }
    if (!chart->y.has_values) return;
    et_chart_series(chart, "delivered model", ET_DASHES, ET_FAINT);
    et_chart_point(chart, run.best, chart->y.least);
    et_chart_point(chart, run.best, chart->y.most);
}

static void draw_loss(et_text *page, curves run) {
    et_chart chart = chart_of("Loss", run.unit, ET_SCALE_MAY_LOG);
    et_chart_series(&chart, "training steps", ET_LINE, (int)ET_COUNT(splits));
    add_field(&chart, run.history, "training_loss");
    add_splits(&chart, run, "combined", "loss");
    et_chart_draw(page, &chart);
}

static void draw_metrics(et_text *page, curves run) {
    json_t *outputs = et_scores_of_any_split(et_get(json_array_get(run.history, 0), "metrics")), *scores,
           *value;
    const char *output, *metric;
    int count = 0;
    page->failed |= !outputs;
    json_object_del(outputs, "combined");
    json_object_foreach(outputs, output, scores) {
        json_object_foreach(scores, metric, value) {
            bool is_drawn = strcmp(metric, "loss") == 0 && json_object_size(outputs) == 1;
            if (is_drawn || strcmp(metric, "rows") == 0 || ++count > MOST_CHARTS) continue;
            et_text title = {0};
            et_text_printf(&title, "%s: %s", output, metric);
            page->failed |= title.failed;
            et_chart chart = chart_of(title.data, run.unit, ET_SCALE_MAY_LOG);
            add_splits(&chart, run, output, metric);
            et_chart_draw(page, &chart);
            et_text_free(&title);
        }
    }
    if (count > MOST_CHARTS)
        et_html(page, "<p class=note>%d more metrics are in metrics.jsonl.</p>\n", count - MOST_CHARTS);
    json_decref(outputs);
}

/* The timeline is finer than a short history, but covers only the steps since the latest resume. */
static void draw_setting(et_text *page, const et_run_files *files, const char *title, const char *field,
                         unsigned flags) {
    const json_t *timeline = et_get(files->profile, "timeline");
    bool is_finer = json_array_size(timeline) > json_array_size(files->history) &&
                    et_get(json_array_get(timeline, json_array_size(timeline) - 1), field);
    double first = is_finer ? et_get_real(json_array_get(timeline, 0), "step") : INFINITY;
    et_chart chart = chart_of(title, "step", ET_SCALE_FROM_ZERO | flags);
    json_t *entry;
    size_t i;
    et_chart_series(&chart, NULL, ET_LINE, 0);
    json_array_foreach(files->history, i, entry) {
        if (et_get_real(entry, "step") < first)
            et_chart_point(&chart, et_get_real(entry, "step"), et_field_number(entry, field));
    }
    add_field(&chart, is_finer ? timeline : NULL, field);
    et_chart_draw(page, &chart);
}

void et_page_learning(et_text *page, const et_run_files *files) {
    if (json_array_size(files->history) == 0) return;
    curves run = curves_of(files);
    et_html_section(page, "Learning");
    if (files->evaluations > json_array_size(files->history))
        et_html(page, "<p class=note>The curves pass through %d of the %s evaluations, evenly spaced.</p>\n",
                (int)json_array_size(files->history), et_figure_count((int64_t)files->evaluations).text);
    draw_loss(page, run);
    draw_metrics(page, run);
    draw_setting(page, files, "Learning rate", "learning_rate", 0);
    draw_setting(page, files, "Batch size", "batch_size", ET_SCALE_WHOLE);
}
