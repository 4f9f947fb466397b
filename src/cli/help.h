#ifndef ET_CLI_HELP_H
#define ET_CLI_HELP_H

#include "cli/commands.h"

#include <stdio.h>

void cli_print_overview(FILE *out);
void cli_print_help(FILE *out, const cli_command *command);

#endif
