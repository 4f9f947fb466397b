/* SIGINT and SIGTERM: the first asks the command to stop, and a second ends the process at once. */
#ifndef ET_CLI_SIGNALS_H
#define ET_CLI_SIGNALS_H

#include "etude/etude.h"

/* Call it again with NULL before the context is freed. */
void cli_cancel_on_signal(etude_context *context);

/* The first signal that arrived, or 0. */
int cli_caught_signal(void);

#endif
