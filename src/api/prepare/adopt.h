/* Carrying on from a saved config: it stands, and what the user writes now must agree with it. */
#ifndef ET_API_PREPARE_ADOPT_H
#define ET_API_PREPARE_ADOPT_H

#include "config/config.h"

/* For a resume: `saved`, which is resolved, takes the few changes that a run can bear from `written`. Any
 * other difference is refused with its key and both values. */
et_status et_adopt_run(et_config *saved, const et_config *written, const et_notices *notices, et_error *err);

/* For starting from a model: `written` takes the sections that describe the model from `saved`, with its own
 * losses and dropout, and the seed and preprocessing that it does not set. */
et_status et_adopt_model(et_config *written, const json_t *saved, et_error *err);

/* Removes from a `trainer` section the keys that a resume may change. */
void et_forget_changeable_keys(json_t *trainer);

#endif
