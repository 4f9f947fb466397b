#include "api/prepare/configure.h"

#include "api/options.h"
#include "api/schema.h"
#include "base/json.h"
#include "config/ludwig.h"
#include "data/infer.h"
#include "data/kept_name.h"

#include <string.h>
#include <strings.h>

static const char *const feature_lists[] = {"input_features", "output_features"};

static const char *text_at(const json_t *list, size_t index) {
    return json_string_value(json_array_get(list, index));
}

json_t *et_feature_named(const json_t *list, const char *name) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (name && et_text_is(json_array_get(list, i), "name", name)) return json_array_get(list, i);
    return NULL;
}

static bool is_listed(const et_config *config, const char *name) {
    const json_t *root = et_config_root(config);
    return et_feature_named(et_get(root, feature_lists[0]), name) ||
           et_feature_named(et_get(root, feature_lists[1]), name);
}

/* Takes `feature`. */
static et_status add_feature(et_config *config, bool is_output, json_t *feature, et_error *err) {
    json_t *root = et_config_root(config);
    const char *key = feature_lists[is_output];
    if (!json_is_array(et_get(root, key))) json_object_set_new(root, key, json_array());
    return et_json_append(json_object_get(root, key), feature, err);
}

static bool goes_into(const char *assignment, const char *name) {
    size_t length = strlen(name);
    return strncmp(assignment, name, length) == 0 && assignment[length] == '.';
}

/* An assignment waits until what it addresses can exist. */
typedef enum {
    AT_ONCE,
    WITH_COLUMNS,
    WITH_FEATURES
} stage;

static stage stage_of(const char *assignment) {
    if (goes_into(assignment, feature_lists[0]) || goes_into(assignment, feature_lists[1]))
        return WITH_FEATURES;
    if (strcspn(assignment, ".") >= strcspn(assignment, "=") || goes_into(assignment, "training"))
        return AT_ONCE;
    for (const et_key *key = et_root_schema.keys; key->name; key++)
        if (goes_into(assignment, key->name)) return AT_ONCE;
    return WITH_COLUMNS;
}

bool et_sets_a_feature(const char *assignment) {
    return stage_of(assignment) != AT_ONCE;
}

static et_status assign(et_config *config, const json_t *options, stage now, et_error *err) {
    const json_t *assignments = et_get(options, "set");
    for (size_t i = 0; i < json_array_size(assignments); i++)
        if (stage_of(text_at(assignments, i)) == now)
            ET_TRY(et_config_set(config, text_at(assignments, i), err));
    return ET_OK;
}

/* A feature's type decides its keys, so one without a type is set aside until it has been given one. */
static et_status check_typed_features(et_config *config, const et_notices *notices, json_t *whole_lists[2],
                                      et_error *err) {
    json_t *root = et_config_root(config);
    for (int side = 0; side < 2; side++) {
        json_t *list = json_object_get(root, feature_lists[side]), *typed = NULL;
        for (size_t i = json_array_size(list); i-- > 0;) {
            const json_t *feature = json_array_get(list, i);
            if (!et_get_text(feature, "name") || et_get(feature, "type")) continue;
            if (!typed) {
                whole_lists[side] = json_incref(list);
                typed = json_array();
                ET_TRY(et_json_set(root, feature_lists[side], typed, err));
                if (json_array_extend(typed, list) != 0) return et_fail_memory(err);
            }
            json_array_remove(typed, i);
        }
    }
    return et_config_check(config, &et_root_schema, notices, err);
}

static et_status check(et_config *config, const et_notices *notices, et_error *err) {
    ET_TRY(et_ludwig_upgrade(config, &et_root_schema, err));
    ET_TRY(et_ludwig_apply_defaults(config, &et_root_schema, err));
    json_t *whole_lists[2] = {0};
    et_status status = check_typed_features(config, notices, whole_lists, err);
    for (int side = 0; side < 2; side++)
        if (whole_lists[side] &&
            json_object_set_new(et_config_root(config), feature_lists[side], whole_lists[side]) != 0)
            status = et_fail_memory(err);
    return status;
}

