/* Results laid out for people. Each function appends whole lines. */
#ifndef ET_REPORT_TABLES_H
#define ET_REPORT_TABLES_H

#include "report/grid.h"

#include <jansson.h>

/* `metrics` is SPLIT.OUTPUT.METRIC: a row for each output's metric and a column for each split. */
void et_report_metrics(et_text *out, const json_t *metrics);

/* A run's summary: its metrics, how it ended, time by phase, memory and where it is. One with `folds`
 * shows each metric's mean and deviation. */
void et_report_summary(et_text *out, const json_t *summary);
/* Its last lines, which a profile has too: time and memory, and then the folder. */
void et_report_costs(et_text *out, const json_t *summary);
void et_report_folder(et_text *out, const char *label, const char *folder);

/* A row for each of a summary's `workers`. */
void et_workers_grid(et_grid *grid, const json_t *workers);

#endif
