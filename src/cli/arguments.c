#include "cli/arguments.h"

#include "cli/console.h"
#include "cli/words.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static cli_word word_of(const char *string) {
    return (cli_word){string, (int)strlen(string)};
}

int cli_find_command(const cli_command **out, const char *name) {
    if (strcmp(name, "hyperopt") == 0) name = "tune";
    cli_nearest nearest = {.wanted = word_of(name)};
    for (const cli_command *command = cli_commands; command->name; command++) {
        *out = command;
        if (strcmp(command->name, name) == 0) return CLI_DONE;
        cli_nearest_offer(&nearest, command->name);
    }
    if (nearest.best.length)
        return cli_refuse("unknown command '%s'; did you mean '%s'?", name, nearest.best.start);
    return cli_refuse("unknown command '%s'; `etude --help` lists the commands", name);
}

static const cli_option *find_option(unsigned commands, cli_word flag) {
    for (const cli_option *option = cli_options; option->field; option++)
        if ((option->commands & commands) &&
            (cli_list_has(option->spellings, flag) || cli_list_has(option->aliases, flag)))
            return option;
    return NULL;
}

static int refuse_flag(const cli_command *command, cli_word flag) {
    if (find_option(~command->id, flag))
        return cli_refuse("%.*s does not apply to %s; `etude %s --help` lists its options", flag.length,
                          flag.start, command->name, command->name);
    cli_nearest nearest = {.wanted = flag};
    for (const cli_option *option = cli_options; option->field; option++) {
        if (!(option->commands & command->id)) continue;
        cli_nearest_offer(&nearest, option->spellings);
        cli_nearest_offer(&nearest, option->aliases);
    }
    if (nearest.best.length)
        return cli_refuse("unknown option %.*s; did you mean %.*s?", flag.length, flag.start,
                          nearest.best.length, nearest.best.start);
    return cli_refuse("unknown option %.*s; `etude %s --help` lists the options", flag.length, flag.start,
                      command->name);
}

static int convert_integer(json_t **out, cli_word name, const char *text) {
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (*end) return cli_refuse("%.*s needs a whole number, not '%s'", name.length, name.start, text);
    if (errno) return cli_refuse("%.*s: %s is out of range", name.length, name.start, text);
    *out = json_integer(number);
    return CLI_DONE;
}

static int convert_percent(json_t **out, cli_word name, const char *text) {
    char *end;
    double percent = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent < 1e12))
        return cli_refuse("%.*s needs a percentage, such as 10, not '%s'", name.length, name.start, text);
    *out = json_real(percent);
    return CLI_DONE;
}

static int convert_duration(json_t **out, cli_word name, const char *text) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    char *unit;
    double count = strtod(text, &unit);
    bool plain = unit == text + strspn(text, "0123456789.e+-") && count > 0 && count < 1e12;
    for (size_t i = 0; plain && i < sizeof units / sizeof *units; i++) {
        if (strcmp(unit, units[i].name) != 0) continue;
        *out = json_real(count * units[i].seconds);
        return CLI_DONE;
    }
    return cli_refuse("%.*s needs a time above zero, such as 90s, 5m or 2h, not '%s'", name.length,
                      name.start, text);
}

static int convert_text(json_t **out, cli_word name, const char *text) {
    json_error_t error;
    *out = json_pack_ex(&error, 0, "s", text);
    if (!*out && json_error_code(&error) == json_error_invalid_utf8)
        return cli_refuse("the value of %.*s is not valid UTF-8", name.length, name.start);
    return CLI_DONE;
}

static bool takes_files(const cli_option *option) {
    return cli_list_has(cli_file_sets, word_of(option->field));
}

/* Takes `value`, which is NULL if memory ran out. */
static int store(json_t *options, const cli_option *option, json_t *value) {
    json_t *list = json_object_get(options, option->field);
    int failed;
    if (takes_files(option) && json_is_string(list))
        failed = json_object_set_new(options, option->field, json_pack("[Oo]", list, value));
    else if (option->kind != CLI_LIST && option->kind != CLI_REST && !json_is_array(list))
        failed = json_object_set_new(options, option->field, value);
    else if (list)
        failed = json_array_append_new(list, value);
    else
        failed = json_object_set_new(options, option->field, json_pack("[o]", value));
    return failed ? cli_fail(CLI_FAILED, "out of memory") : CLI_DONE;
}

/* `name` is what the user called the option. */
static int take_value(json_t *options, const cli_option *option, cli_word name, const char *text) {
    if (!text || !*text) return cli_refuse("%.*s needs a value", name.length, name.start);
    if (option->kind != CLI_LIST && !takes_files(option) && json_object_get(options, option->field))
        return cli_refuse("%.*s is given twice", name.length, name.start);
    json_t *value = NULL;
    int status = option->kind == CLI_INTEGER    ? convert_integer(&value, name, text)
                 : option->kind == CLI_PERCENT  ? convert_percent(&value, name, text)
                 : option->kind == CLI_DURATION ? convert_duration(&value, name, text)
                                                : convert_text(&value, name, text);
    return status == CLI_DONE ? store(options, option, value) : status;
}

