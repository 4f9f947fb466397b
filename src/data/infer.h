/* Chooses features and their types from a table's columns. */
#ifndef ET_DATA_INFER_H
#define ET_DATA_INFER_H

#include "config/config.h"
#include "data/table.h"

/* Works on a config that is not yet resolved. With targets, adds {name, type} to `output_features` for each
 * target, and to `input_features` for each other useful column, unless the config lists that column. With or
 * without, gives a type to listed features that lack one, removes those with `active: false`, and refuses a
 * config that is left with no input or no output. */
et_status et_infer_features(et_config *config, const et_table *table, const char *const *targets,
                            size_t target_count, const et_notices *notices, et_error *err);

#endif
