#include "report/page/study.h"

#include "report/page/chart.h"
#include "report/scores.h"
#include "report/study.h"
#include "report/trials.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    COLOURED_CURVES = 5,
    MOST_CURVES = 150,
    MOST_BARS = 12,
    LISTED_TRIALS = 100,
    LISTED_FAILURES = 20
};

static const char PINNED[] = "Scores that are far worse than most are drawn at the edge.";

static double score_at(const json_t *trials, size_t rank) {
    return et_field_number(json_array_get(trials, rank), "score");
}

/* The edge is at most three times as far from the best as the third quartile is. */
static et_ranking rank(const json_t *trials, const char *metric) {
    et_ranking ranking = {.list = trials, .metric = metric, .best = score_at(trials, 0)};
    while (!isnan(score_at(trials, ranking.scored))) ranking.scored++;
    double worst = score_at(trials, ranking.scored - 1);
    double reach = 3 * (score_at(trials, ranking.scored * 3 / 4) - ranking.best);
    ranking.edge = reach != 0 && fabs(reach) < fabs(worst - ranking.best) ? ranking.best + reach : worst;
    return ranking;
}

static et_chart score_chart(const et_ranking *ranking, const char *title, const char *x_name,
                            unsigned x_flags) {
    bool pins = ranking->edge != score_at(ranking->list, ranking->scored - 1);
    return (et_chart){.title = title,
                      .x_name = x_name,
                      .note = pins ? PINNED : NULL,
                      .x = {.flags = x_flags},
                      .y = {.flags = ET_SCALE_MAY_LOG}};
}

/* The best score up to each value of `field`: from the winner, each trial that has less than all before it.
 */
static void add_front(et_chart *chart, const et_ranking *ranking, const char *name, const char *field) {
    double least = INFINITY, end = chart->x.most;
    et_chart_series(chart, name, ET_LINE, 1);
    for (size_t i = 0; i < ranking->scored; i++) {
        double x = et_field_number(json_array_get(ranking->list, i), field);
        if (!(x < least)) continue;
        double score = et_drawn_score(ranking, score_at(ranking->list, i));
        et_chart_point(chart, fmin(least, end), score);
        et_chart_point(chart, x, score);
        least = x;
    }
}

static void draw_scores(et_text *page, const et_ranking *ranking, et_chart chart, const char *field,
                        const char *front) {
    for (int completed = 0; completed < 2; completed++) {
        et_chart_series(&chart, completed ? "completed" : "pruned or unfinished", ET_DOTS,
                        completed ? 0 : ET_FAINT);
        for (size_t i = 0; i < ranking->scored; i++) {
            const json_t *trial = json_array_get(ranking->list, i);
            if (et_text_is(trial, "status", "completed") == completed)
                et_chart_point(&chart, et_field_number(trial, field),
                               et_drawn_score(ranking, et_get_real(trial, "score")));
        }
    }
    add_front(&chart, ranking, front, field);
    et_chart_draw(page, &chart);
}

/* The leaders' curves are whole, also where their first epochs lie beyond the edge. */
static et_status add_curve(et_chart *chart, const et_ranking *ranking, et_logbook *logbook, size_t place,
                           et_error *err) {
    int64_t id = et_get_int(json_array_get(ranking->list, place), "id");
    json_t *curve, *point;
    size_t i;
    ET_TRY(et_logbook_curve(logbook, id, &curve, err));
    char name[32];
    snprintf(name, sizeof name, "trial %lld", (long long)id);
    bool leads = place < COLOURED_CURVES;
    et_chart_series(chart, leads ? name : NULL, ET_LINE, leads ? (int)place : ET_FAINT);
    json_array_foreach(curve, i, point) {
        double score = et_number_or_nan(json_array_get(point, 1));
        et_chart_point(chart, et_number_or_nan(json_array_get(point, 0)),
                       leads ? score : et_drawn_score(ranking, score));
    }
    json_decref(curve);
    return ET_OK;
}

