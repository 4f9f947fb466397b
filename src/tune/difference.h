/* Tells a user how two JSON values differ. */
#ifndef ET_TUNE_DIFFERENCE_H
#define ET_TUNE_DIFFERENCE_H

#include "base/text.h"

#include <jansson.h>

/* Appends "PATH was A and is now B" for each difference, joined by semicolons. Absent counts as null. */
void et_describe_difference(et_text *out, const char *path, const json_t *before, const json_t *now);

#endif
