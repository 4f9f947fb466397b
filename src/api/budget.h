/* The memory limit, and how a run is made to fit under it. */
#ifndef ET_API_BUDGET_H
#define ET_API_BUDGET_H

#include "api/prepare.h"
#include "train/footprint.h"

/* The option `memory_limit`, or else what the machine and the container allow now. */
et_status et_memory_limit(size_t *out, const json_t *options, et_error *err);

/* The whole process's footprint and the work of a run as it is configured now. It touches none of that
 * memory, and costs about as much as making the run's plans. */
et_status et_forecast_run(et_forecast *out, et_preparation *prepared, const json_t *options, et_error *err);

/* Makes the run fit under the limit, and writes into its config what that took: smaller batches in
 * evaluation, then recomputation, then more shards. If nothing does, it fails with ET_INVALID and `out` is
 * the least that the run needs. */
et_status et_fit_run(et_forecast *out, et_preparation *prepared, const json_t *options,
                     const et_notices *notices, et_error *err);

#endif