static et_status draw_curves(et_text *page, const et_ranking *ranking, et_logbook *logbook, et_error *err) {
    et_chart chart = score_chart(ranking, "Learning curves", "epoch", ET_SCALE_WHOLE | ET_SCALE_MAY_LOG);
    et_status status = ET_OK;
    chart.note = ranking->scored > MOST_CURVES
                     ? "Grey: a sample of the other trials, held at the edge where far worse."
                     : "Grey: the other trials, held at the edge where far worse.";
    for (size_t i = ET_MIN(ranking->scored, (size_t)MOST_CURVES); i-- && status == ET_OK;)
        status = add_curve(&chart, ranking, logbook,
                           et_sampled_rank(ranking, i, COLOURED_CURVES, MOST_CURVES), err);
    et_chart_draw(page, &chart);
    return status;
}

static void draw_forecast(et_text *page, const json_t *trials) {
    et_chart chart = {.title = "Measured seconds per epoch",
                      .x_name = "expected seconds",
                      .x = {.flags = ET_SCALE_MAY_LOG},
                      .y = {.flags = ET_SCALE_MAY_LOG}};
    json_t *trial;
    size_t i;
    et_chart_series(&chart, "trials", ET_DOTS, 0);
    json_array_foreach(trials, i, trial) {
        et_chart_point(&chart, et_field_number(trial, "expected_epoch_seconds"),
                       et_field_number(trial, "epoch_seconds"));
    }
    if (chart.x.has_values) {
        et_chart_series(&chart, "as expected", ET_DASHES, ET_FAINT);
        et_chart_point(&chart, chart.x.least, chart.x.least);
        et_chart_point(&chart, chart.x.most, chart.x.most);
    }
    et_chart_draw(page, &chart);
}

static void add_importance(et_text *page, const et_ranking *ranking, const char *title, const json_t *shares,
                           int colour) {
    json_t *labels = et_parameter_labels(ranking->list);
    page->failed |= !labels;
    const char *name;
    json_t *share;
    double rest = 1;
    int count = 0;
    et_card_open(page, ET_HALF_WIDTH, title);
    ET_EACH_FIELD(shares, name, share) {
        double part = json_number_value(share);
        if (count++ < MOST_BARS)
            et_html_bar(page, et_field_text(labels, name), part, et_figure_share(part).text, colour);
        rest -= part;
    }
    char note[96];
    snprintf(note, sizeof note, "Shares of the spread between trials; %s is unexplained.",
             et_figure_share(fmax(rest, 0)).text);
    et_card_close(page, count ? note : "There are too few trials to tell.");
    json_decref(labels);
}

static et_status add_charts(et_text *page, const et_ranking *ranking, et_logbook *logbook,
                            const json_t *importance, et_error *err) {
    et_html_section(page, "Progress");
    draw_scores(page, ranking, score_chart(ranking, "Score by trial", "trial", ET_SCALE_WHOLE), "id",
                "best so far");
    ET_TRY(draw_curves(page, ranking, logbook, err));
    et_html_section(page, "Parameters");
    et_page_parallel_coordinates(page, ranking, et_get(importance, "score"));
    add_importance(page, ranking, "Importance for the score", et_get(importance, "score"), 0);
    add_importance(page, ranking, "Importance for the time per epoch", et_get(importance, "epoch_seconds"),
                   1);
    et_html_section(page, "Cost");
    static const struct {
        const char *field, *title, *unit;
    } costs[] = {{"seconds", "Score against time", "seconds of training"},
                 {"flops", "Score against arithmetic", "FLOPs per epoch"},
                 {"parameters", "Score against size", "weights"},
                 {"prediction_us", "Score against prediction time", "microseconds per row"}};
    for (size_t i = 0; i < ET_COUNT(costs); i++)
        draw_scores(page, ranking, score_chart(ranking, costs[i].title, costs[i].unit, ET_SCALE_MAY_LOG),
                    costs[i].field, "best for the cost");
    draw_forecast(page, ranking->list);
    return ET_OK;
}

