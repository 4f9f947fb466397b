/* Between a model's config and a study: the `hyperopt` section, checked against the keys that it sets. */
#ifndef ET_API_STUDY_SEARCH_H
#define ET_API_STUDY_SEARCH_H

#include "config/config.h"

/* Resolves the section of `config`, which comes from et_configure_start, and refuses a parameter that no
 * value makes valid. No data is needed. Without a section, gives the defaults. The caller owns `*search`. */
et_status et_search_read(json_t **search, const et_config *config, et_error *err);

/* Once the data has been seen: checks the parameters that address features, and makes Etude's choices: the
 * built-in space, the metric, the goal, the sampler, the scheduler and its `max_t`. `config` is the one
 * above, and `resolved` the config of the model that no parameter has changed. */
et_status et_search_complete(json_t *search, const et_config *config, const et_config *resolved,
                             et_error *err);

/* Appends to the list `set` the PATH=VALUE assignments that make a trial's config of the study's. */
et_status et_search_assignments(json_t *set, const json_t *search, const json_t *params, et_error *err);

/* The user wrote no `--set` for a parameter, so a message should not start with one. */
void et_hide_assignments(const json_t *set, et_error *err);

#endif
