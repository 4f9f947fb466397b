/* A model's metrics as a table. */
#ifndef ET_REPORT_SCORES_H
#define ET_REPORT_SCORES_H

#include "report/fields.h"
#include "report/grid.h"

/* RMSE for root_mean_squared_error, and the like; any other name as it is. */
const char *et_short_metric(const char *name);

/* OUTPUT.METRIC, for all that any split has, in order of appearance. NULL when memory runs out. */
json_t *et_scores_of_any_split(const json_t *metrics);

/* A row for each output's metric and a column for each split; nothing without splits. Both maps are
 * SPLIT.OUTPUT.METRIC, and `deviations` may be NULL. */
void et_scores_grid(et_grid *grid, const json_t *metrics, const json_t *deviations);

#endif
