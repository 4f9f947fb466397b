/* A prepared model on a device, with its first weights. */
#ifndef ET_API_ENGINE_H
#define ET_API_ENGINE_H

#include "api/prepare.h"

/* Starts zeroed. et_engine_close releases it, also after a failure. */
typedef struct {
    et_device *device;
    et_executor executor;
} et_engine;

/* Writes what it chooses into the prepared config. */
et_status et_engine_open(et_engine *engine, et_preparation *prepared, const json_t *options,
                         const et_notices *notices, et_error *err);
void et_engine_close(et_engine *engine);

/* The part of a training job that follows from the data and the model. It has no deadline. */
et_training et_training_of(const et_preparation *prepared, et_engine *engine);

#endif