static et_status apply_shorthands(et_config *config, const json_t *options, et_error *err) {
    json_t *root = et_config_root(config);
    if (et_is_chosen(options, "seed"))
        ET_TRY(et_json_set(root, "seed", json_integer(et_get_int(options, "seed")), err));
    if (!et_is_chosen(options, "initial_model")) return ET_OK;
    if (!et_get(root, "trainer")) ET_TRY(et_json_set(root, "trainer", json_object(), err));
    return et_json_set(json_object_get(root, "trainer"), "initial_model",
                       json_string(et_get_text(options, "initial_model")), err);
}

/* Makes the batch of the option `data`, if it has one, the config's trainer.batch_size. */
static et_status adopt_batch_size(et_config *config, const json_t *options, et_error *err) {
    size_t size = et_kept_batch_size(et_file_at(et_get(options, "data"), 0));
    json_t *root = et_config_root(config), *trainer = json_object_get(root, "trainer");
    if (!size) return ET_OK;
    if (et_is_chosen(trainer, "batch_size") && (size_t)et_get_int(trainer, "batch_size") != size)
        return et_config_fail(config, trainer, "batch_size", err,
                              "it is %lld, and the data set has batches of %zu, which is the batch over all "
                              "workers; set only one of the two",
                              (long long)et_get_int(trainer, "batch_size"), size);
    if (!json_is_object(trainer)) ET_TRY(et_json_set(root, "trainer", trainer = json_object(), err));
    return et_json_set(trainer, "batch_size", json_integer((json_int_t)size), err);
}

et_status et_configure_start(et_config **out, const json_t *options, const et_notices *notices,
                             et_error *err) {
    const json_t *given = et_get(options, "config");
    if (given && !json_is_null(given) && !json_is_string(given))
        ET_TRY(et_config_from_json(out, given, "config", err));
    else
        ET_TRY(et_config_new(out, err));
    const char *file = et_get_text(options, "config"), *text = et_get_text(options, ET_CONFIG_TEXT);
    if (text)
        ET_TRY(et_config_read_text(*out, text, strlen(text), file, err));
    else if (file)
        ET_TRY(et_config_read_file(*out, file, err));
    ET_TRY(assign(*out, options, AT_ONCE, err));
    ET_TRY(check(*out, notices, err));
    ET_TRY(adopt_batch_size(*out, options, err));
    return apply_shorthands(*out, options, err);
}

static bool is_target(const json_t *options, const et_table *table, const et_column *column) {
    const json_t *targets = et_get(options, "targets");
    for (size_t i = 0; i < json_array_size(targets); i++)
        if (et_table_find(table, text_at(targets, i)) == column) return true;
    return false;
}

/* Lists, without a type, each column that an assignment addresses. The sample weights are no feature. */
static et_status list_mentioned_columns(et_config *config, const json_t *options, const et_table *table,
                                        et_error *err) {
    const json_t *assignments = et_get(options, "set");
    for (size_t i = 0; i < json_array_size(assignments); i++) {
        if (stage_of(text_at(assignments, i)) != WITH_COLUMNS) continue;
        for (const et_column *column = table->columns; column < table->columns + table->column_count;
             column++)
            if (goes_into(text_at(assignments, i), column->name) && !is_listed(config, column->name))
                ET_TRY(add_feature(config, is_target(options, table, column),
                                   json_pack("{ss}", "name", column->name), err));
    }
    const char *weights =
        et_get_text(et_get(et_config_root(config), "preprocessing"), "sample_weight_column");
    if (!weights || is_listed(config, weights)) return ET_OK;
    return add_feature(config, false, json_pack("{ss sb}", "name", weights, "active", false), err);
}

static et_status infer(et_config *config, const json_t *listed, const et_table *table,
                       const et_notices *notices, et_error *err) {
    et_pool pool = {0};
    const char **targets;
    ET_NEW(&pool, targets, json_array_size(listed), err);
    for (size_t i = 0; i < json_array_size(listed); i++) targets[i] = text_at(listed, i);
    et_status status = et_infer_features(config, table, targets, json_array_size(listed), notices, err);
    et_pool_free(&pool);
    return status;
}

