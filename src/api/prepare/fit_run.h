/* What a run will take, and how it is made to fit under the memory limit. */
#ifndef ET_API_PREPARE_FIT_RUN_H
#define ET_API_PREPARE_FIT_RUN_H

#include "api/prepare/prepare.h"
#include "train/footprint.h"

/* The whole process's footprint and the work of a run as it is configured now. It touches none of that
 * memory, and costs about as much as making the run's plans. `onlooker` may be NULL. */
et_status et_forecast_run(et_forecast *out, const et_preparation *prepared, const json_t *options,
                          const et_onlooker *onlooker, et_error *err);

/* Makes the run fit under the limit, and writes into its config what that took: smaller batches in
 * evaluation, then recomputation, then more shards. If nothing does, it fails with ET_INVALID, the config is
 * as it was, and `out` is the least that the run needs. */
et_status et_fit_run(et_forecast *out, et_preparation *prepared, const json_t *options,
                     const et_notices *notices, et_error *err);

/* The largest `trainer.batch_size`, up to an epoch, that fits with all else as it is; 0 if none does. */
et_status et_largest_batch(int64_t *out, et_preparation *prepared, const json_t *options, et_error *err);

#endif
