#ifndef ET_CLI_HELP_H
#define ET_CLI_HELP_H

#include "cli/commands.h"

#include <stdio.h>

#define CLI_PURPOSE "Etude trains neural networks from a data file and, if you like, a short config."
#define CLI_EXIT_STATUS "0 done, 1 failed while running, 2 wrong usage, config or data, 128+n after signal n."

void cli_print_overview(FILE *out);
void cli_print_help(FILE *out, const cli_command *command);

#endif