/* A tied input that names no encoder is given its leader's, so that the recipe treats the two alike. Building
 * the model refuses a chain of `tied` that is broken. */
static et_status inherit_encoders(const json_t *inputs, et_error *err) {
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        json_t *input = json_array_get(inputs, i), *leader = input;
        for (size_t hops = 0; hops < json_array_size(inputs) && et_get_text(leader, "tied"); hops++)
            leader = et_feature_named(inputs, et_get_text(leader, "tied"));
        const json_t *encoder = et_get(leader, "encoder");
        if (json_object_size(encoder) && !json_object_size(et_get(input, "encoder")) &&
            et_text_is(leader, "type", et_get_text(input, "type")))
            ET_TRY(et_json_set(input, "encoder", json_deep_copy(encoder), err));
    }
    return ET_OK;
}

et_status et_configure_from_data(et_config *config, const json_t *options, const et_table *table,
                                 const et_notices *notices, et_error *err) {
    ET_TRY(list_mentioned_columns(config, options, table, err));
    ET_TRY(assign(config, options, WITH_COLUMNS, err));
    ET_TRY(check(config, notices, err));
    ET_TRY(infer(config, et_get(options, "targets"), table, notices, err));
    ET_TRY(assign(config, options, WITH_FEATURES, err));
    ET_TRY(check(config, notices, err));
    ET_TRY(infer(config, NULL, table, notices, err)); /* those assignments may have switched features off */
    ET_TRY(check(config, notices, err));
    return inherit_encoders(et_get(et_config_root(config), feature_lists[0]), err);
}

static et_status list_saved_features(et_config *config, const json_t *saved, bool is_output, bool open,
                                     et_error *err) {
    for (size_t i = 0; i < json_array_size(saved); i++) {
        const json_t *feature = json_array_get(saved, i);
        const char *name = et_get_text(feature, "name"), *type = et_get_text(feature, "type");
        json_t *own = et_feature_named(et_get(et_config_root(config), feature_lists[is_output]), name);
        if (own && !et_get(own, "type")) ET_TRY(et_json_set(own, "type", json_string(type), err));
        if (!own && open)
            ET_TRY(add_feature(config, is_output, json_pack("{ss ss}", "name", name, "type", type), err));
    }
    return ET_OK;
}

static et_status require_saved_features(const et_config *config, const json_t *saved, const char *list,
                                        et_error *err) {
    for (size_t i = 0; i < json_array_size(et_get(saved, list)); i++) {
        const char *name = et_get_text(json_array_get(et_get(saved, list), i), "name");
        if (!et_feature_named(et_get(et_config_root(config), list), name))
            return et_fail(err, ET_INVALID, "%s lacks '%s', which the saved model has", list, name);
    }
    return ET_OK;
}

static bool predicts(const json_t *outputs, const char *target) {
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const char *column = et_get_text(json_array_get(outputs, i), "column");
        if (strcasecmp(column ? column : et_get_text(json_array_get(outputs, i), "name"), target) == 0)
            return true;
    }
    return et_feature_named(outputs, target) != NULL;
}

et_status et_configure_from_saved(et_config *config, const json_t *options, const json_t *saved,
                                  const et_notices *notices, et_error *err) {
    const json_t *targets = et_get(options, "targets"), *outputs = et_get(saved, "output_features");
    for (size_t i = 0; i < json_array_size(targets); i++)
        if (!predicts(outputs, text_at(targets, i)))
            return et_fail(err, ET_INVALID, "the saved model predicts '%s', not '%s'",
                           et_get_text(json_array_get(outputs, 0), "name"), text_at(targets, i));
    for (int side = 0; side < 2; side++) {
        bool open = json_array_size(targets) > 0 ||
                    json_array_size(et_get(et_config_root(config), feature_lists[side])) == 0;
        ET_TRY(list_saved_features(config, et_get(saved, feature_lists[side]), side, open, err));
    }
    ET_TRY(assign(config, options, WITH_COLUMNS, err));
    ET_TRY(assign(config, options, WITH_FEATURES, err));
    for (int side = 0; side < 2; side++)
        ET_TRY(require_saved_features(config, saved, feature_lists[side], err));
    return check(config, notices, err);
}
