/* The space that is searched where the user gives none: a neighbourhood of the model as it stands. */
#ifndef ET_TUNE_DEFAULT_SPACE_H
#define ET_TUNE_DEFAULT_SPACE_H

#include "base/error.h"

#include <jansson.h>

/* Fills `search.parameters`, and makes the `resolved` config's own values the first point. The keys that the
 * user has `written` stay as they are, unless that leaves too few. `search.pinned` gets the paths and values
 * that keep Etude's other choices in place once a parameter has touched their section. */
et_status et_default_space(json_t *search, const json_t *written, const json_t *resolved, et_error *err);

#endif
