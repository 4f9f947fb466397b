/* From the command line to the library's JSON options. Each function prints its own complaint and returns an
 * exit status. */
#ifndef ET_CLI_ARGUMENTS_H
#define ET_CLI_ARGUMENTS_H

#include "cli/commands.h"

#include <jansson.h>

int cli_find_command(const cli_command **out, const char *name);

/* Adds a field to the object `options` for each of the NULL-terminated `arguments`. Stops at --help. */
int cli_parse(json_t *options, const cli_command *command, char *const *arguments);

#endif
