#include "report/study.h"

#include "base/json.h"
#include "report/display.h"
#include "report/scores.h"
#include "report/trials.h"
#include "tune/importance.h"

#include <string.h>

enum {
    LEADERS = 5,
    MOST_WEIGHED = 2000, /* trials from which importance is worked out */
    MOST_CAUSES = 4
};

const char *et_study_metric(const json_t *about) {
    const char *metric = et_get_text(et_get(about, "search"), "metric");
    return metric ? metric : "score";
}

static et_status add_importance(json_t *summary, et_logbook *logbook, et_error *err) {
    static const char *const figures[] = {"score", "epoch_seconds"};
    json_t *trials, *shares;
    ET_TRY(et_logbook_trials(logbook, ET_TRIALS_BY_ID, MOST_WEIGHED, &trials, err));
    et_status status = ET_OK;
    for (size_t i = 0; i < ET_COUNT(figures) && status == ET_OK; i++) {
        status = et_importance(&shares, trials, figures[i], err);
        if (status == ET_OK)
            status = et_json_set(json_object_get(summary, "importance"), figures[i], shares, err);
    }
    json_decref(trials);
    return status;
}

static et_status fill_summary(json_t *summary, et_logbook *logbook, et_error *err) {
    json_t *leaders;
    ET_TRY(et_logbook_trials(logbook, ET_TRIALS_BY_SCORE, LEADERS, &leaders, err));
    ET_TRY(et_json_set(summary, "leaders", leaders, err));
    return add_importance(summary, logbook, err);
}

et_status et_summarise_study(json_t **out, et_logbook *logbook, et_error *err) {
    json_t *about;
    ET_TRY(et_logbook_about(logbook, &about, err));
    json_t *summary = json_pack("{ss ss sb sO? sO? s{}}", "metric", et_study_metric(about), "goal",
                                et_field_text(et_get(about, "search"), "goal"), "order_dependent",
                                et_get_bool(about, "order_dependent"), "trials", et_get(about, "counts"),
                                "epochs", et_get(about, "epochs"), "importance");
    json_decref(about);
    et_status status = summary ? fill_summary(summary, logbook, err) : et_fail_memory(err);
    if (status == ET_OK)
        *out = summary;
    else
        json_decref(summary);
    return status;
}

const json_t *et_study_winner(const json_t *trials) {
    const json_t *first = json_array_get(trials, 0);
    return json_is_number(et_get(first, "score")) ? first : NULL;
}

int64_t et_trial_total(const json_t *counts) {
    const char *status;
    json_t *count;
    int64_t total = 0;
    ET_EACH_FIELD(counts, status, count) total += json_integer_value(count);
    return total;
}

void et_append_trial_counts(et_text *out, const json_t *counts) {
    static const char *const statuses[] = {"completed", "pruned", "failed", "paused", "running", "waiting"};
    const char *separator = "";
    for (size_t i = 0; i < ET_COUNT(statuses); i++) {
        int64_t count = et_get_int(counts, statuses[i]);
        if (!count) continue;
        et_text_printf(out, "%s%s %s", separator, et_figure_count(count).text, statuses[i]);
        separator = ", ";
    }
}

void et_parameters_grid(et_grid *grid, const json_t *trial) {
    const char *name;
    json_t *value;
    et_grid_headings(grid, "<parameter>best value");
    et_grid_end_row(grid);
    ET_EACH_FIELD(et_get(trial, "params"), name, value) {
        et_grid_left(grid, name);
        et_grid_right(grid, et_label_of(value).text);
        et_grid_end_row(grid);
    }
}

static void append_paragraph(et_text *out, et_grid *grid) {
    et_grid_write(out, grid);
    et_text_puts(out, "\n");
}

static void append_scores(et_text *out, const char *title, const json_t *metrics) {
    if (json_object_size(metrics) == 0) return;
    et_grid grid = {0};
    et_text_printf(out, "%s\n", title);
    et_scores_grid(&grid, metrics, NULL);
    append_paragraph(out, &grid);
}

