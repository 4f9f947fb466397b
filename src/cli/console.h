/* The standard streams, and the statuses that the process ends with. */
#ifndef ET_CLI_CONSOLE_H
#define ET_CLI_CONSOLE_H

#include <stdbool.h>

enum {
    CLI_DONE = 0,
    CLI_FAILED = 1,
    CLI_WRONG_USAGE = 2,
    CLI_AFTER_SIGNAL = 128 /* plus the signal's number */
};

/* Makes a write that cannot succeed fail, instead of ending the process or landing in another file. */
void cli_console_prepare(void);

/* Prints "etude: MESSAGE" on standard error, with control characters as escapes. */
void cli_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define cli_fail(status, ...) (cli_complain(__VA_ARGS__), (status))

/* For wrong usage, which every process under a launcher meets: only the first complains. */
#define cli_refuse(...) (cli_defers() ? CLI_WRONG_USAGE : cli_fail(CLI_WRONG_USAGE, __VA_ARGS__))
bool cli_defers(void);

/* Whether standard output is a pipe whose reader has left. */
bool cli_reader_left(void);

/* Flushes standard output. Returns `status`, or if that is CLI_DONE, the failure that any write met. */
int cli_console_finish(int status);

#endif
