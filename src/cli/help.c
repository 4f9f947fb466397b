#include "cli/help.h"

#include "cli/words.h"

#include <string.h>

enum {
    HELP_COLUMN = 24
};

void cli_print_overview(FILE *out) {
    fputs(CLI_PURPOSE "\n\nUsage: etude COMMAND [ARGUMENTS]\n\n"
                      "Commands:\n",
          out);
    for (const cli_command *command = cli_commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\nExamples:\n"
          "  etude train housing.csv --target price -o run\n"
          "  etude predict run new.csv\n\n"
          "`etude COMMAND --help` describes a command, and `etude --version` prints the version.\n"
          "Exit status: " CLI_EXIT_STATUS "\n",
          out);
}

/* Returns the number of characters printed. */
static int print_words(FILE *out, const char *list) {
    int width = 0;
    for (cli_word word; cli_next_word(&list, &word);)
        width += fprintf(out, "%s%.*s", width ? ", " : "", word.length, word.start);
    return width;
}

static void print_option(FILE *out, const cli_option *option) {
    int width = fprintf(out, "  ");
    width += print_words(out, option->spellings);
    width += fprintf(out, "%s%s", *option->spellings ? " " : "", option->value);
    fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", option->help);
    if (!*option->aliases) return;
    fprintf(out, "%*s(also ", HELP_COLUMN, "");
    print_words(out, option->aliases);
    fputs(")\n", out);
}

void cli_print_help(FILE *out, const cli_command *command) {
    fprintf(out, "Usage: etude %s", command->name);
    for (const cli_option *option = cli_options; option->field; option++)
        if ((option->commands & command->id) && option->kind == CLI_OPERAND)
            fprintf(out, " %s", option->value);
    fprintf(out, " [OPTIONS]\n\n%s\n\n", command->description);
    for (const cli_option *option = cli_options; option->field; option++)
        if (option->commands & command->id) print_option(out, option);
    fputs("\nExamples:\n", out);
    for (const char *line = command->examples; *line; line += strcspn(line, "\n") + 1)
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
}
