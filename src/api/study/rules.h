/* How a study has its trials trained otherwise than a single run. */
#ifndef ET_API_STUDY_RULES_H
#define ET_API_STUDY_RULES_H

#include "api/prepare/prepare.h"

/* Adds to an et_study_setup's `shared` the assignments that a parameter may override, and the `rules` that it
 * may not. `base` is the model of `written` that no parameter has changed. */
et_status et_lay_down_rules(json_t *shared, const et_config *written, const et_preparation *base,
                            const et_notices *notices, et_error *err);

#endif
