#include "api/serving/changes.h"

#include "api/schema.h"
#include "config/idle.h"
#include "report/differences.h"

#include <fnmatch.h>
#include <string.h>

static const json_t *reader_of(const et_config *config) {
    return et_get(et_get(et_config_root(config), "preprocessing"), "reader");
}

const json_t *et_blend_reader(const et_blend *blend) {
    return reader_of(blend->members->saved.config);
}

static bool may_change(const char *key, const json_t *value) {
    static const char *const patterns[] = {
        "preprocessing.reader.*",           "output_features.*.threshold",
        "output_features.*.top_k",          "output_features.*.clip",
        "output_features.*.decoder.beam_*", "output_features.*.decoder.max_sequence_length"};
    for (size_t i = 0; i < ET_COUNT(patterns); i++)
        if (fnmatch(patterns[i], key, 0) == 0) return true;
    return strcmp(key, "trainer.eval_batch_size") == 0 && json_is_integer(value);
}

static et_status check_changes(const et_config *before, const et_config *after, et_error *err) {
    json_t *differences;
    ET_ALLOC(differences, json_array(), err);
    et_status status = et_list_differences(differences, et_config_root(before), et_config_root(after), err);
    for (size_t i = 0; status == ET_OK && i < json_array_size(differences); i++) {
        const json_t *difference = json_array_get(differences, i);
        if (!may_change(et_get_text(difference, "key"), et_get(difference, "after")))
            status = et_fail(
                err, ET_INVALID,
                "--set cannot change %.200s in a trained model, only preprocessing.reader, a number for "
                "trainer.eval_batch_size, an output's threshold, top_k or clip, and a decoder's beam_width, "
                "beam_length_penalty or max_sequence_length",
                et_get_text(difference, "key"));
    }
    json_decref(differences);
    return status;
}

/* Leaves in `tree` what differs from `before`, and the names that tell features apart. */
static void keep_changes(json_t *tree, const json_t *before) {
    const char *key;
    json_t *value;
    void *next;
    for (size_t i = 0; i < json_array_size(tree); i++)
        keep_changes(json_array_get(tree, i), json_array_get(before, i));
    json_object_foreach_safe(tree, next, key, value) {
        if (strcmp(key, "name") != 0 && json_equal(value, et_get(before, key)))
            json_object_del(tree, key);
        else
            keep_changes(value, et_get(before, key));
    }
}

static et_status notice_idle_changes(const et_config *before, const et_config *after,
                                     const et_notices *notices, et_error *err) {
    json_t *changes;
    ET_ALLOC(changes, json_deep_copy(et_config_root(after)), err);
    keep_changes(changes, et_config_root(before));
    et_status status = et_notice_idle_keys(after, changes, &et_root_schema, notices, err);
    json_decref(changes);
    return status;
}

static et_status change_config(et_config **out, const et_config *saved, const json_t *assignments,
                               const et_notices *notices, et_error *err) {
    ET_TRY(et_config_from_json(out, et_config_root(saved), "the model", err));
    for (size_t i = 0; i < json_array_size(assignments); i++)
        ET_TRY(et_config_set(*out, json_string_value(json_array_get(assignments, i)), err));
    ET_TRY(et_config_resolve(*out, &et_root_schema, notices, err));
    ET_TRY(check_changes(saved, *out, err));
    return notice_idle_changes(saved, *out, notices, err);
}

/* A model points into its config, so it is made anew. */
static et_status change_model(et_saved_model *saved, const json_t *assignments, const et_notices *notices,
                              et_error *err) {
    et_config *changed = NULL;
    et_status status = change_config(&changed, saved->config, assignments, notices, err);
    if (status != ET_OK) {
        et_config_free(changed);
        return status;
    }
    et_model_free(saved->model);
    et_config_free(saved->config);
    saved->model = NULL;
    saved->config = changed;
    return et_model_new(&saved->model, et_config_root(changed), saved->features, NULL, err);
}

et_status et_change_models(et_blend *blend, const json_t *assignments, const et_notices *notices,
                           et_error *err) {
    for (et_member *member = blend->members; member < blend->members + blend->count; member++) {
        et_saved_model *saved = &member->saved;
        if (json_array_size(assignments))
            ET_TRY(change_model(saved, assignments, member == blend->members ? notices : NULL, err));
        for (int i = 0; i < saved->features->input_count; i++)
            et_date_rules_follow(&saved->features->inputs[i].dates, et_blend_reader(blend));
    }
    return ET_OK;
}
