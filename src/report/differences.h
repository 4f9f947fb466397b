/* Where two JSON documents differ. */
#ifndef ET_REPORT_DIFFERENCES_H
#define ET_REPORT_DIFFERENCES_H

#include "base/error.h"

#include <jansson.h>

/* Appends {key, before, after} to `list` for each, with the key as --set takes it. What one side lacks is
 * null there. If a whole document is NULL nothing is known, and nothing is added. */
et_status et_list_differences(json_t *list, const json_t *before, const json_t *after, et_error *err);

#endif
