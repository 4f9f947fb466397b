#include "api/study/search_check.h"

#include "api/prepare/configure.h"
#include "api/schema.h"
#include "api/study/search.h"
#include "base/json.h"
#include "base/random.h"
#include "config/ludwig.h"
#include "config/words.h"
#include "tune/hyperopt.h"
#include "tune/space.h"

#include <math.h>
#include <string.h>

enum {
    ATTEMPTS = 256
};

typedef struct {
    const json_t *search;
    const et_config *config;
    const json_t *features; /* a config that lists all of them; NULL before the data has been seen */
    et_space space;
} audit;

/* Keeps the listed features that have a type, and adds the others that the data has shown. */
static et_status list_features(const audit *a, json_t *root, const char *key, et_error *err) {
    const json_t *known = et_get(a->features, key);
    if (!et_get(root, key)) ET_TRY(et_json_set(root, key, json_array(), err));
    json_t *list = json_object_get(root, key);
    for (size_t i = 0; i < json_array_size(known); i++) {
        const char *name = et_get_text(json_array_get(known, i), "name");
        json_t *own = et_feature_named(list, name), *type = json_object_get(json_array_get(known, i), "type");
        if (own ? !et_get(own, "type") && json_object_set(own, "type", type) != 0
                : json_array_append_new(list, json_pack("{ss sO}", "name", name, "type", type)) != 0)
            return et_fail_memory(err);
    }
    for (size_t i = json_array_size(list); i-- > 0;)
        if (!et_get(json_array_get(list, i), "type")) json_array_remove(list, i);
    return ET_OK;
}

static bool has_typed_feature(const json_t *root, const char *assignment) {
    static const char *const lists[] = {"input_features", "output_features"};
    for (size_t side = 0; side < ET_COUNT(lists); side++) {
        for (size_t i = 0; i < json_array_size(et_get(root, lists[side])); i++) {
            const char *name = et_get_text(json_array_get(et_get(root, lists[side]), i), "name");
            if (name && strncmp(assignment, name, strlen(name)) == 0 && assignment[strlen(name)] == '.')
                return true;
        }
    }
    return false;
}

/* The keys of `trainer` that a study sets for every trial, after its parameters. */
static const char *overruled_keys(const json_t *search) {
    const json_t *scheduler = et_scheduler_section(search);
    return scheduler && !et_text_is(scheduler, "type", "fifo")
               ? "validation_field validation_metric threads epochs train_steps early_stop"
               : "validation_field validation_metric threads";
}

static et_status refuse_overruled(const audit *a, const json_t *trainer, et_error *err) {
    et_word key;
    for (const char *keys = overruled_keys(a->search); et_words_next(&keys, &key);)
        if (et_get(trainer, key.name))
            return et_fail(err, ET_INVALID,
                           "trainer.%s cannot be searched, since `hyperopt` decides it for all trials",
                           key.name);
    return ET_OK;
}

static et_status check_with(const audit *a, et_config *copy, const json_t *set, et_error *err) {
    json_t *root = et_config_root(copy);
    json_object_del(root, "hyperopt");
    et_word key;
    for (const char *keys = overruled_keys(a->search); et_words_next(&keys, &key);)
        json_object_del(json_object_get(root, "trainer"), key.name);
    ET_TRY(list_features(a, root, "input_features", err));
    ET_TRY(list_features(a, root, "output_features", err));
    for (size_t i = 0; i < json_array_size(set); i++) {
        const char *assignment = json_string_value(json_array_get(set, i));
        if (a->features || !et_sets_a_feature(assignment) || has_typed_feature(root, assignment))
            ET_TRY(et_config_set(copy, assignment, err));
    }
    if (et_get(root, "hyperopt"))
        return et_fail(err, ET_INVALID, "a parameter cannot set the search's own keys");
    ET_TRY(refuse_overruled(a, et_get(root, "trainer"), err));
    ET_TRY(et_ludwig_upgrade(copy, &et_root_schema, err));
    ET_TRY(et_ludwig_apply_defaults(copy, &et_root_schema, err));
    return et_config_check(copy, &et_root_schema, NULL, err);
}

static et_status check_point(const audit *a, const double *point, et_error *err) {
    json_t *params = et_space_params(&a->space, point), *set = json_array();
    et_config *copy = NULL;
    et_status status =
        params && set ? et_search_assignments(set, a->search, params, err) : et_fail_memory(err);
    if (status == ET_OK) status = et_config_new(&copy, err);
    if (status == ET_OK &&
        json_object_update_new(et_config_root(copy), json_deep_copy(et_config_root(a->config))) != 0)
        status = et_fail_memory(err);
    if (status == ET_OK) status = check_with(a, copy, set, err);
    if (status == ET_INVALID) et_hide_assignments(set, err);
    et_config_free(copy);
    json_decref(params);
    json_decref(set);
    return status;
}

/* Draws the first `count` parameters, so that `wanted` applies; false if this draw cannot. */
static bool draw_point(const et_space *space, size_t wanted, size_t count, uint64_t attempt, double *point) {
    bool needed[ET_MOST_PARAMETERS] = {0};
    for (size_t p = 0; p < space->count; p++)
        point[p] =
            et_parameter_at(&space->parameters[p], et_random_uniform(et_random_bits(wanted, attempt), p));
    needed[wanted] = true;
    for (size_t p = wanted + 1; p-- > 0;) {
        for (size_t c = 0; needed[p] && c < space->parameters[p].condition_count; c++) {
            const et_condition *condition = &space->parameters[p].conditions[c];
            size_t values = json_array_size(condition->values);
            double value = et_parameter_find(&space->parameters[condition->parent],
                                             values ? json_array_get(condition->values, attempt % values)
                                                    : condition->values);
            if (!isnan(value) && (!needed[condition->parent] || attempt % 3 == 0))
                point[condition->parent] = value;
            needed[condition->parent] = true;
        }
    }
    et_space_settle(space, point);
    for (size_t p = 0; p < space->count; p++)
        if (p >= count && !needed[p]) point[p] = NAN;
    return !isnan(point[wanted]);
}

/* A parameter is tried alone, with those before it, and with all, since it may need a type that another sets.
 * Values that are invalid among valid ones are left to fail as trials. */
static et_status check_parameter(const audit *a, size_t wanted, et_error *err) {
    const size_t company[] = {0, wanted, a->space.count, a->space.count};
    et_error attempted = {0};
    et_error_set(err, "its conditions never hold together");
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        double point[ET_MOST_PARAMETERS];
        if (!draw_point(&a->space, wanted, company[attempt % ET_COUNT(company)], attempt, point)) continue;
        bool is_first = !attempted.message[0];
        et_status status = check_point(a, point, &attempted);
        if (is_first || status == ET_FAILED) *err = attempted;
        if (status != ET_INVALID) return status;
    }
    const json_t *parameters = et_get(et_get(et_config_root(a->config), "hyperopt"), "parameters");
    return et_config_fail(a->config, parameters, a->space.parameters[wanted].name, err, "%s", err->message);
}

et_status et_check_parameters(const json_t *search, const et_config *config, const json_t *features,
                              et_error *err) {
    audit a = {search, config, .features = features};
    et_status status = et_space_read(&a.space, search, config, err);
    for (size_t p = 0; status == ET_OK && p < a.space.count; p++) status = check_parameter(&a, p, err);
    et_space_free(&a.space);
    return status;
}
