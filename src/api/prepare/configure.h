/* From a command's options to a checked config whose features are all listed. */
#ifndef ET_API_PREPARE_CONFIGURE_H
#define ET_API_PREPARE_CONFIGURE_H

#include "config/config.h"
#include "data/table.h"

/* Etude's own addition to a study's options: the content of `config`, so that every trial reads the same. */
#define ET_CONFIG_TEXT "config_text"

/* Reads the file and the assignments that name no unlisted feature, and checks them. No data is needed. */
et_status et_configure_start(et_config **out, const json_t *options, const et_notices *notices,
                             et_error *err);
/* Infers the features that the config leaves open, and applies the other assignments. */
et_status et_configure_from_data(et_config *config, const json_t *options, const et_table *table,
                                 const et_notices *notices, et_error *err);
/* The same, but the open features are those of `saved`, a resolved config. */
et_status et_configure_from_saved(et_config *config, const json_t *options, const json_t *saved,
                                  const et_notices *notices, et_error *err);

/* Whether et_configure_start leaves this PATH=VALUE for later. */
bool et_sets_a_feature(const char *assignment);

/* The feature of that name in a list, or NULL. */
json_t *et_feature_named(const json_t *list, const char *name);

#endif
