/* A study's results, as a document and for people. */
#ifndef ET_REPORT_STUDY_H
#define ET_REPORT_STUDY_H

#include "report/grid.h"
#include "tune/logbook.h"

/* {metric, goal, order_dependent, trials: {STATUS: count}, epochs, leaders: [TRIAL], importance: {score,
 * epoch_seconds}}. The caller owns it. */
et_status et_summarise_study(json_t **out, et_logbook *logbook, et_error *err);

/* Appends that summary, and these fields if they were added to it: `status`, `study` (the folder), `seconds`
 * ({total}), `metrics` (the best run's), `ensemble` ({members: [{trial, weight}], metrics}). */
void et_report_study(et_text *out, const json_t *summary);

#define ET_ORDER_DEPENDENT "these results depend on the order in which the trials finished"

/* `about` is from et_logbook_about. */
const char *et_study_metric(const json_t *about);
/* The first of trials that are listed by score, or NULL if none has one. */
const json_t *et_study_winner(const json_t *trials);
void et_parameters_grid(et_grid *grid, const json_t *trial);

/* `counts` is {STATUS: trials}. */
int64_t et_trial_total(const json_t *counts);
void et_append_trial_counts(et_text *out, const json_t *counts); /* 3 completed, 12 pruned */

#endif
