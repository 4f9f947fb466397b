#include "api/study/search.h"

#include "api/prepare/configure.h"
#include "api/study/search_check.h"
#include "base/json.h"
#include "config/tree.h"
#include "train/evaluator.h"
#include "train/objective.h"
#include "tune/default_space.h"
#include "tune/hyperopt.h"

#include <math.h>
#include <string.h>

/* ---- From values to assignments ---- */

static et_status add_assignment(json_t *set, const char *path, const json_t *value, et_error *err) {
    et_text text = {0};
    et_text_printf(&text, "%s=", path);
    et_json_write(&text, value, 0);
    bool failed = text.failed || json_array_append_new(set, json_string(text.data)) != 0;
    et_text_free(&text);
    return failed ? et_fail_memory(err) : ET_OK;
}

/* The path `.` stands for the whole config, whose keys `value` then holds. */
static et_status assign(json_t *set, const char *path, json_t *value, et_error *err) {
    if (strcmp(path, ".") != 0 || !json_is_object(value)) return add_assignment(set, path, value, err);
    const char *key;
    json_t *item;
    json_object_foreach(value, key, item) {
        ET_TRY(add_assignment(set, key, item, err));
    }
    return ET_OK;
}

et_status et_search_assignments(json_t *set, const json_t *search, const json_t *params, et_error *err) {
    if (et_get(search, "pinned")) ET_TRY(assign(set, ".", json_object_get(search, "pinned"), err));
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)params, name, value) {
        const json_t *keys = et_get(et_get(et_get(search, "parameters"), name), "keys");
        if (!json_is_array(keys))
            ET_TRY(assign(set, json_is_string(keys) ? json_string_value(keys) : name, value, err));
        for (size_t i = 0; i < json_array_size(keys); i++)
            ET_TRY(assign(set, json_string_value(json_array_get(keys, i)), value, err));
    }
    return ET_OK;
}

void et_hide_assignments(const json_t *set, et_error *err) {
    for (size_t i = 0; i < json_array_size(set); i++) {
        et_error source;
        et_error_set(&source, "--set %.294s: ", json_string_value(json_array_get(set, i)));
        size_t length = strlen(source.message);
        if (strncmp(err->message, source.message, length) == 0)
            et_error_set(err, "%s", err->message + length);
    }
}

/* ---- The section ---- */

static et_status check_section(const json_t *search, const et_config *config, et_error *err) {
    const json_t *root = et_config_root(config), *written = et_get(root, "hyperopt");
    const json_t *scheduler = et_scheduler_section(search), *trainer = et_get(root, "trainer");
    if (et_is_chosen(scheduler, "max_t") && et_is_chosen(trainer, "epochs") &&
        et_get_int(scheduler, "max_t") != et_get_int(trainer, "epochs"))
        return et_config_fail(config, et_scheduler_section(written), "max_t", err,
                              "it is %lld, but trainer.epochs is %lld; leave one of them out",
                              (long long)et_get_int(scheduler, "max_t"),
                              (long long)et_get_int(trainer, "epochs"));
    if (!json_object_size(et_get(search, "parameters")) &&
        et_text_is(et_get(search, "search_alg"), "type", "grid"))
        return et_config_fail(config, written, "search_alg", err, "a grid needs `parameters`");
    return et_check_parameters(search, config, NULL, err);
}

et_status et_search_read(json_t **search, const et_config *config, et_error *err) {
    ET_TRY(et_hyperopt_resolve(search, config, err));
    et_status status = check_section(*search, config, err);
    if (status != ET_OK) {
        json_decref(*search);
        *search = NULL;
    }
    return status;
}

/* The trainer's own rule finds the metric, in a stand-in config whose validation field is the section's. */
static et_status find_objective(et_objective *out, et_config *stand_in, const et_config *config,
                                const json_t *resolved, et_error *err) {
    json_t *root = stand_in->root;
    ET_TRY(et_slot_import(stand_in, et_at_key(root, "hyperopt"), config, et_at_key(config->root, "hyperopt"),
                          err));
    json_t *section = json_object_get(root, "hyperopt"),
           *outputs = json_object_get(resolved, "output_features");
    const char *output = et_get_text(section, "output_feature");
    if (output && strcmp(output, ET_COMBINED) != 0 && !et_feature_named(outputs, output))
        return et_config_fail(stand_in, section, "output_feature", err,
                              "there is no output feature named '%s'", output);
    if (!et_is_chosen(section, "metric")) ET_TRY(et_json_set(section, "metric", json_string("loss"), err));
    ET_TRY(et_json_set(root, "trainer", json_pack("{ss?}", "validation_field", output), err));
    ET_TRY(et_json_set(root, "output_features", json_incref(outputs), err));
    return et_objective_of(out, stand_in, section, "metric", err);
}

static et_status set_objective(json_t *search, et_objective objective, const et_config *config,
                               et_error *err) {
    const char *goal = objective.metric->higher_is_better ? "maximize" : "minimize",
               *metric = objective.metric->name;
    if (et_is_chosen(search, "goal") && !et_text_is(search, "goal", goal))
        return et_config_fail(config, et_get(config->root, "hyperopt"), "goal", err,
                              "the metric `%s` is one to %s", metric, goal);
    ET_TRY(et_json_set(search, "goal", json_string(goal), err));
    ET_TRY(et_json_set(search, "metric", json_string(metric), err));
    return et_json_set(search, "output_feature", json_string(objective.output), err);
}

/* A section that names an output, or only asks to minimise, has Ludwig's default in mind: the loss. */
static et_status choose_objective(json_t *search, const et_config *config, const et_config *resolved,
                                  et_error *err) {
    bool is_named = et_is_chosen(search, "output_feature") || et_is_chosen(search, "metric") ||
                    et_text_is(search, "goal", "minimize");
    et_objective objective;
    et_config *stand_in;
    ET_TRY(et_config_new(&stand_in, err));
    et_status status = is_named ? find_objective(&objective, stand_in, config, resolved->root, err)
                                : et_objective_of(&objective, resolved, et_get(resolved->root, "trainer"),
                                                  "validation_metric", err);
    if (status == ET_OK) status = set_objective(search, objective, config, err);
    et_config_free(stand_in);
    return status;
}

et_status et_search_complete(json_t *search, const et_config *config, const et_config *resolved,
                             et_error *err) {
    const json_t *root = et_config_root(resolved), *trainer = et_get(root, "trainer");
    ET_TRY(choose_objective(search, config, resolved, err));
    if (json_object_size(et_get(search, "parameters"))) {
        ET_TRY(et_check_parameters(search, config, root, err));
    } else {
        ET_TRY(et_default_space(search, et_config_root(config), root, err));
        if (!et_scheduler_section(search))
            ET_TRY(et_json_set(
                json_object_get(search, "executor"), "scheduler",
                json_pack("{ss sf ss}", "type", "hyperband", "reduction_factor", 3.0, "max_t", "auto"), err));
    }
    const char *length = et_is_chosen(trainer, "train_steps") ? "schedule_epochs" : "epochs";
    return et_hyperopt_choose(search, (int64_t)ceil(et_get_real(trainer, length)), err);
}
