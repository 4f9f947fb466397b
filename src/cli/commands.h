/* The commands and their options, as data. Parsing and help both follow from these tables. */
#ifndef ET_CLI_COMMANDS_H
#define ET_CLI_COMMANDS_H

#include "etude/etude.h"

enum {
    CLI_TRAIN = 1 << 0,
    CLI_EVALUATE = 1 << 1,
    CLI_PREDICT = 1 << 2,
    CLI_INIT = 1 << 3,
    CLI_KEYS = 1 << 4,
    CLI_CACHE = 1 << 5,
    CLI_PLAN = 1 << 6,
    CLI_PROFILE = 1 << 7,
    CLI_COMPARE = 1 << 8,
    CLI_REPORT = 1 << 9,
    CLI_TUNE = 1 << 10,
    CLI_TRIALS = 1 << 11,
    CLI_DOWNLOAD = 1 << 12,
    CLI_EXPORT = 1 << 13
};

typedef struct {
    const char *name; /* NULL ends the table */
    unsigned id;
    etude_status (*run)(etude_context *context, const char *options);
    const char *summary, *description;
    const char *examples; /* one a line */
} cli_command;

typedef enum {
    CLI_OPERAND, /* required, and given by position or by one of its spellings */
    CLI_TEXT,
    CLI_LIST, /* text that may be repeated */
    CLI_INTEGER,
    CLI_PERCENT,
    CLI_DURATION, /* passed on in seconds */
    CLI_SWITCH,
    CLI_REST /* all the arguments after it, as they are; they stand in for the operands */
} cli_kind;

typedef struct {
    const char *field; /* of the library's options, or one that main.c takes out; NULL ends the table */
    cli_kind kind;
    unsigned commands;
    const char *spellings; /* separated by spaces, like every list of words here */
    const char *aliases;   /* Ludwig's spellings */
    const char *value;     /* what the help calls the value */
    const char *help;
} cli_option;

extern const cli_command cli_commands[];
extern const cli_option cli_options[];

/* The fields that take one file or several. */
extern const char cli_file_sets[];

#endif
