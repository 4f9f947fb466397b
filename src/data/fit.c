/* Fits a config's features, each by its type. */
#include "data/fit.h"

#include "base/json.h"
#include "data/image_feature.h"
#include "data/subword_feature.h"

#include <float.h>
#include <string.h>

static et_gap_rule read_rule(const json_t *section, const char *key) {
    if (!et_get_text(section, key)) return ET_GAP_KEEP;
    static const et_gap_rule rules[] = {ET_GAP_FILL, ET_GAP_LEARN, ET_GAP_PREVIOUS, ET_GAP_NEXT, ET_GAP_DROP};
    return rules[et_get_choice(section, key, "learn ffill bfill drop_row") + 1];
}

et_status et_keep_reals(et_reals *out, const double *values, size_t count, et_pool *pool, et_error *err) {
    out->count = (int)count;
    ET_ALLOC(out->items, et_pool_copy(pool, values, count, sizeof *values), err);
    return ET_OK;
}

et_status et_commonest_cell(const et_fitting *fitting, uint32_t *row, et_error *err) {
    *row = ET_NO_ROW;
    if (et_holds_arrays(fitting->column)) return ET_OK; /* none is missing, so none is needed */
    et_levels levels;
    uint32_t *counts, most = 0;
    ET_TRY(et_view_levels(&levels, fitting->scratch, fitting->table, fitting->column, err));
    ET_NEW(&fitting->scratch->pool, counts, levels.count, err);
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        uint32_t level = levels.codes[fitting->rows.items[i]];
        if (levels.missing[level] || ++counts[level] <= most) continue;
        most = counts[level];
        *row = fitting->rows.items[i];
    }
    return ET_OK;
}

static et_status begin_group(const et_fitting *fitting, const json_t *item, et_error *err) {
    et_feature *feature = fitting->feature;
    if (feature->type != ET_VECTOR && feature->type != ET_TIMESERIES)
        return et_config_fail(fitting->config, item, "type", err,
                              "a group of columns must be a vector or a timeseries");
    if (et_get_choice(fitting->section, "missing_value_strategy", "fill_with_const drop_row") < 0)
        return et_config_fail(fitting->config, fitting->section, "missing_value_strategy", err,
                              "a group of columns takes fill_with_const or drop_row");
    int *places;
    ET_NEW(fitting->pool, places, fitting->cells->count, err);
    for (int i = 0; i < fitting->cells->count; i++)
        places[i] = (int)(fitting->cells->columns[i] - fitting->table->columns);
    feature->group = places;
    feature->group_size = fitting->cells->count;
    return ET_OK;
}

static et_status begin_feature(et_fitting *fitting, const json_t *item, et_pool *work, et_error *err) {
    et_feature *feature = fitting->feature;
    et_cells *cells;
    ET_NEW(work, cells, 1, err);
    ET_TRY(et_item_cells(cells, work, fitting->config, item, fitting->table, err));
    fitting->cells = cells;
    fitting->column = cells->columns[0];
    fitting->section = et_get(item, "preprocessing");
    ET_ALLOC(feature->name, et_pool_printf(fitting->pool, "%s", et_get_text(item, "name")), err);
    ET_ALLOC(feature->column, et_pool_printf(fitting->pool, "%s", fitting->column->name), err);
    feature->type = (et_feature_type)et_get_choice(item, "type", ET_FEATURE_TYPES);
    feature->slides = et_item_reach(item) > 0;
    feature->longest = et_item_reach(item);
    feature->width = 1;
    feature->place = (int)(fitting->column - fitting->table->columns);
    feature->missing = read_rule(fitting->section, "missing_value_strategy");
    feature->outlier = read_rule(fitting->section, "outlier_strategy");
    feature->lowest = -DBL_MAX;
    feature->highest = DBL_MAX;
    if (feature->slides && feature->is_output && (uint32_t)feature->longest >= fitting->table->rows)
        return et_config_fail(fitting->config, fitting->section, "horizon", err, "%s has only %u rows",
                              fitting->table->path, fitting->table->rows);
    return cells->is_group ? begin_group(fitting, item, err) : ET_OK;
}

static et_status copy_column_names(et_features *features, const et_table *table, et_error *err) {
    const char **names;
    ET_NEW(&features->pool, names, table->column_count, err);
    for (uint32_t i = 0; i < table->column_count; i++)
        ET_ALLOC(names[i], et_pool_printf(&features->pool, "%s", table->columns[i].name), err);
    features->columns = names;
    features->column_count = (int)table->column_count;
    return ET_OK;
}

