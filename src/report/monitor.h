/* Watches a run through its ledger: times the ops of some steps, keeps the timeline, and warns of what holds
 * the run back. */
#ifndef ET_REPORT_MONITOR_H
#define ET_REPORT_MONITOR_H

#include "base/notice.h"
#include "ledger/gauge.h"
#include "ledger/op_table.h"
#include "ledger/slow_epochs.h"
#include "ledger/suspects.h"
#include "train/callbacks.h"

typedef struct {
    et_ledger *ledger;
    const et_notices *notices;
    int threads;
    size_t spans; /* for a trace; every step is timed until there are so many */
} et_monitor_options;

typedef struct {
    et_monitor_options options;
    const char *names[ET_MAX_CALLBACKS]; /* as in the run's list */

    et_op_table ops;
    int64_t steps_until_timing;
    et_samples flop_paces, instruction_paces, byte_paces; /* the yardstick's */
    double peak_rate, yardstick_due;

    et_gauge gauge;
    double reading_due, began; /* by et_now */
    et_point latest;
    et_timeline timeline;

    /* What the suspects were charged for: the time from the first step's end to the latest reading. */
    et_totals warm;
    double callback_seconds[ET_MAX_CALLBACKS];
    et_suspect phases[ET_PHASE_COUNT], callbacks[ET_MAX_CALLBACKS];
    json_t *warnings;

    et_totals epoch_start;
    et_slow_epochs epochs;
} et_monitor;

/* Adds its listener, which must be the last of `callbacks`. Free it also after a failure. */
et_status et_monitor_attach(et_monitor **out, et_monitor_options options, et_callbacks *callbacks,
                            et_error *err);
void et_monitor_free(et_monitor *monitor); /* accepts NULL */

/* What the end of a run does, for a run that was cut short. */
et_status et_monitor_finish(et_monitor *monitor, const et_progress *at, et_error *err);

#endif
