#include "data/infer.h"

#include "data/profile.h"

typedef enum {
    UNLISTED,
    INPUT,
    OUTPUT,
    EXCLUDED
} role;

typedef struct {
    et_config *config;
    const et_table *table;
    json_t *inputs, *outputs;
    role *roles;          /* [columns] */
    et_profile *profiles; /* [columns], of those that were unlisted */
    const et_notices *notices;
    et_pool pool;
} inference;

static const char *const content_names[ET_CONTENT_COUNT] = {
    [ET_ROW_NUMBER] = "row numbers",
    [ET_IDENTIFIER] = "identifiers",
    [ET_CONSTANT] = "constant or empty",
    [ET_FREE_TEXT] = "free text",
    [ET_DATE] = "dates",
    [ET_MEASURE] = "numbers with units, which must be removed first"};

static const char *type_name(et_feature_type type) {
    static const char *const names[] = {"number", "binary", "category", "vector"};
    return names[type];
}

static et_status find_list(inference *self, const char *key, json_t **out, et_error *err) {
    json_t *root = et_config_root(self->config);
    *out = json_object_get(root, key);
    if (json_is_array(*out)) return ET_OK;
    if (*out && !json_is_null(*out))
        return et_config_fail(self->config, root, key, err, "expected a list of features");
    *out = json_array();
    return json_object_set_new(root, key, *out) == 0 ? ET_OK : et_fail_memory(err);
}

static et_status choose_target_type(const inference *self, const et_column *column, const char *name,
                                    et_feature_type *out, et_error *err) {
    et_profile profile;
    ET_TRY(et_profile_column(self->table, column, true, &profile, err));
    if (profile.content == ET_CONSTANT)
        return et_fail(err, ET_INVALID,
                       "%s: the target '%s' is empty or has only one class, so there is nothing to learn",
                       self->table->path, column->name);
    if (profile.content != ET_USEFUL)
        return et_fail(
            err, ET_INVALID,
            "%s: the target '%s' seems to hold %s; if its values are classes, list it in the config's "
            "output_features with the type category",
            self->table->path, column->name, content_names[profile.content]);
    if (profile.whole_values)
        et_notice(self->notices,
                  "the target '%s' has %u whole values and is taken as a %s; --set '%s.type=%s' changes that",
                  name, profile.whole_values, type_name(profile.type), name,
                  type_name(profile.type == ET_NUMBER ? ET_CATEGORY : ET_NUMBER));
    *out = profile.type;
    return ET_OK;
}

static et_status give_type(const inference *self, json_t *item, const et_column *column, role listed_as,
                           et_error *err) {
    et_profile profile;
    const char *name = et_get_text(item, "name");
    if (listed_as == OUTPUT)
        ET_TRY(choose_target_type(self, column, name ? name : column->name, &profile.type, err));
    else
        ET_TRY(et_profile_column(self->table, column, false, &profile, err));
    return json_object_set_new(item, "type", json_string(type_name(profile.type))) == 0 ? ET_OK
                                                                                        : et_fail_memory(err);
}

/* Leaves an item that names no column for the config's check to refuse. */
static et_status review_item(inference *self, json_t *item, role listed_as, et_error *err) {
    const char *key = et_get_text(item, "column") ? "column" : "name", *name = et_get_text(item, key);
    if (!name) return ET_OK;
    const et_column *column;
    et_error absent;
    if (et_table_require(self->table, name, &column, &absent) != ET_OK)
        return listed_as == EXCLUDED ? ET_OK
                                     : et_config_fail(self->config, item, key, err, "%s", absent.message);
    role *known = &self->roles[column - self->table->columns];
    if (listed_as == INPUT && *known == OUTPUT)
        return et_config_fail(self->config, item, key, err,
                              "column '%s' is a target, so it cannot be an input too", column->name);
    if (listed_as != EXCLUDED || *known == UNLISTED) *known = listed_as;
    return listed_as == EXCLUDED || et_is_chosen(item, "type")
               ? ET_OK
               : give_type(self, item, column, listed_as, err);
}

static et_status review_list(inference *self, json_t *list, role listed_as, et_error *err) {
    for (size_t i = 0; i < json_array_size(list);) {
        json_t *item = json_array_get(list, i);
        bool active = !json_is_false(et_get(item, "active"));
        ET_TRY(review_item(self, item, active ? listed_as : EXCLUDED, err));
        if (active)
            i++;
        else
            json_array_remove(list, i);
    }
    return ET_OK;
}

static et_status add_feature(json_t *list, const et_column *column, et_feature_type type, et_error *err) {
    json_t *item = json_pack("{ssss}", "name", column->name, "type", type_name(type));
    return json_array_append_new(list, item) == 0 ? ET_OK : et_fail_memory(err);
}