/* Reads the flag at `**cursor`, and moves the cursor on to its value if that is the next argument. */
static int take_flag(json_t *options, const cli_command *command, char *const **cursor) {
    const char *argument = **cursor, *next = (*cursor)[1];
    cli_word flag = {argument, (int)strcspn(argument, "=")};
    const char *value = argument[flag.length] ? argument + flag.length + 1 : NULL;
    const cli_option *option = find_option(command->id, flag);
    if (!option || option->kind == CLI_REST) return refuse_flag(command, flag);
    if (option->kind == CLI_SWITCH)
        return value ? cli_refuse("%.*s takes no value", flag.length, flag.start)
                     : store(options, option, json_true());
    if (!value && next && strncmp(next, "--", 2) != 0 && !find_option(command->id, word_of(next)))
        value = *++*cursor;
    return take_value(options, option, flag, value);
}

static const cli_option *first_missing_operand(const json_t *options, const cli_command *command) {
    for (const cli_option *option = cli_options; option->field; option++)
        if (option->kind == CLI_OPERAND && (option->commands & command->id) &&
            !json_object_get(options, option->field))
            return option;
    return NULL;
}

/* Whether the argument follows a file of --validation or --test, as the rest of a shell's pattern would. */
static bool follows_held_out_file(const cli_command *command, char *const *first, char *const *at) {
    for (int back = 1; back <= 2 && back <= at - first; back++) {
        cli_word flag = {at[-back], (int)strcspn(at[-back], "=")};
        const cli_option *option = find_option(command->id, flag);
        if (option && takes_files(option) && back == 2 - (flag.start[flag.length] == '=')) return true;
    }
    return false;
}

static int take_operands(json_t *options, const cli_command *command, char *const *arguments,
                         const int *places, int count) {
    const cli_option *option = NULL;
    for (int i = 0, first = 0; i < count; i++) {
        const cli_option *next = first_missing_operand(options, command);
        const char *text = arguments[places[i]];
        if (next) {
            option = next;
            first = places[i];
        } else if (!option || !takes_files(option) || places[i] != places[i - 1] + 1) {
            return cli_refuse("unexpected argument '%s'; see `etude %s --help`", text, command->name);
        } else if (follows_held_out_file(command, arguments, arguments + first)) {
            return cli_refuse("it is unclear which files are DATA; put them first, and repeat a flag for "
                              "each of its files or quote its pattern");
        }
        int status = take_value(options, option, word_of(option->value), text);
        if (status != CLI_DONE) return status;
    }
    const cli_option *missing = first_missing_operand(options, command);
    if (!missing || json_object_get(options, "program")) return CLI_DONE;
    return cli_refuse("%s needs %s (%s); see `etude %s --help`", command->name, missing->value, missing->help,
                      command->name);
}

static int take_rest(json_t *options, const cli_option *option, char *const *arguments) {
    if (!*arguments) return cli_refuse("%s needs %s after it", option->spellings, option->value);
    int status = CLI_DONE;
    for (; *arguments && status == CLI_DONE; arguments++) {
        json_t *value = NULL;
        status = convert_text(&value, word_of(option->value), *arguments);
        if (status == CLI_DONE) status = store(options, option, value);
    }
    return status;
}

/* Operands come last, since a later flag may stand for one. `places` has room for all. */
static int take_arguments(json_t *options, const cli_command *command, char *const *arguments, int *places) {
    int count = 0;
    bool flags_ended = false;
    for (char *const *at = arguments; *at; at++) {
        const char *argument = *at;
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            places[count++] = (int)(at - arguments);
        } else if (strcmp(argument, "--") == 0) {
            const cli_option *rest = find_option(command->id, word_of(argument));
            int status = rest ? take_rest(options, rest, at + 1) : CLI_DONE;
            if (status != CLI_DONE) return status;
            if (rest) break;
            flags_ended = true;
        } else {
            int status = take_flag(options, command, &at);
            if (status != CLI_DONE || json_object_get(options, "help")) return status;
        }
    }
    return take_operands(options, command, arguments, places, count);
}

int cli_parse(json_t *options, const cli_command *command, char *const *arguments) {
    size_t count = 0;
    while (arguments[count]) count++;
    int *places = calloc(count + 1, sizeof *places);
    int status =
        places ? take_arguments(options, command, arguments, places) : cli_fail(CLI_FAILED, "out of memory");
    free(places);
    if (status == CLI_DONE && json_object_get(options, "csv") && json_object_get(options, "json"))
        return cli_refuse("give either --csv or --json");
    return status;
}
