/* Keys that are set in vain, because of the keys beside them. */
#ifndef ET_CONFIG_IDLE_H
#define ET_CONFIG_IDLE_H

#include "config/config.h"

/* Gives a notice for each key of a resolved config that is off its default, and idle by its schema's rules.
 * Only those count that `written`, the tree before anything was chosen for the user, has too. Keys of one
 * name get one notice. */
et_status et_notice_idle_keys(const et_config *config, const json_t *written, const et_schema *schema,
                              const et_notices *notices, et_error *err);

#endif
