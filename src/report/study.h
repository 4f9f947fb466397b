/* A study's results, as a document and for people. */
#ifndef ET_REPORT_STUDY_H
#define ET_REPORT_STUDY_H

#include "report/grid.h"
#include "tune/store.h"

/* {metric, goal, order_dependent, trials: {STATUS: count}, epochs, leaders: [TRIAL], importance: {score,
 * epoch_seconds}}. The caller owns it. */
et_status et_summarise_study(json_t **out, et_store *store, et_error *err);

/* Appends that summary, and these fields if they were added to it: `status`, `study` (the folder), `seconds`
 * ({total}), `metrics` (the best run's), `ensemble` ({members, metrics}). */
void et_report_study(et_text *out, const json_t *summary);

#endif
