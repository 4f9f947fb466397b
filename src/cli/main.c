/* The command: arguments in, one call of the public interface, its result out. */
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/help.h"
#include "cli/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What the user asked of the command itself, rather than of the library. */
typedef struct {
    bool json, quiet;
    bool csv_on_stdout;
} presentation;

static bool take_switch(json_t *options, const char *field) {
    return json_object_del(options, field) == 0;
}

/* Each worker would do the whole job, and all would write the same files. */
static int refuse_copies(const cli_command *command) {
    if (etude_workers() == 1 || command->id == CLI_TRAIN || command->id == CLI_TUNE) return CLI_DONE;
    return cli_refuse("a launcher started %d workers, but only train and tune use them: start "
                      "one process for %s",
                      etude_workers(), command->name);
}

static int direct_predictions(json_t *options, presentation *shown) {
    const char *output = json_string_value(json_object_get(options, "output"));
    shown->csv_on_stdout = !output || strcmp(output, "-") == 0;
    if (!shown->csv_on_stdout) return CLI_DONE;
    if (shown->json) return cli_refuse("--json needs -o FILE here: the predictions take standard output");
    json_object_del(options, "output");
    if (json_object_set_new(options, "output_fd", json_integer(STDOUT_FILENO)) != 0)
        return cli_fail(CLI_FAILED, "out of memory");
    return CLI_DONE;
}

/* Ludwig names the run to resume and the output with one flag. */
static int direct_resumed_run(json_t *options) {
    json_t *run = json_object_get(options, "resumed_run"), *output = json_object_get(options, "output");
    if (!run) return CLI_DONE;
    if (output && !json_equal(output, run))
        return cli_refuse("a run is resumed in its own folder: drop -o or --model_resume_path");
    if (json_object_set(options, "output", run) != 0 ||
        json_object_set_new(options, "resume", json_true()) != 0)
        return cli_fail(CLI_FAILED, "out of memory");
    json_object_del(options, "resumed_run");
    return CLI_DONE;
}

static void print_lines(FILE *out, const char *text) {
    size_t length = strlen(text);
    if (length) fprintf(out, "%s%s", text, text[length - 1] == '\n' ? "" : "\n");
}

static void print_result(const etude_context *context, const cli_command *command, presentation shown) {
    if (shown.json)
        print_lines(stdout, etude_result(context));
    else if (command->id != CLI_PREDICT)
        print_lines(stdout, etude_result_text(context));
    else if (!shown.csv_on_stdout && !shown.quiet)
        print_lines(stderr, etude_result_text(context));
}

static int call_library(etude_context *context, const cli_command *command, const char *options,
                        presentation shown) {
    etude_status outcome = shown.quiet ? ETUDE_OK : etude_show_progress(context, STDERR_FILENO);
    if (outcome == ETUDE_OK) outcome = command->run(context, options);
    int failure = outcome == ETUDE_INVALID ? CLI_WRONG_USAGE : CLI_FAILED;
    if (etude_follows(context)) return outcome == ETUDE_OK ? CLI_DONE : failure;
    print_result(context, command, shown);
    if (outcome == ETUDE_OK) return CLI_DONE;
    if (outcome == ETUDE_FAILED && command->id == CLI_PREDICT && cli_reader_left())
        return CLI_AFTER_SIGNAL + SIGPIPE;
    return cli_fail(failure, "%s", etude_error(context));
}

static int execute(const cli_command *command, json_t *options) {
    presentation shown = {.json = take_switch(options, "json"), .quiet = take_switch(options, "quiet")};
    int status = refuse_copies(command);
    if (status == CLI_DONE && command->id == CLI_PREDICT) status = direct_predictions(options, &shown);
    if (status == CLI_DONE) status = direct_resumed_run(options);
    if (status != CLI_DONE) return status;

    char *text = json_dumps(options, JSON_COMPACT);
    etude_context *context = etude_context_new();
    cli_forward_signals(context);
    status =
        text && context ? call_library(context, command, text, shown) : cli_fail(CLI_FAILED, "out of memory");
    cli_forward_signals(NULL);
    etude_context_free(context);
    free(text);
    return cli_caught_signal() ? CLI_AFTER_SIGNAL + cli_caught_signal() : status;
}

static int run_command(const char *name, char *const *arguments) {
    const cli_command *command = NULL;
    int status = cli_find_command(&command, name);
    if (status != CLI_DONE) return status;
    json_t *options = json_object();
    status = options ? cli_parse(options, command, arguments) : cli_fail(CLI_FAILED, "out of memory");
    if (status == CLI_DONE && take_switch(options, "help"))
        cli_print_help(stdout, command);
    else if (status == CLI_DONE)
        status = execute(command, options);
    json_decref(options);
    return status;
}

/* A process that runs trials for `etude tune`. It inherits a launcher's variables, but is none of its
 * workers. */
static int serve_trials(void) {
    etude_context *context = etude_context_new();
    if (!context) return cli_fail(CLI_FAILED, "out of memory");
    cli_forward_signals(context);
    int status =
        etude_worker(context, "{}") == ETUDE_OK ? CLI_DONE : cli_fail(CLI_FAILED, "%s", etude_error(context));
    cli_forward_signals(NULL);
    etude_context_free(context);
    return status;
}

static int dispatch(int count, char *const *arguments) {
    if (count < 1) {
        cli_print_overview(stderr);
        return CLI_WRONG_USAGE;
    }
    const char *first = arguments[0];
    if (count == 1 && strcmp(first, "worker") == 0) return serve_trials();
    bool help = strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0;
    if (help && count > 1) return run_command(arguments[1], (char *[]){"--help", NULL});
    if (help)
        cli_print_overview(stdout);
    else if (strcmp(first, "--version") == 0)
        printf("etude %s\n", etude_version());
    else
        return run_command(first, arguments + 1);
    return CLI_DONE;
}

int main(int argc, char **argv) {
    cli_console_prepare();
    return cli_console_finish(dispatch(argc - 1, argv + 1));
}