static void add_tiles(et_text *page, const json_t *summary, const json_t *outcome) {
    const json_t *winner = et_study_winner(et_get(summary, "leaders")), *counts = et_get(summary, "trials");
    et_text note = {0};
    et_html(page, "<dl class=tiles>\n");
    if (winner)
        et_html(page, "<div><dt>best %s<dd><b>%s</b>trial %s; the goal is to %s</div>\n",
                et_short_metric(et_field_text(summary, "metric")),
                et_figure_score(et_get_real(winner, "score")).text, et_label_of(et_get(winner, "id")).text,
                et_field_text(summary, "goal"));
    et_append_trial_counts(&note, counts);
    et_html_tile(page, "trials", et_figure_count(et_trial_total(counts)).text, note.data);
    et_html_tile(page, "epochs", et_figure_count(et_get_int(summary, "epochs")).text, "over all trials");
    if (et_get(outcome, "seconds"))
        et_html_tile(page, "time", et_figure_duration(et_get_real(et_get(outcome, "seconds"), "total")).text,
                     et_ending_of(outcome));
    et_html(page, "</dl>\n");
    if (!winner) et_html(page, "<p class=warning>No trial has a score.</p>\n");
    if (et_get_bool(summary, "order_dependent"))
        et_html(page, "<p class=warning>Note: " ET_ORDER_DEPENDENT ".</p>\n");
    page->failed |= note.failed;
    et_text_free(&note);
}

static void add_winner(et_text *page, const json_t *winner, et_study_files files) {
    et_grid grid = {0};
    et_html_section(page, "The best trial");
    et_parameters_grid(&grid, winner);
    et_card_open(page, ET_FULL_WIDTH, "Parameters");
    et_html_table(page, &grid);
    et_card_close(page, NULL);
    et_page_scores(page, "Scores", files.best->summary);
    et_page_mistakes(page, files.best->mistakes);
    et_page_scores(page, "The ensemble's scores", et_get(files.outcome, "ensemble"));
}

/* Takes `trials`, which is NULL if memory ran out. */
static void add_list(et_text *page, const char *title, json_t *trials, size_t most, const char *metric,
                     unsigned details) {
    size_t count = json_array_size(trials);
    page->failed |= !trials;
    if (count) {
        et_grid grid = {0};
        char note[128];
        snprintf(note, sizeof note, "The first %zu of %s; `etude trials` lists all.", most,
                 et_figure_count((int64_t)count).text);
        et_trials_grid(&grid, trials, most, metric, details);
        et_card_open(page, ET_FULL_WIDTH, title);
        et_html_table(page, &grid);
        et_card_close(page, count > most ? note : NULL);
    }
    json_decref(trials);
}

static json_t *trials_that(const json_t *trials, bool failed) {
    json_t *chosen = json_array(), *trial;
    size_t i;
    json_array_foreach(trials, i, trial) {
        if (et_text_is(trial, "status", "failed") != failed || json_array_append(chosen, trial) == 0)
            continue;
        json_decref(chosen);
        return NULL;
    }
    return chosen;
}

static et_status add_body(et_text *page, et_study_files files, const json_t *summary, const json_t *trials,
                          et_error *err) {
    et_ranking ranking = rank(trials, et_field_text(summary, "metric"));
    add_tiles(page, summary, files.outcome);
    if (ranking.scored) {
        add_winner(page, et_study_winner(trials), files);
        ET_TRY(add_charts(page, &ranking, files.logbook, et_get(summary, "importance"), err));
    }
    if (json_array_size(trials)) et_html_section(page, "Trials");
    add_list(page, "Best first", trials_that(trials, false), LISTED_TRIALS, ranking.metric,
             ET_WITH_COSTS | ET_WITH_PARAMETERS);
    add_list(page, "Failed", trials_that(trials, true), LISTED_FAILURES, ranking.metric, ET_WITH_PARAMETERS);
    return ET_OK;
}

et_status et_study_page(et_text *page, const char *name, et_study_files files, et_error *err) {
    json_t *summary, *trials = NULL;
    ET_TRY(et_summarise_study(&summary, files.logbook, err));
    et_html_open(page, "Study", name);
    et_status status = et_logbook_trials(files.logbook, ET_TRIALS_BY_SCORE, 0, &trials, err);
    if (status == ET_OK) {
        status = add_body(page, files, summary, trials, err);
        json_decref(trials);
    }
    et_html_close(page);
    json_decref(summary);
    return status;
}
