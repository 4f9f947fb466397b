/* A running study, for people: a table that is redrawn on a terminal, plain lines elsewhere. */
#ifndef ET_REPORT_LEADERBOARD_H
#define ET_REPORT_LEADERBOARD_H

#include "report/progress.h"
#include "tune/study.h"

/* Owns nothing. */
typedef struct {
    et_progress_display *display;
    double started, last_shown;
    uint64_t last_line; /* a hash of what it said */
} et_leaderboard;

/* With a NULL `display` nothing is shown. A notice, or the command's end, erases the table. */
et_leaderboard et_leaderboard_on(et_progress_display *display);

/* Call it after each event of the study, and every second or so: it reads the study only when a redraw is
 * due. `budget` is et_study_budget's. */
et_status et_leaderboard_update(et_leaderboard *board, et_logbook *logbook, int64_t budget, et_error *err);

#endif
