/* SIGINT and SIGTERM: the first asks the command to stop, and a second ends the process at once.
 * SIGUSR1 asks for a checkpoint. */
#ifndef ET_CLI_SIGNALS_H
#define ET_CLI_SIGNALS_H

#include "etude/etude.h"

/* Call it again with NULL before the context is freed. */
void cli_forward_signals(etude_context *context);

/* The first SIGINT or SIGTERM that arrived, or 0. */
int cli_caught_signal(void);

#endif
