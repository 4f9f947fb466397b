/* Fits a config's features, each by its type. */
#include "data/fit.h"

#include <float.h>

static et_gap_rule read_rule(const json_t *section, const char *key) {
    if (!et_get_text(section, key)) return ET_GAP_KEEP;
    static const et_gap_rule rules[] = {ET_GAP_FILL, ET_GAP_LEARN, ET_GAP_PREVIOUS, ET_GAP_NEXT, ET_GAP_DROP};
    return rules[et_get_choice(section, key, "learn ffill bfill drop_row") + 1];
}

static et_status begin_feature(et_fitting *fitting, const json_t *item, et_error *err) {
    et_feature *feature = fitting->feature;
    const char *key = et_get_text(item, "column") ? "column" : "name";
    et_error absent;
    if (et_table_require(fitting->table, et_get_text(item, key), &fitting->column, &absent) != ET_OK)
        return et_config_fail(fitting->config, item, key, err, "%s", absent.message);
    ET_ALLOC(feature->name, et_pool_printf(fitting->pool, "%s", et_get_text(item, "name")), err);
    ET_ALLOC(feature->column, et_pool_printf(fitting->pool, "%s", fitting->column->name), err);
    fitting->section = et_get(item, "preprocessing");
    feature->type = (et_feature_type)et_get_choice(item, "type", ET_FEATURE_TYPES);
    feature->width = 1;
    feature->place = (int)(fitting->column - fitting->table->columns);
    feature->missing = read_rule(fitting->section, "missing_value_strategy");
    feature->outlier = read_rule(fitting->section, "outlier_strategy");
    feature->lowest = -DBL_MAX;
    feature->highest = DBL_MAX;
    return ET_OK;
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

static et_status keep_usable_rows(const et_features *features, const et_table *table, et_rows *rows,
                                  et_error *err) {
    ET_TRY(et_features_drop_rows(features, table, rows, "training", NULL, err));
    if (rows->count) return ET_OK;
    return et_fail(err, ET_INVALID,
                   "%s: no training row is left once those without a target, or under drop_row, are removed",
                   table->path);
}

static et_status fit_feature(const et_fitting *fitting, int most_bins, et_error *err) {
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
    default: return et_fit_vector(fitting, err);
    }
}

/* `common` holds what every feature's fitting shares. */
static et_status fit_all(et_features *features, et_fitting common, const int *bins, et_pool *work,
                         et_error *err) {
    int inputs = features->input_count, count = inputs + features->output_count;
    const json_t *root = et_config_root(common.config);
    et_fitting *fittings;
    ET_NEW(work, fittings, count, err);
    ET_TRY(copy_column_names(features, common.table, err));
    for (int i = 0; i < count; i++) {
        fittings[i] = common;
        fittings[i].feature = &features->inputs[i];
        const json_t *list = et_get(root, i < inputs ? "input_features" : "output_features");
        ET_TRY(begin_feature(&fittings[i], json_array_get(list, (size_t)(i < inputs ? i : i - inputs)), err));
    }
    et_rows rows = common.rows;
    ET_ALLOC(rows.items, et_pool_copy(work, rows.items, rows.count, sizeof *rows.items), err);
    ET_TRY(keep_usable_rows(features, common.table, &rows, err));
    for (int i = 0; i < count; i++) {
        fittings[i].rows = rows;
        if (features->inputs[i].outlier != ET_GAP_KEEP) ET_TRY(et_fit_outlier_bounds(&fittings[i], err));
        et_pool_free(common.scratch);
    }
    ET_TRY(keep_usable_rows(features, common.table, &rows, err));
    for (int i = 0; i < count; i++) {
        fittings[i].rows = rows;
        ET_TRY(fit_feature(&fittings[i], bins && i < inputs ? bins[i] : 0, err));
        et_pool_free(common.scratch);
    }
    return ET_OK;
}

et_status et_features_fit(et_features **out, const et_config *config, const et_table *table, et_rows training,
                          const int *bins, const et_notices *notices, et_error *err) {
    const json_t *root = et_config_root(config);
    ET_TRY(et_features_new(out, json_array_size(et_get(root, "input_features")),
                           json_array_size(et_get(root, "output_features")), err));
    et_pool work = {0}, scratch = {0};
    et_fitting common = {.config = config,
                         .table = table,
                         .rows = training,
                         .pool = &(*out)->pool,
                         .scratch = &scratch,
                         .notices = notices};
    et_status status = fit_all(*out, common, bins, &work, err);
    et_pool_free(&work);
    et_pool_free(&scratch);
    if (status != ET_OK) {
        et_features_free(*out);
        *out = NULL;
    }
    return status;
}
