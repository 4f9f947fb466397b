#include "report/progress.h"

#include "base/file.h"
#include "base/machine.h"
#include "report/display.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_TO_END "\x1b[K"
#define CYAN "\x1b[36m"
#define PLAIN "\x1b[0m"

static const double SECONDS_PER_REDRAW = 0.1, SECONDS_PER_LINE = 1, LONGEST_SILENCE = 30;

enum {
    GAP = 2, /* spaces between fields */
    NARROWEST_BAR = 10,
    WIDEST_BAR = 30,
    USUAL_COLUMNS = 80
};

/* In the order shown. */
typedef enum {
    FIELD_EPOCH,
    FIELD_LOSS,
    FIELD_SCORE,
    FIELD_RATE,
    FIELD_TIME,
    FIELD_COUNT
} field;

/* A field is empty while it is not known. */
typedef struct {
    char fields[FIELD_COUNT][96];
} status_line;

#define SET_FIELD(line, which, ...) snprintf((line).fields[which], sizeof(line).fields[which], __VA_ARGS__)

static status_line describe(const et_progress_display *display, const et_progress *at, double now,
                            bool ended) {
    status_line line = {0};
    double elapsed = now - display->started;
    int64_t steps_done = at->step - display->first_step;
    SET_FIELD(line, FIELD_EPOCH, "epoch %" PRId64 "/%" PRId64, at->epoch, at->epochs);
    if (steps_done <= 0) return line;

    SET_FIELD(line, FIELD_LOSS, "train loss %s", et_figure_score(at->epoch_loss).text);
    if (!isnan(at->score))
        SET_FIELD(line, FIELD_SCORE, "val %s %s", at->score_metric, et_figure_score(at->score).text);
    if (elapsed <= 0) return line;

    int64_t rate = llround((double)(at->rows - display->first_row) / elapsed);
    SET_FIELD(line, FIELD_RATE, "%s rows/s", et_figure_count(rate).text);
    double left = elapsed * (double)(at->steps - at->step) / (double)steps_done;
    if (ended || at->step >= at->steps)
        SET_FIELD(line, FIELD_TIME, "in %s", et_figure_duration(elapsed).text);
    else
        SET_FIELD(line, FIELD_TIME, "%s left", et_figure_duration(left).text);
    return line;
}

static int line_width(const status_line *line) {
    int width = -GAP;
    for (int i = 0; i < FIELD_COUNT; i++)
        if (line->fields[i][0]) width += GAP + et_display_width(line->fields[i]);
    return width;
}

static void append_details(et_text *out, const status_line *line) {
    for (int i = FIELD_EPOCH + 1; i < FIELD_COUNT; i++) {
        if (!line->fields[i][0]) continue;
        et_text_printf(out, "%*s", GAP, "");
        et_display_append(out, line->fields[i]);
    }
}

