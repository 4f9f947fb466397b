/* The {NAME}s in a program's arguments. */
#ifndef ET_TUNE_PLACEHOLDERS_H
#define ET_TUNE_PLACEHOLDERS_H

#include "base/pool.h"

#include <jansson.h>
#include <stdbool.h>

/* `command` is a list of texts throughout. */
bool et_command_uses(const json_t *command, const char *name);

/* Refuses a placeholder that is not a key of the map `names`. */
et_status et_check_placeholders(const json_t *command, const json_t *names, et_error *err);

/* Gives a NULL-terminated list in `pool`. An argument that names what `values` lacks is left out, and if it
 * is nothing else, so is the option before it. */
et_status et_fill_placeholders(char ***out, et_pool *pool, const json_t *command, const json_t *values,
                               et_error *err);

#endif
