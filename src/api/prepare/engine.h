/* A prepared model on a device, with its first weights. */
#ifndef ET_API_PREPARE_ENGINE_H
#define ET_API_PREPARE_ENGINE_H

#include "api/prepare/prepare.h"
#include "train/footprint.h"

/* Starts zeroed. et_engine_close releases it, also after a failure. */
typedef struct {
    et_device *device;
    et_executor executor;
    et_forecast forecast;
    size_t planned_bytes; /* the forecast's total, unless preparing the data has already taken more */
} et_engine;

/* Fits the run under the memory limit first. Writes what it chooses into the prepared config. */
et_status et_engine_open(et_engine *engine, et_preparation *prepared, const json_t *options,
                         const et_notices *notices, et_error *err);
/* The rest of that, for a caller that has had et_fit_run fill `forecast`. */
et_status et_engine_start(et_engine *engine, et_preparation *prepared, const json_t *options,
                          const et_notices *notices, et_error *err);
/* On a dry device, for the config as it is. */
et_status et_engine_open_dry(et_engine *engine, const et_preparation *prepared, const json_t *options,
                             et_error *err);
void et_engine_close(et_engine *engine);

/* Lowers `trainer.threads` to what is allowed. */
void et_settle_threads(et_preparation *prepared, const json_t *options, const et_notices *notices);

/* The part of a training job that follows from the data and the model. It has no deadline. */
et_training et_training_of(const et_preparation *prepared, et_engine *engine);

#endif