static int terminal_columns(int fd) {
    struct winsize size = {0};
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

static void append_bar(et_text *out, const et_progress *at, int width, bool colour) {
    int inside = width - 2;
    int64_t filled = at->steps > 0 ? at->step * inside / at->steps : 0;
    et_text_puts(out, colour ? " [" CYAN : " [");
    for (int i = 0; i < inside; i++) et_text_puts(out, i < filled ? "=" : " ");
    et_text_puts(out, colour ? PLAIN "]" : "]");
}

/* A line that wraps could not be redrawn, so fields give way until it fits, the least useful first. */
static void append_fitted(et_text *out, const et_progress_display *display, status_line *line,
                          const et_progress *at) {
    static const field expendable[] = {FIELD_LOSS, FIELD_RATE, FIELD_SCORE, FIELD_TIME};
    int columns = terminal_columns(display->fd) - 1;
    for (size_t i = 0; i < ET_COUNT(expendable) && line_width(line) + 1 + NARROWEST_BAR > columns; i++)
        line->fields[expendable[i]][0] = '\0';

    /* In steps, so that the bar holds still while the figures beside it change length. */
    int room = (columns - line_width(line) - 1) / NARROWEST_BAR * NARROWEST_BAR;
    et_text_printf(out, "\r%.*s", columns, line->fields[FIELD_EPOCH]);
    if (room >= NARROWEST_BAR) append_bar(out, at, ET_MIN(room, WIDEST_BAR), display->colour);
    append_details(out, line);
    et_text_puts(out, ERASE_TO_END);
}

static void append_status(et_text *out, et_progress_display *display, const et_progress *at, bool ended) {
    display->last_shown = display->clock();
    display->last_epoch_shown = at->epoch;
    display->bar_shown = display->bar && !ended;
    status_line line = describe(display, at, display->last_shown, ended);
    if (display->bar) {
        append_fitted(out, display, &line, at);
    } else {
        et_text_puts(out, line.fields[FIELD_EPOCH]);
        append_details(out, &line);
    }
    if (!display->bar_shown) et_text_puts(out, "\n");
}

/* For a log, which would otherwise say nothing until a long epoch ends. */
static void append_step(et_text *out, et_progress_display *display, const et_progress *at) {
    display->last_shown = display->clock();
    status_line line = describe(display, at, display->last_shown, false);
    et_text_printf(out, "%s, step %s/%s", line.fields[FIELD_EPOCH], et_figure_count(at->step).text,
                   et_figure_count(at->steps).text);
    append_details(out, &line);
    et_text_puts(out, "\n");
}

/* Progress is a courtesy: a full log or a reader that left is no reason to lose a run. */
static void show(const et_progress_display *display, const char *bytes, size_t size) {
    et_error unheeded;
    (void)et_write_all(display->fd, "progress", bytes, size, &unheeded);
}

void et_progress_finish(et_progress_display *display) {
    static const char erase[] = "\r\x1b[J"; /* to the screen's end: a leaderboard has several lines */
    if (display->bar_shown) show(display, erase, sizeof erase - 1);
    display->bar_shown = false;
}

static void append_notice(et_text *out, et_progress_display *display, const char *message) {
    et_progress_finish(display);
    et_text_puts(out, "notice: ");
    et_display_append(out, message);
    et_text_puts(out, "\n");
}

static void start_run(et_text *out, et_progress_display *display, const et_progress *at) {
    display->started = display->last_shown = display->clock();
    display->first_step = at->step;
    display->first_row = at->rows;
    display->last_epoch_shown = 0;
    et_progress_finish(display);
    et_text_printf(out, "Training %s parameters for up to %s, in batches of %s",
                   et_figure_count(at->parameters).text, et_figure_counted(at->epochs, "epoch").text,
                   et_figure_count(at->batch_size).text);
    if (at->step) et_text_printf(out, ", resuming after step %s", et_figure_count(at->step).text);
    et_text_puts(out, "\n");
}

/* The first status is shown at once, and later ones no faster than they can be read. */
static bool status_is_due(const et_progress_display *display) {
    double pause = display->bar ? SECONDS_PER_REDRAW : SECONDS_PER_LINE;
    return display->last_epoch_shown == 0 || display->clock() - display->last_shown >= pause;
}

static et_status receive(void *user, const et_event *event, et_error *err) {
    et_progress_display *display = user;
    const et_progress *at = event->progress;
    et_text text = {0};
    if (event->kind == ET_EVENT_NOTICE) {
        append_notice(&text, display, event->message);
    } else if (event->kind == ET_EVENT_RUN_START) {
        start_run(&text, display, at);
    } else if (event->kind == ET_EVENT_RUN_END) {
        if (display->bar || display->last_epoch_shown != at->epoch) append_status(&text, display, at, true);
    } else if (event->kind == ET_EVENT_STEP && !display->bar) {
        if (display->clock() - display->last_shown >= LONGEST_SILENCE) append_step(&text, display, at);
    } else if (status_is_due(display)) {
        append_status(&text, display, at, false);
    }
    bool failed = text.failed;
    if (!failed && text.length) show(display, text.data, text.length);
    et_text_free(&text);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_callback et_progress_callback(et_progress_display *display, int fd) {
    const char *terminal = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    bool bar = isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
    *display = (et_progress_display){
        .fd = fd, .bar = bar, .colour = bar && !(no_colour && *no_colour), .clock = et_now};
    unsigned events =
        ET_EVENT_NOTICE | ET_EVENT_RUN_START | ET_EVENT_STEP | ET_EVENT_EPOCH | ET_EVENT_RUN_END;
    return (et_callback){events, receive, display};
}
