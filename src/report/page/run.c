#include "report/page/run.h"

#include "report/display.h"
#include "report/page/html.h"
#include "report/scores.h"
#include "report/tables.h"
#include "report/trials.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_CONFIG_LINES = 2000,
    MOST_REMARKS = 10
};

/* The first output's first measure after its loss, on the last split. */
static void add_score_tile(et_text *page, const json_t *metrics) {
    const char *split, *last = NULL, *metric, *chosen = NULL;
    json_t *outputs, *value;
    ET_EACH_FIELD(metrics, split, outputs) last = split;
    void *output = last ? json_object_iter(json_object_get(metrics, last)) : NULL;
    if (!output) return;
    const json_t *scores = json_object_iter_value(output);
    ET_EACH_FIELD(scores, metric, value) {
        bool is_plainer = strcmp(metric, "root_mean_squared_error") == 0 || strcmp(metric, "accuracy") == 0;
        if (json_is_number(value) && (!chosen || strcmp(chosen, "loss") == 0 || is_plainer)) chosen = metric;
    }
    if (!chosen) return;
    et_html(page, "<div><dt>%s %s<dd><b>%s</b>%s</div>\n", last, et_short_metric(chosen),
            et_figure_score(et_get_real(scores, chosen)).text, json_object_iter_key(output));
}

const char *et_ending_of(const json_t *summary) {
    if (et_text_is(summary, "status", "stopped_early")) return "stopped early";
    if (et_text_is(summary, "status", "time_limit")) return "stopped at the time limit";
    return et_field_text(summary, "status");
}

static void add_tiles(et_text *page, const json_t *summary, const json_t *profile) {
    const json_t *totals = summary ? summary : profile, *memory = et_get(totals, "memory");
    char note[2 * sizeof(et_figure)];
    et_html(page, "<dl class=tiles>\n");
    add_score_tile(page, et_get(summary, "metrics"));
    snprintf(note, sizeof note, "best: epoch %s", et_figure_count(et_get_int(summary, "best_epoch")).text);
    if (et_get(summary, "epochs"))
        et_html_tile(page, "epochs", et_figure_count(et_get_int(summary, "epochs")).text, note);
    if (et_get(summary, "folds"))
        et_html_tile(page, "folds", et_figure_count((int64_t)json_array_size(et_get(summary, "folds"))).text,
                     "each has a report of its own");
    et_html_tile(page, "time", et_figure_duration(et_get_real(et_get(totals, "seconds"), "total")).text,
                 et_ending_of(summary));
    const json_t *step = et_get(et_get(profile, "step"), "total");
    snprintf(note, sizeof note, "%s", et_figure_counted(et_get_int(totals, "steps"), "step").text);
    if (et_get_real(step, "seconds") > 0)
        et_html_tile(page, "a step", et_figure_latency(et_get_real(step, "seconds")).text, note);
    if (et_get_int(totals, "parameters"))
        et_html_tile(page, "parameters", et_figure_count(et_get_int(totals, "parameters")).text,
                     et_field_text(et_get(totals, "engine"), "precision"));
    snprintf(note, sizeof note, "%s planned", et_figure_bytes(et_get_real(memory, "planned_bytes")).text);
    if (memory)
        et_html_tile(page, "peak memory", et_figure_bytes(et_get_real(memory, "peak_bytes")).text,
                     et_get_real(memory, "planned_bytes") > 0 ? note : "");
    et_html(page, "</dl>\n");
}

static void add_remarks(et_text *page, const json_t *remarks) {
    for (size_t i = 0; i < ET_MIN(json_array_size(remarks), (size_t)MOST_REMARKS); i++)
        et_html(page, "<p class=warning>%s</p>\n", et_field_text(json_array_get(remarks, i), "message"));
}

void et_page_scores(et_text *page, const char *title, const json_t *summary) {
    if (json_object_size(et_get(summary, "metrics")) == 0) return;
    et_grid grid = {0};
    const json_t *deviations = et_get(summary, "deviations");
    et_scores_grid(&grid, et_get(summary, "metrics"), deviations);
    et_card_open(page, ET_FULL_WIDTH, title);
    et_html_table(page, &grid);
    et_card_close(page, deviations ? "The mean and the standard deviation over the folds." : NULL);
}

static void add_workers(et_text *page, const json_t *workers) {
    if (json_array_size(workers) == 0) return;
    et_grid grid = {0};
    et_workers_grid(&grid, workers);
    et_card_open(page, ET_FULL_WIDTH, "Workers");
    et_html_table(page, &grid);
    et_card_close(page, "The other figures of time and memory are those of rank 0.");
}

static void add_environment(et_text *page, const json_t *engine, const json_t *environment) {
    if (!engine && !environment) return;
    const json_t *const maps[] = {engine, environment};
    const char *name;
    json_t *value;
    et_grid grid = {0};
    et_grid_headings(&grid, "<name<value");
    et_grid_end_row(&grid);
    for (size_t i = 0; i < ET_COUNT(maps); i++) {
        ET_EACH_FIELD(maps[i], name, value) {
            et_grid_left(&grid, name);
            et_grid_left(&grid, et_label_of(value).text);
            et_grid_end_row(&grid);
        }
    }
    et_card_open(page, ET_HALF_WIDTH, "Environment");
    et_html_table(page, &grid);
    et_card_close(page, NULL);
}

static void add_config(et_text *page, const et_text *config) {
    if (!config->length) return;
    et_text copy = {0};
    et_text_puts(&copy, config->data);
    page->failed |= copy.failed;
    char *rest = copy.data;
    et_card_open(page, ET_HALF_WIDTH, "Config");
    et_html(page, "<pre tabindex=0>");
    for (int count = 0; rest && *rest && count < MOST_CONFIG_LINES; count++)
        et_html(page, "%s\n", strsep(&rest, "\n"));
    et_html(page, "</pre>");
    et_card_close(page, rest && *rest ? "The rest is left out." : NULL);
    et_text_free(&copy);
}

void et_run_page(et_text *page, const char *name, const et_run_files *files) {
    const json_t *summary = files->summary, *totals = files->profile ? files->profile : summary;
    et_html_open(page, summary || files->history ? "Run" : "Profile", name);
    if (totals) add_tiles(page, summary, files->profile);
    if (!summary && files->history)
        et_html(page, "<p class=warning>This run is still going, or ended without a model.</p>\n");
    add_remarks(page, et_get(totals, "warnings"));
    add_remarks(page, et_get(totals, "slow_epochs"));
    if (et_get(summary, "metrics")) et_html_section(page, "Results");
    et_page_scores(page, "Scores", summary);
    et_page_mistakes(page, files->mistakes);
    et_page_learning(page, files);
    et_page_time(page, totals);
    add_workers(page, et_get(summary, "workers"));
    et_page_memory(page, totals);
    et_page_ops(page, totals);
    if (et_get(totals, "engine") || files->config.length) et_html_section(page, "Set-up");
    add_environment(page, et_get(totals, "engine"), et_get(totals, "environment"));
    add_config(page, &files->config);
    et_html_close(page);
}
