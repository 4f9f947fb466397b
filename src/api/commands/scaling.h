/* How a run's time would change with the number of workers. */
#ifndef ET_API_COMMANDS_SCALING_H
#define ET_API_COMMANDS_SCALING_H

#include "api/prepare/prepare.h"
#include "comm/link.h"
#include "train/speed.h"

/* workers, latency and bandwidth. */
extern const et_schema et_scaling_options;
et_status et_read_network(et_network *link, const json_t *options, et_error *err);

/* For workers like this machine, up to the option `workers`. Sets the result's `scaling`, and appends a
 * table to `text`. */
et_status et_estimate_scaling(json_t *result, et_text *text, et_preparation *prepared, const json_t *options,
                              const et_speeds *speeds, et_error *err);

#endif
