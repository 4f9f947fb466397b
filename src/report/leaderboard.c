#include "report/leaderboard.h"

#include "base/file.h"
#include "base/hash.h"
#include "report/display.h"
#include "report/scores.h"
#include "report/study.h"
#include "report/trials.h"

#include <string.h>
#include <sys/ioctl.h>

#define ERASE_BELOW "\x1b[J"
#define ERASE_TO_END "\x1b[K"
#define BOLD "\x1b[1m"
#define PLAIN "\x1b[0m"

static const double SECONDS_PER_REDRAW = 0.25, SECONDS_PER_LINE = 2;

enum {
    LEADERS = 8,
    MOST_ACTIVE = 8
};

/* What the study's file says at one moment. */
typedef struct {
    json_t *about, *leaders, *active;
    int64_t budget;
} standing;

et_leaderboard et_leaderboard_on(et_progress_display *display) {
    return (et_leaderboard){
        .display = display, .started = display ? display->clock() : 0, .last_shown = -INFINITY};
}

static void append_counts(et_text *out, const standing *now) {
    const json_t *counts = et_get(now->about, "counts");
    et_text_printf(out, "trial %s", et_figure_count(et_trial_total(counts)).text);
    if (now->budget) et_text_printf(out, "/%s", et_figure_count(now->budget).text);
    et_text_puts(out, "  ");
    et_append_trial_counts(out, counts);
}

static void append_line(et_text *out, const standing *now) {
    const json_t *winner = et_study_winner(now->leaders), *trial;
    size_t i;
    append_counts(out, now);
    if (winner) {
        et_text_puts(out, "  best ");
        et_display_append(out, et_short_metric(et_study_metric(now->about)));
        et_text_printf(out, " %s (trial %s)", et_figure_score(et_get_real(winner, "score")).text,
                       et_label_of(et_get(winner, "id")).text);
    }
    json_array_foreach(now->active, i, trial) {
        if (!et_text_is(trial, "status", "waiting") || !et_get_text(trial, "waiting_for")) continue;
        et_text_printf(out, "  trial %s waits for ", et_label_of(et_get(trial, "id")).text);
        et_display_append(out, et_get_text(trial, "waiting_for"));
        break;
    }
}

/* A line that would say nothing new is left out. */
static void append_news(et_text *out, et_leaderboard *board, const standing *now) {
    append_line(out, now);
    uint64_t line = et_hash(out->data, out->length, 0);
    et_text_printf(out, "  after %s\n", et_figure_duration(board->last_shown - board->started).text);
    if (line == board->last_line) out->length = 0;
    board->last_line = line;
}

static void append_table(et_text *out, const standing *now, const json_t *trials, unsigned details) {
    if (json_array_size(trials) == 0) return;
    et_grid grid = {0};
    et_trials_grid(&grid, trials, SIZE_MAX, et_study_metric(now->about), details);
    et_text_puts(out, "\n");
    et_grid_write(out, &grid);
}

/* Lines that wrap or scroll away could not be redrawn, so they are cut to the terminal. The cursor returns to
 * the first, from where whatever comes next erases them all. */
static void append_fitted(et_text *out, const et_progress_display *display, char *lines) {
    struct winsize size = {0};
    if (ioctl(display->fd, TIOCGWINSZ, &size) != 0 || !size.ws_col || !size.ws_row)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    int count = 0;
    et_text_puts(out, display->colour ? "\r" BOLD : "\r");
    for (char *line; (line = strsep(&lines, "\n")) && lines && count < size.ws_row - 1; count++) {
        et_text_append(out, line, et_display_fit(line, size.ws_col - 1));
        et_text_puts(out, display->colour && !count ? PLAIN ERASE_TO_END "\r\n" : ERASE_TO_END "\r\n");
    }
    et_text_puts(out, ERASE_BELOW);
    if (count) et_text_printf(out, "\x1b[%dA", count);
}

static void append_board(et_text *out, const et_leaderboard *board, const standing *now) {
    et_text lines = {0};
    append_counts(&lines, now);
    et_text_printf(&lines, "  %s\n", et_figure_duration(board->last_shown - board->started).text);
    if (et_study_winner(now->leaders)) append_table(&lines, now, now->leaders, ET_WITH_PARAMETERS);
    append_table(&lines, now, now->active, 0);
    out->failed |= lines.failed;
    if (!lines.failed) append_fitted(out, board->display, lines.data);
    et_text_free(&lines);
    board->display->bar_shown = true;
}

static et_status show(et_leaderboard *board, et_logbook *logbook, standing *now, et_error *err) {
    ET_TRY(et_logbook_about(logbook, &now->about, err));
    if (et_trial_total(et_get(now->about, "counts")) == 0) return ET_OK;
    ET_TRY(et_logbook_trials(logbook, ET_TRIALS_BY_SCORE, LEADERS, &now->leaders, err));
    ET_TRY(et_logbook_trials(logbook, ET_TRIALS_ACTIVE, MOST_ACTIVE, &now->active, err));
    et_text text = {0};
    et_error unheeded; /* a full log or a reader that left is no reason to lose a study */
    board->last_shown = board->display->clock();
    if (board->display->bar)
        append_board(&text, board, now);
    else
        append_news(&text, board, now);
    bool failed = text.failed;
    if (!failed) (void)et_write_all(board->display->fd, "progress", text.data, text.length, &unheeded);
    et_text_free(&text);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_status et_leaderboard_update(et_leaderboard *board, et_logbook *logbook, int64_t budget, et_error *err) {
    const et_progress_display *display = board->display;
    if (!display) return ET_OK;
    if (display->clock() - board->last_shown < (display->bar ? SECONDS_PER_REDRAW : SECONDS_PER_LINE))
        return ET_OK;
    standing now = {.budget = budget};
    et_status status = show(board, logbook, &now, err);
    json_decref(now.about);
    json_decref(now.leaders);
    json_decref(now.active);
    return status;
}