/* The rows become a copy, in `work`, only if some must go. */
static et_status keep_usable_rows(const et_features *features, const et_table *table, et_rows *rows,
                                  et_pool *work, et_error *err) {
    uint32_t usable;
    ET_TRY(et_features_count_usable(features, table, *rows, "training", NULL, &usable, err));
    if (!usable)
        return et_fail(
            err, ET_INVALID,
            "%s: no training row is left once those without a target, or under drop_row, are removed",
            table->path);
    if (usable == rows->count) return ET_OK;
    ET_ALLOC(rows->items, et_pool_copy(work, rows->items, rows->count, sizeof *rows->items), err);
    return et_features_drop_rows(features, table, rows, "training", NULL, err);
}

static et_status fit_feature(const et_fitting *fitting, const et_features *features, int most_bins,
                             et_error *err) {
    const et_feature *feature = fitting->feature;
    bool any_target = !feature->is_output;
    for (uint32_t i = 0; !any_target && i < fitting->rows.count; i++)
        any_target = !et_cell_is_missing(fitting->column, fitting->rows.items[i]);
    if (!any_target)
        return et_fail(err, ET_INVALID, "%s: the target '%s' is missing in every training row",
                       fitting->table->path, feature->column);
    switch (feature->type) {
    case ET_NUMBER: return et_fit_number(fitting, most_bins, err);
    case ET_BINARY: return et_fit_binary(fitting, err);
    case ET_CATEGORY: return et_fit_category(fitting, err);
    case ET_VECTOR: return et_fit_vector(fitting, err);
    case ET_DATE: return et_fit_date(fitting, err);
    case ET_TIMESERIES: return et_fit_series(fitting, err);
    case ET_SEQUENCE:
    case ET_TEXT: return et_fit_tokens(fitting, err);
    case ET_IMAGE: return et_fit_image(fitting, features, err);
    default: return et_fit_set(fitting, err);
    }
}

/* What et_features_fit was asked. */
typedef struct {
    const et_config *config;
    const et_table *table;
    et_rows rows;
    const int *bins;
    const et_notices *notices;
} request;

static size_t count_of(const request *asked, const char *list) {
    return json_array_size(et_get(et_config_root(asked->config), list));
}

/* The inputs, and then the outputs. */
static const json_t *item_of(const request *asked, size_t index) {
    size_t inputs = count_of(asked, "input_features");
    const json_t *list =
        et_get(et_config_root(asked->config), index < inputs ? "input_features" : "output_features");
    return json_array_get(list, index < inputs ? index : index - inputs);
}

static et_status fit_all(et_features *features, const request *asked, et_pool *work, et_shelf *scratch,
                         et_error *err) {
    int inputs = features->input_count, count = inputs + features->output_count;
    et_rows rows = asked->rows;
    et_fitting *fittings;
    ET_NEW(work, fittings, count, err);
    ET_TRY(copy_column_names(features, asked->table, err));
    for (int i = 0; i < count; i++) {
        fittings[i] = (et_fitting){&features->inputs[i],    asked->config,      .table = asked->table,
                                   .pool = &features->pool, .scratch = scratch, .notices = asked->notices};
        ET_TRY(begin_feature(&fittings[i], item_of(asked, (size_t)i), work, err));
    }
    ET_TRY(keep_usable_rows(features, asked->table, &rows, work, err));
    for (int i = 0; i < count; i++) {
        fittings[i].rows = rows;
        if (features->inputs[i].outlier != ET_GAP_KEEP) ET_TRY(et_fit_outlier_bounds(&fittings[i], err));
        et_shelf_free(scratch);
    }
    ET_TRY(keep_usable_rows(features, asked->table, &rows, work, err));
    for (int i = 0; i < count; i++) fittings[i].rows = rows;
    et_link_tied(fittings, features);
    for (int i = 0; i < count; i++) {
        ET_TRY(fit_feature(&fittings[i], features, asked->bins && i < inputs ? asked->bins[i] : 0, err));
        et_shelf_free(scratch);
    }
    for (int i = 0; i < inputs; i++) ET_TRY(et_share_labels(&fittings[i], err));
    ET_TRY(et_warn_of_misfits(fittings, inputs, features->output_count, err));
    return et_warn_of_leaks(fittings, inputs, features->output_count, err);
}

static et_status fit_afresh(et_features **out, const request *asked, et_error *err) {
    ET_TRY(et_features_new(out, count_of(asked, "input_features"), count_of(asked, "output_features"), err));
    et_pool work = {0};
    et_shelf scratch = {0};
    et_status status = fit_all(*out, asked, &work, &scratch, err);
    et_pool_free(&work);
    et_shelf_free(&scratch);
    if (status != ET_OK) {
        et_features_free(*out);
        *out = NULL;
    }
    return status;
}

