/* Which parameters explain the spread of a figure over a study's trials. */
#ifndef ET_TUNE_IMPORTANCE_H
#define ET_TUNE_IMPORTANCE_H

#include "base/error.h"

#include <jansson.h>

/* `trials` is a list from et_logbook_trials, and `figure` a key of its items, such as `score`. Gives a map
 * from parameters to their shares of the spread, largest first. What the shares lack of 1 is unexplained. The
 * map is empty if there are too few trials to tell. */
et_status et_importance(json_t **out, const json_t *trials, const char *figure, et_error *err);

#endif
