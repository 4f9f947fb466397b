/* One training run, from its options to its folder. */
#ifndef ET_API_RUN_RUN_H
#define ET_API_RUN_RUN_H

#include "api/context.h"
#include "api/run/run_folder.h"

/* `options` are etude_train's. `summary` is set, for the caller to free, if the run delivered a model; one
 * that was interrupted or diverged does that and fails as well. `listener`, if given, hears of each event
 * before the folder is touched. If the context has a comm, all its workers call this. */
et_status et_run(etude_context *context, const json_t *options, const et_callback *listener, json_t **summary,
                 et_error *err);

/* The same for `k_fold` runs, one in a folder for each fold. */
et_status et_run_folds(etude_context *context, const json_t *options, json_t **summary, et_error *err);

#endif
