#include "data/infer.h"

#include "base/json.h"
#include "data/fit.h"
#include "data/profile.h"

typedef enum {
    UNLISTED,
    INPUT,
    OUTPUT,
    FORECAST, /* an output of later rows, so that the row's own value may be an input */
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
    [ET_FREE_TEXT] = "names or short phrases",
    [ET_ANNOTATION] = "notes on each sentence of a text",
    [ET_MEASURE] = "numbers with units, which must be removed first"};

static const char *type_name(et_feature_type type) {
    static const char *const names[] = {"number", "binary",     "category", "vector", "date", "set",
                                        "bag",    "timeseries", "sequence", "text",   "image"};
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

static uint32_t place_of(const inference *self, const et_column *column) {
    return (uint32_t)(column - self->table->columns);
}

static et_status choose_target_type(const inference *self, const et_column *column, const char *name,
                                    et_feature_type *out, et_error *err) {
    et_profile profile;
    ET_TRY(et_profile_columns(self->table, &(uint32_t){place_of(self, column)}, 1, true, &profile, err));
    if (profile.content == ET_CONSTANT)
        return et_fail(err, ET_INVALID,
                       "%s: the target '%s' is empty or has only one class, so there is nothing to learn",
                       self->table->path, column->name);
    if (profile.content != ET_USEFUL || profile.type == ET_DATE)
        return et_fail(
            err, ET_INVALID,
            "%s: the target '%s' seems to hold %s; if its values are classes, list it in the config's "
            "output_features with the type category%s",
            self->table->path, column->name,
            profile.type == ET_DATE ? "dates" : content_names[profile.content],
            profile.type == ET_TEXT ? ", or to generate them, text" : "");
    if (profile.whole_values)
        et_notice(self->notices,
                  "the target '%s' has %u whole values and is taken as a %s; --set '%s.type=%s' changes that",
                  name, profile.whole_values, type_name(profile.type), name,
                  type_name(profile.type == ET_NUMBER ? ET_CATEGORY : ET_NUMBER));
    *out = profile.type;
    return ET_OK;
}

/* A text that has no words to be cut into is cut into characters, unless the config says how. */
static et_status choose_tokenizer(const inference *self, json_t *item, const et_column *column,
                                  et_error *err) {
    const json_t *defaults = et_get(et_get(et_config_root(self->config), "defaults"), "text");
    if (!et_text_is(item, "type", "text") || et_get(item, "preprocessing") ||
        et_get(et_get(defaults, "preprocessing"), "tokenizer") || !et_lacks_spaces(column))
        return ET_OK;
    return et_json_set(item, "preprocessing", json_pack("{ss}", "tokenizer", "characters"), err);
}

static et_status give_type(const inference *self, json_t *item, et_cells cells, role listed_as,
                           et_error *err) {
    const et_column *column = cells.columns[0];
    et_profile profile = {.type = ET_VECTOR};
    const char *name = et_get_text(item, "name");
    if (!cells.is_group && listed_as == OUTPUT)
        ET_TRY(choose_target_type(self, column, name ? name : column->name, &profile.type, err));
    else if (!cells.is_group)
        ET_TRY(et_profile_columns(self->table, &(uint32_t){place_of(self, column)}, 1, false, &profile, err));
    if (et_item_reach(item)) profile.type = ET_TIMESERIES;
    ET_TRY(et_json_set(item, "type", json_string(type_name(profile.type)), err));
    return choose_tokenizer(self, item, column, err);
}

/* Leaves an item that names no column for the config's check to refuse. */
static et_status review_item(inference *self, json_t *item, role listed_as, et_error *err) {
    const char *key = et_item_column_key(item);
    if (!et_get_text(item, key)) return ET_OK;
    et_cells cells;
    et_status status = et_item_cells(&cells, &self->pool, self->config, item, self->table, err);
    if (status != ET_OK) return status == ET_INVALID && listed_as == EXCLUDED ? ET_OK : status;
    for (int i = 0; i < cells.count; i++) {
        role *known = &self->roles[place_of(self, cells.columns[i])];
        if (listed_as == INPUT && *known == OUTPUT)
            return et_config_fail(self->config, item, key, err,
                                  "column '%s' is a target, so it cannot be an input too",
                                  cells.columns[i]->name);
        if (*known != OUTPUT && (listed_as != EXCLUDED || *known != INPUT))
            *known = listed_as == OUTPUT && et_item_reach(item) ? FORECAST : listed_as;
    }
    return listed_as == EXCLUDED || et_is_chosen(item, "type") ? ET_OK
                                                               : give_type(self, item, cells, listed_as, err);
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

static et_status add_feature(json_t *list, const char *name, et_feature_type type, et_error *err) {
    json_t *item = json_pack("{ssss}", "name", name, "type", type_name(type));
    return et_json_append(list, item, err);
}

static et_status add_column(const inference *self, json_t *list, const et_column *column,
                            et_feature_type type, et_error *err) {
    ET_TRY(add_feature(list, column->name, type, err));
    return choose_tokenizer(self, json_array_get(list, json_array_size(list) - 1), column, err);
}

static et_status add_target(inference *self, const char *name, et_error *err) {
    for (size_t i = 0; i < json_array_size(self->outputs); i++)
        if (et_text_is(json_array_get(self->outputs, i), "name", name)) return ET_OK;
    et_cells cells;
    ET_TRY(et_named_cells(&cells, &self->pool, self->table, name, err));
    bool listed = true;
    for (int i = 0; i < cells.count; i++) {
        role *known = &self->roles[place_of(self, cells.columns[i])];
        if (*known == OUTPUT || (*known == FORECAST && !cells.is_group)) continue;
        *known = OUTPUT;
        listed = false;
    }
    if (listed) return ET_OK;
    if (cells.is_group) return add_feature(self->outputs, name, ET_VECTOR, err);
    et_feature_type type;
    ET_TRY(choose_target_type(self, cells.columns[0], cells.columns[0]->name, &type, err));
    return add_column(self, self->outputs, cells.columns[0], type, err);
}

/* A forecast reads its own column's past, unless the config already says what to do with that. */
static et_status add_histories(inference *self, et_error *err) {
    const int shortest = 24;
    for (size_t i = 0; i < json_array_size(self->outputs); i++) {
        const json_t *output = json_array_get(self->outputs, i);
        if (!et_item_reach(output) || !et_get_text(output, "name")) continue;
        et_cells cells;
        ET_TRY(et_item_cells(&cells, &self->pool, self->config, output, self->table, err));
        if (self->roles[place_of(self, cells.columns[0])] != FORECAST) continue;
        for (int member = 0; member < cells.count; member++)
            self->roles[place_of(self, cells.columns[member])] = INPUT;
        const char *columns = et_get_text(output, et_item_column_key(output));
        json_t *item = json_pack("{ss+ ss ss s{si}}", "name", et_get_text(output, "name"), "_history",
                                 "column", cells.is_group ? columns : cells.columns[0]->name, "type",
                                 "timeseries", "preprocessing", "window_size",
                                 ET_MIN(ET_MAX(2 * et_item_reach(output), shortest), ET_LONGEST_SERIES));
        ET_TRY(et_json_append(self->inputs, item, err));
    }
    return ET_OK;
}

/* The classes that a split is stratified by are as good an input as any. */
static void exclude_split_column(inference *self) {
    const json_t *split = et_get(et_get(et_config_root(self->config), "preprocessing"), "split");
    const char *name = et_get_text(split, "column");
    if (!name && et_text_is(split, "type", "fixed")) name = "split";
    for (uint32_t i = 0; i < self->table->column_count; i++)
        if (self->table->columns[i].flags & ET_COLUMN_SPLITS && self->roles[i] == UNLISTED)
            self->roles[i] = EXCLUDED; /* the names of folders, whatever the split */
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
        ET_TRY(add_column(self, self->inputs, &self->table->columns[i], self->profiles[i].type, err));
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

static et_status profile_unlisted(inference *self, et_error *err) {
    uint32_t *places, count = 0;
    ET_NEW(&self->pool, places, self->table->column_count, err);
    ET_NEW(&self->pool, self->profiles, self->table->column_count, err);
    for (uint32_t i = 0; i < self->table->column_count; i++)
        if (self->roles[i] == UNLISTED) places[count++] = i;
    ET_TRY(et_profile_columns(self->table, places, count, false, self->profiles, err));
    while (count--) self->profiles[places[count]] = self->profiles[count];
    return ET_OK;
}

/* Whether nearly all of the first rows have as many numbers as sentences. */
static bool annotates(const et_column *numbers, const et_column *sentences, uint32_t rows, et_text *item) {
    uint32_t surveyed = ET_MIN(rows, 1000), others = 0;
    for (uint32_t row = 0; row < surveyed; row++) {
        et_cell_buffer buffer;
        const char *at = et_cell_text(sentences, row, &buffer);
        uint64_t count = 0;
        while (et_list_next(&at, item)) count++;
        others += count != numbers->offsets[row + 1] - numbers->offsets[row];
    }
    return others <= surveyed / 8;
}

static bool is_listed_as_text(const inference *self, const et_column *column) {
    for (size_t i = 0; i < json_array_size(self->inputs); i++) {
        const json_t *item = json_array_get(self->inputs, i);
        if (et_text_is(item, "type", "text") && et_text_is(item, et_item_column_key(item), column->name))
            return true;
    }
    return false;
}

/* No encoder would line such numbers up with the sentences, and they tend to come from the target. */
static et_status find_annotations(inference *self, et_error *err) {
    const et_column *columns = self->table->columns;
    et_text item = {0};
    for (uint32_t text = 0; text < self->table->column_count; text++) {
        if (!(columns[text].flags & ET_COLUMN_LISTS) ||
            (self->roles[text] == UNLISTED ? self->profiles[text].type != ET_TEXT
                                           : !is_listed_as_text(self, &columns[text])))
            continue;
        for (uint32_t i = 0; i < self->table->column_count; i++)
            if (self->roles[i] == UNLISTED && self->profiles[i].type == ET_TIMESERIES && columns[i].offsets &&
                annotates(&columns[i], &columns[text], self->table->rows, &item))
                self->profiles[i].content = ET_ANNOTATION;
    }
    bool failed = item.failed;
    et_text_free(&item);
    return failed ? et_fail_memory(err) : ET_OK;
}

static et_status add_inputs(inference *self, et_error *err) {
    exclude_split_column(self);
    ET_TRY(add_histories(self, err));
    ET_TRY(profile_unlisted(self, err));
    ET_TRY(find_annotations(self, err));
    ET_TRY(add_inputs_holding(self, ET_USEFUL, err));
    if (!json_array_size(self->inputs)) ET_TRY(add_inputs_holding(self, ET_FREE_TEXT, err));
    /* With still nothing to learn from, 0, 1, 2 and so on is the x of a curve. */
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
