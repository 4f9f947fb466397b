/* What the number of workers means for a config: nothing, unless it asks for Horovod's recipe. */
#ifndef ET_TRAIN_WORKERS_H
#define ET_TRAIN_WORKERS_H

#include "config/config.h"
#include "train/checkpoint.h"

/* Keys of `trainer`. */
extern const et_schema et_workers_schema;

/* Writes the count into a new run's checked config, where that asks for it. Gives a `resumed` run's config
 * more shards, if it now has more workers than before and than shards. */
et_status et_fit_to_workers(et_config *config, int workers, const et_checkpoint *resumed,
                            const et_notices *notices, et_error *err);

/* What the learning rate is multiplied by. */
double et_rate_scale(const json_t *trainer);

#endif
