/* The `trainer` section of the config. */
#ifndef ET_TRAIN_SETTINGS_H
#define ET_TRAIN_SETTINGS_H

#include "config/config.h"
#include "train/metrics.h"

extern const et_schema et_trainer_schema;

/* Judges the resolved section as a whole. */
et_status et_trainer_check(const et_config *config, const et_notices *notices, et_error *err);

/* The number that picks the best model. */
typedef struct {
    const char *output; /* lent by the config */
    const et_metric *metric;
} et_objective;

et_status et_objective_of(et_objective *out, const et_config *config, et_error *err);

#endif
