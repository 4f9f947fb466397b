/* A program of the build: prints the man page, in roff, from the tables of commands and options. */
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/words.h"

#include <stdio.h>
#include <string.h>

/* Every line starts with an empty character, so that none is taken for a request. */
static void print_escaped(const char *text, size_t length) {
    static const char special[] = "-\\'`~^";
    static const char *const escapes[] = {"\\-", "\\e", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
    for (size_t i = 0; i < length; i++) {
        const char *found = strchr(special, text[i]);
        if (i == 0 || text[i - 1] == '\n') fputs("\\&", stdout);
        if (found)
            fputs(escapes[found - special], stdout);
        else
            putchar(text[i]);
    }
}

static void print_text(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_escaped(text, strlen(text));
    fputs(after, stdout);
}

static void print_flags(const char *list) {
    const char *separator = "";
    for (cli_word word; cli_next_word(&list, &word); separator = ", ") {
        printf("%s\\fB", separator);
        print_escaped(word.start, (size_t)word.length);
        fputs("\\fR", stdout);
    }
}

static void print_option(const cli_option *option) {
    puts(".TP");
    print_flags(option->spellings);
    if (*option->value) print_text(*option->spellings ? " \\fI" : "\\fI", option->value, "\\fR");
    print_text("\n", option->help, "\n");
    if (!*option->aliases) return;
    fputs("(also ", stdout);
    print_flags(option->aliases);
    puts(")");
}

static void print_usage(const cli_command *command) {
    print_text("\\fBetude ", command->name, "\\fR");
    for (const cli_option *option = cli_options; option->field; option++)
        if ((option->commands & command->id) && option->kind == CLI_OPERAND)
            print_text(" \\fI", option->value, "\\fR");
    puts(" [\\fIOPTIONS\\fR]");
}

static void print_command(const cli_command *command) {
    printf(".SS %s\n", command->name);
    print_usage(command);
    print_text(".PP\n", command->description, "\n");
    for (const cli_option *option = cli_options; option->field; option++)
        if (option->commands & command->id) print_option(option);
    print_text(".PP\n.EX\n", command->examples, ".EE\n");
}

int main(void) {
    printf(".TH ETUDE 1 \"\" \"Etude %s\"\n.nh\n.ad l\n", etude_version());
    puts(".SH NAME\netude \\- train and tune neural networks\n.SH SYNOPSIS");
    puts("\\fBetude\\fR \\fICOMMAND\\fR [\\fIARGUMENTS\\fR]\n.br\n\\fBetude \\-\\-version\\fR");
    print_text(".SH DESCRIPTION\n", CLI_PURPOSE, "\n");
    for (const cli_command *command = cli_commands; command->name; command++) {
        printf(".TP 10\n.B %s\n", command->name);
        print_text("", command->summary, "\n");
    }
    puts(".SH COMMANDS");
    for (const cli_command *command = cli_commands; command->name; command++) print_command(command);
    print_text(".SH EXIT STATUS\n", CLI_EXIT_STATUS, "\n");
    puts(".SH SEE ALSO\nEtude's manual, whose page\n.I docs/commands.md\n"
         "describes run folders, signals and environment variables.");
    return fflush(stdout) != 0 || ferror(stdout);
}
