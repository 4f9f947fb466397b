/* Inside the config layer: the parts of et_config_check. */
#ifndef ET_CONFIG_CHECK_H
#define ET_CONFIG_CHECK_H

#include "config/keyset.h"
#include "config/tree.h"

/* Checks a value that is no section, and brings it into the key's type. */
et_status et_check_scalar(et_config *config, et_slot slot, const et_key *key, et_error *err);
/* Checks that the value is one of `choices`, and gives it their letter case. */
et_status et_check_choice(et_config *config, et_slot slot, const char *choices, const char *unsupported,
                          et_error *err);

/* Each sets a message and returns ET_INVALID, or ET_FAILED without the memory for it. */
et_status et_refuse_type(const et_config *config, et_slot slot, const char *expected, et_error *err);
et_status et_refuse_unknown(const et_config *config, et_slot slot, const et_keyset *keyset,
                            const et_schema *root, et_error *err);
/* Blames the slot with `cause`, which it frees. */
et_status et_refuse_with(const et_config *config, et_slot slot, et_text *cause, et_error *err);

#endif