/* ---- The fit of a large table is stored: its notices, an empty one, each NUL-terminated, and its JSON ----
 */

static void store_notice(void *outlet, const char *message) {
    et_outlet_put(outlet, message, strlen(message) + 1);
}

static et_status write_fit(const void *user, et_outlet *outlet, et_error *err) {
    request asked = *(const request *)user;
    et_notices stored = {store_notice, .user = outlet};
    asked.notices = &stored;
    et_features *features;
    json_t *json;
    ET_TRY(fit_afresh(&features, &asked, err));
    et_status status = et_features_to_json(features, &json, err);
    et_features_free(features);
    ET_TRY(status);
    et_text text = {0};
    et_json_write(&text, json, JSON_COMPACT);
    json_decref(json);
    store_notice(outlet, "");
    if (text.failed) status = et_fail_memory(err);
    et_outlet_put(outlet, text.data, text.length);
    et_text_free(&text);
    return status;
}

static uint64_t hash_request(const request *asked) {
    static const char *const keys[] = {"name", "column", "type", "preprocessing", "tied"};
    size_t inputs = count_of(asked, "input_features");
    uint64_t hash = et_hash(asked->rows.items, asked->rows.count * sizeof *asked->rows.items, inputs);
    if (asked->bins) hash = et_hash(asked->bins, inputs * sizeof *asked->bins, hash);
    for (size_t i = 0; item_of(asked, i); i++)
        for (size_t key = 0; key < ET_COUNT(keys); key++)
            hash = et_hash_json(et_get(item_of(asked, i), keys[key]), hash);
    hash = et_hash_json(et_get(et_get(et_config_root(asked->config), "preprocessing"), "reader"), hash);
    return et_hash_text(asked->table->path, hash); /* notices name it */
}

static et_status fit_or_recall(et_features **out, const request *asked, et_shelf *shelf, et_error *err) {
    et_derived stored;
    uint64_t hash = hash_request(asked);
    for (size_t i = 0; item_of(asked, i); i++)
        ET_TRY(et_hash_subwords(&hash, et_get(item_of(asked, i), "preprocessing"), asked->notices, err));
    ET_TRY(et_derive(&stored, shelf, asked->table,
                     (et_derivation){"fit", hash, .write = write_fit, .user = asked}, err));
    et_notice(asked->notices, stored.reused ? "reused the transforms that were fitted on these rows before"
                                            : "fitted the transforms on the training rows");
    const char *start = stored.data, *at = start;
    for (; *at; at += strlen(at) + 1) et_notice(asked->notices, "%s", at);
    json_t *json;
    ET_TRY(et_json_parse(&json, at + 1, stored.size - (size_t)(at + 1 - start), err));
    et_status status = et_features_from_json(out, json, err);
    json_decref(json);
    return status;
}

/* Image files can change while the table that names them does not. */
static bool follows_from_table(const request *asked) {
    for (size_t i = 0; item_of(asked, i); i++) {
        const json_t *item = item_of(asked, i);
        if (!et_text_is(item, "type", "image")) continue;
        const et_column *column = et_table_find(asked->table, et_get_text(item, et_item_column_key(item)));
        if (!column || !et_holds_arrays(column)) return false;
    }
    return true;
}

static void warn_of_shared_windows(const request *asked) {
    const json_t *split = et_get(et_get(et_config_root(asked->config), "preprocessing"), "split");
    if (asked->rows.count == asked->table->rows || et_get_choice(split, "type", "datetime fixed") >= 0)
        return;
    for (size_t i = 0; item_of(asked, i); i++) {
        if (!et_item_reach(item_of(asked, i))) continue;
        et_notice(
            asked->notices,
            "warning: the windows of '%s' overlap, so a %s split leaks held-out values into training and "
            "the scores will flatter; split by time, with preprocessing.split: {type: datetime, column: "
            "NAME}",
            et_get_text(item_of(asked, i), "name"), et_get_text(split, "type"));
        return;
    }
}

et_status et_features_fit(et_features **out, const et_config *config, const et_table *table, et_rows training,
                          const int *bins, const et_notices *notices, et_error *err) {
    request asked = {config, table, training, bins, notices};
    *out = NULL;
    warn_of_shared_windows(&asked);
    if (table->rows < ET_LARGE_ROWS || !follows_from_table(&asked)) return fit_afresh(out, &asked, err);
    et_shelf shelf = {0};
    et_status status = fit_or_recall(out, &asked, &shelf, err);
    et_shelf_free(&shelf);
    return status;
}
