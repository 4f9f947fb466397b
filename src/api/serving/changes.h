/* What the option `set` may change in a trained model: how files are read, and how answers are chosen. */
#ifndef ET_API_SERVING_CHANGES_H
#define ET_API_SERVING_CHANGES_H

#include "api/serving/blend.h"

/* Applies the assignments to each member of an open blend that is not yet bound or started. One that changes
 * any other key is refused. */
et_status et_change_models(et_blend *blend, const json_t *assignments, const et_notices *notices,
                           et_error *err);

/* The `preprocessing.reader` of its first member. */
const json_t *et_blend_reader(const et_blend *blend);

#endif
