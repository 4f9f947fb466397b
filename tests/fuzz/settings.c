/* The parsers of configs and of the command line. */
#include "api/schema.h"
#include "base/memory.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "comm/link.h"
#include "config/ludwig.h"
#include "data/kept_name.h"
#include "fuzz/fuzz.h"
#include "tune/placeholders.h"
#include "tune/program.h"

#include <math.h>

static et_status resolve(et_config *config, et_error *err) {
    ET_TRY(et_ludwig_upgrade(config, &et_root_schema, err));
    ET_TRY(et_ludwig_apply_defaults(config, &et_root_schema, err));
    return et_config_resolve(config, &et_root_schema, NULL, err);
}

/* What is written reads back the same. */
static void check_round_trip(const et_config *config) {
    et_text yaml = {0};
    et_config *again;
    et_error err = {""};
    et_yaml_write(&yaml, et_config_root(config));
    require(!yaml.failed && et_config_new(&again, &err) == ET_OK);
    require(et_config_read_text(again, yaml.data, yaml.length, "written", &err) == ET_OK);
    require(json_equal(et_config_root(again), et_config_root(config)));
    et_config_free(again);
    et_text_free(&yaml);
}

/* A form feed parts the file from an assignment for --set. */
void fuzz_config(et_span input) {
    et_span yaml = cut_at(&input, '\f');
    char *assignment = copy_of(input);
    et_config *config;
    et_error err = {""};
    require(et_config_new(&config, &err) == ET_OK);
    if (accepted(et_config_read_text(config, yaml.text, yaml.length, "config.yaml", &err), &err) &&
        (!input.length || accepted(et_config_set(config, assignment, &err), &err)) &&
        accepted(resolve(config, &err), &err))
        check_round_trip(config);
    et_config_free(config);
    free(assignment);
}

static void read_value(const char *text) {
    size_t bytes;
    double value;
    if (et_parse_size(text, &bytes)) require(bytes > 0);
    if (et_parse_seconds(text, &value)) require(isfinite(value) && value > 0);
    if (et_parse_bandwidth(text, &value)) require(isfinite(value) && value >= 1);
    if (et_find_metric(text, "loss", &value)) require(strstr(text, "loss"));
    if (et_kept_batch_size(text)) require(et_is_kept_name(text));
}

static void fill_placeholders(const json_t *command) {
    json_t *values = json_pack("{sf ss sb s[i]}", "rate", 0.1, "name", "{x}", "deep", 1, "sizes", 2);
    et_pool pool = {0};
    et_error err = {""};
    char **filled;
    accepted(et_check_placeholders(command, values, &err), &err);
    accepted(et_fill_placeholders(&filled, &pool, command, values, &err), &err);
    et_pool_free(&pool);
    json_decref(values);
}

/* Each line is an argument. Nothing is run. */
void fuzz_arguments(et_span input) {
    char *text = copy_of(input), *rest = text, *arguments[20] = {0};
    for (size_t i = 0; rest && i + 1 < ET_COUNT(arguments); i++)
        read_value(arguments[i] = strsep(&rest, "\n"));
    const cli_command *command;
    json_t *options = json_object();
    if (cli_find_command(&command, text) == CLI_DONE) {
        int status = cli_parse(options, command, arguments + 1);
        require(status == CLI_DONE || status == CLI_WRONG_USAGE);
    }
    if (et_get(options, "program")) fill_placeholders(et_get(options, "program"));
    json_decref(options);
    free(text);
}
