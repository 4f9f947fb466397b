/* How a run's time would change with the number of workers. */
#ifndef ET_API_SCALING_H
#define ET_API_SCALING_H

#include "api/prepare.h"
#include "train/speed.h"

/* workers, latency and bandwidth. */
extern const et_schema et_scaling_options;

/* For workers like this machine, up to the option `workers`. The caller frees `*out`, also after a failure.
 * A table is appended to `text`. */
et_status et_estimate_scaling(json_t **out, et_text *text, et_preparation *prepared, const json_t *options,
                              const et_speeds *speeds, et_error *err);

#endif
