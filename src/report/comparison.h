/* What changed between two profiles, told apart from noise and from the machines' speeds. */
#ifndef ET_REPORT_COMPARISON_H
#define ET_REPORT_COMPARISON_H

#include "base/text.h"

#include <jansson.h>

/* Both are as et_load_profile gives them. Growth beyond the fraction `limit` is marked as failing. The caller
 * frees `out`, also after a failure. */
et_status et_compare(json_t **out, const json_t *before, const json_t *after, double limit, et_error *err);

/* The first change that fails, or NULL. */
const json_t *et_first_failure(const json_t *comparison);

#endif
