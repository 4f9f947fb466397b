/* The config's `hyperopt` section. */
#ifndef ET_TUNE_HYPEROPT_H
#define ET_TUNE_HYPEROPT_H

#include "config/config.h"

extern const et_schema et_hyperopt_schema;

/* Checks the section of `config` and its space, whatever the parameters' names, and gives a copy with every
 * default, which the caller owns. A config without the section gives the defaults. */
et_status et_hyperopt_resolve(json_t **search, const et_config *config, et_error *err);

/* Chooses what is still open: the metric `loss`, to be minimised; no scheduler; and `epochs` as a scheduler's
 * `max_t`, or Ludwig's default if that is 0. */
et_status et_hyperopt_choose(json_t *search, int64_t epochs, et_error *err);

static inline json_t *et_scheduler_section(const json_t *search) {
    return json_object_get(et_get(search, "executor"), "scheduler");
}

#endif
