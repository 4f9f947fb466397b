/* Notices and progress for people: a bar on a terminal, plain lines elsewhere. */
#ifndef ET_REPORT_PROGRESS_H
#define ET_REPORT_PROGRESS_H

#include "train/callbacks.h"

#include <stdbool.h>

/* Owns nothing. It must outlive its callback, and serves any number of runs, one after another. */
typedef struct {
    int fd;
    bool bar, colour;
    bool bar_shown;        /* the cursor is on an unfinished line */
    double (*clock)(void); /* seconds; et_now unless replaced */
    double started, last_shown;
    int64_t first_step, first_row; /* where the run stood when it started */
    int64_t last_epoch_shown;
} et_progress_display;

/* Sets `display` up for `fd` and returns its callback. A descriptor that cannot be written never fails a run.
 */
et_callback et_progress_callback(et_progress_display *display, int fd);

/* Erases a bar that a failed run left behind. Call it when a command ends. */
void et_progress_finish(et_progress_display *display);

#endif