static et_status add_target(inference *self, const char *name, et_error *err) {
    const et_column *column = NULL;
    for (size_t i = 0; i < json_array_size(self->outputs); i++)
        if (et_text_is(json_array_get(self->outputs, i), "name", name)) return ET_OK;
    ET_TRY(et_table_require(self->table, name, &column, err));
    role *known = &self->roles[column - self->table->columns];
    if (*known == OUTPUT) return ET_OK;
    *known = OUTPUT;
    et_feature_type type;
    ET_TRY(choose_target_type(self, column, column->name, &type, err));
    return add_feature(self->outputs, column, type, err);
}

/* The classes that a split is stratified by are as good an input as any. */
static void exclude_split_column(inference *self) {
    const json_t *split = et_get(et_get(et_config_root(self->config), "preprocessing"), "split");
    const char *name = et_get_text(split, "column");
    if (!name && et_text_is(split, "type", "fixed")) name = "split";
    const et_column *column =
        name && !et_text_is(split, "type", "stratify") ? et_table_find(self->table, name) : NULL;
    if (!column || self->roles[column - self->table->columns] != UNLISTED) return;
    self->roles[column - self->table->columns] = EXCLUDED;
    et_notice(self->notices, "left out as the column that splits the rows: %s", column->name);
}

static et_status add_inputs_holding(inference *self, et_content content, et_error *err) {
    for (uint32_t i = 0; i < self->table->column_count; i++) {
        if (self->roles[i] != UNLISTED || self->profiles[i].content != content) continue;
        self->roles[i] = INPUT;
        ET_TRY(add_feature(self->inputs, &self->table->columns[i], self->profiles[i].type, err));
    }
    return ET_OK;
}

static void report_left_out(const inference *self, et_content content) {
    enum {
        SHOWN = 10
    };
    et_error names = {""};
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->table->column_count; i++)
        if (self->roles[i] == UNLISTED && self->profiles[i].content == content && count++ < SHOWN)
            et_error_set(&names, "%s%s%.60s", names.message, count > 1 ? ", " : "",
                         self->table->columns[i].name);
    if (count > SHOWN) et_error_set(&names, "%s and %u more", names.message, count - SHOWN);
    if (count) et_notice(self->notices, "left out as %s: %s", content_names[content], names.message);
}

static et_status add_inputs(inference *self, et_error *err) {
    exclude_split_column(self);
    ET_NEW(&self->pool, self->profiles, self->table->column_count, err);
    for (uint32_t i = 0; i < self->table->column_count; i++)
        if (self->roles[i] == UNLISTED)
            ET_TRY(et_profile_column(self->table, &self->table->columns[i], false, &self->profiles[i], err));
    ET_TRY(add_inputs_holding(self, ET_USEFUL, err));
    /* With nothing else to learn from, 0, 1, 2 and so on is the x of a curve. */
    if (!json_array_size(self->inputs)) ET_TRY(add_inputs_holding(self, ET_ROW_NUMBER, err));
    for (int content = ET_USEFUL + 1; content < ET_CONTENT_COUNT; content++)
        report_left_out(self, (et_content)content);
    return ET_OK;
}

static et_status infer(inference *self, const char *const *targets, size_t target_count, et_error *err) {
    const char *path = self->table->path;
    if (!self->table->rows) return et_fail(err, ET_INVALID, "%s has a header and no rows", path);
    ET_NEW(&self->pool, self->roles, self->table->column_count, err);
    ET_TRY(find_list(self, "input_features", &self->inputs, err));
    ET_TRY(find_list(self, "output_features", &self->outputs, err));
    ET_TRY(review_list(self, self->outputs, OUTPUT, err));
    for (size_t i = 0; i < target_count; i++) ET_TRY(add_target(self, targets[i], err));
    if (!json_array_size(self->outputs))
        return et_fail(
            err, ET_INVALID,
            "nothing to predict: name a column with --target, or list output_features in a config");
    ET_TRY(review_list(self, self->inputs, INPUT, err));
    if (target_count) ET_TRY(add_inputs(self, err));
    if (json_array_size(self->inputs)) return ET_OK;
    if (!target_count)
        return et_fail(err, ET_INVALID,
                       "the config lists no input_features; add some, or let --target infer them");
    return et_fail(err, ET_INVALID,
                   "%s: no column is left as an input; to use one that was left out, list it in the config's "
                   "input_features",
                   path);
}

et_status et_infer_features(et_config *config, const et_table *table, const char *const *targets,
                            size_t target_count, const et_notices *notices, et_error *err) {
    inference self = {config, table, .notices = notices};
    et_status status = infer(&self, targets, target_count, err);
    et_pool_free(&self.pool);
    return status;
}