static void append_tables(et_text *out, const json_t *summary) {
    const json_t *leaders = et_get(summary, "leaders"), *winner = et_study_winner(leaders);
    et_grid grid = {0};
    if (json_array_size(leaders)) {
        et_trials_grid(&grid, leaders, LEADERS, et_field_text(summary, "metric"), ET_WITH_COSTS);
        append_paragraph(out, &grid);
    }
    if (json_object_size(et_get(winner, "params"))) {
        et_parameters_grid(&grid, winner);
        append_paragraph(out, &grid);
    }
    append_scores(out, "The best trial's model:", et_get(summary, "metrics"));
    append_scores(out, "The ensemble:", et_get(et_get(summary, "ensemble"), "metrics"));
}

/* Shares under five per cent are left out. */
static void append_causes(et_text *out, const char *title, const json_t *shares) {
    const char *name;
    json_t *share;
    int count = 0;
    if (json_object_size(shares) == 0) return;
    et_text_puts(out, title);
    ET_EACH_FIELD(shares, name, share) {
        if (count == MOST_CAUSES || json_number_value(share) < 0.05) break;
        et_text_puts(out, count++ ? ", " : "varies with ");
        et_display_append(out, name);
        et_text_printf(out, " %.0f%%", 100 * json_number_value(share));
    }
    et_text_puts(out, count ? "\n" : "no parameter explains its spread\n");
}

static void append_members(et_text *out, const json_t *members) {
    json_t *member;
    size_t i;
    json_array_foreach(members, i, member) {
        et_text_printf(out, "%s%s (%s)", i ? ", " : "Members: trial ",
                       et_label_of(et_get(member, "trial")).text,
                       et_figure_share(et_get_real(member, "weight")).text);
    }
    if (json_array_size(members)) et_text_puts(out, "\n");
}

static void append_effort(et_text *out, const json_t *summary) {
    const json_t *counts = et_get(summary, "trials"), *seconds = et_get(summary, "seconds");
    et_text_printf(out, "Trials:  %s%s", et_figure_count(et_trial_total(counts)).text,
                   et_trial_total(counts) ? ": " : "");
    et_append_trial_counts(out, counts);
    et_text_printf(out, "; %s", et_figure_counted(et_get_int(summary, "epochs"), "epoch").text);
    if (seconds) et_text_printf(out, " in %s", et_figure_duration(et_get_real(seconds, "total")).text);
    if (et_text_is(summary, "status", "time_limit")) et_text_puts(out, " (stopped at the time limit)");
    if (et_text_is(summary, "status", "interrupted")) et_text_puts(out, " (interrupted)");
    et_text_puts(out, "\n");
}

void et_report_study(et_text *out, const json_t *summary) {
    const json_t *winner = et_study_winner(et_get(summary, "leaders")),
                 *importance = et_get(summary, "importance");
    append_tables(out, summary);
    if (winner) {
        et_text_printf(out, "Best:    trial %s, with ", et_label_of(et_get(winner, "id")).text);
        et_display_append(out, et_field_text(summary, "metric"));
        et_text_printf(out, " %s\n", et_figure_score(et_get_real(winner, "score")).text);
    }
    append_effort(out, summary);
    append_causes(out, "Score:   ", et_get(importance, "score"));
    append_causes(out, "Time:    per epoch, ", et_get(importance, "epoch_seconds"));
    if (et_get_bool(summary, "order_dependent")) et_text_puts(out, "Note:    " ET_ORDER_DEPENDENT "\n");
    append_members(out, et_get(et_get(summary, "ensemble"), "members"));
    if (!et_get(summary, "study")) return;
    et_text_puts(out, "Study:   ");
    et_display_append(out, et_field_text(summary, "study"));
    et_text_puts(out, "\n");
}
