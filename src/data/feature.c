/* Fitted features: their life, their columns in a table, and the rows that they can use. */
#include "data/feature.h"

#include "data/fit.h"

#include <stdlib.h>
#include <string.h>

et_status et_features_new(et_features **out, size_t inputs, size_t outputs, et_error *err) {
    et_pool pool = {0};
    et_features *features = et_pool_alloc(&pool, 1, sizeof *features);
    et_feature *all = et_pool_alloc(&pool, inputs + outputs, sizeof *all);
    *out = NULL;
    if (!features || !all) {
        et_pool_free(&pool);
        return et_fail_memory(err);
    }
    *features = (et_features){all, all + inputs, (int)inputs, (int)outputs, .pool = pool};
    for (size_t i = 0; i < outputs; i++) features->outputs[i].is_output = true;
    *out = features;
    return ET_OK;
}

void et_features_free(et_features *features) {
    if (features) et_pool_free(&features->pool);
}

/* How many columns before `place` in the training file hold targets. */
static int targets_before(const et_features *features, int place) {
    int count = 0;
    for (int i = 0; i < features->output_count; i++) {
        int own = features->outputs[i].place, first = 0;
        while (features->outputs[first].place != own) first++;
        count += own < place && first == i;
    }
    return count;
}

/* The file has the training file's columns, with or without the targets. */
static et_status find_by_place(const et_features *features, const et_feature *feature, const et_table *table,
                               const et_column **out, et_error *err) {
    if (table->column_count == (uint32_t)features->column_count) {
        *out = &table->columns[feature->place];
        return ET_OK;
    }
    uint32_t expected = (uint32_t)(features->column_count - targets_before(features, features->column_count));
    if (table->column_count == expected) {
        int before = targets_before(features, feature->place);
        *out = targets_before(features, feature->place + 1) == before
                   ? &table->columns[feature->place - before]
                   : NULL;
        return ET_OK;
    }
    return et_fail(
        err, ET_INVALID,
        "%s has no header, so it needs the training file's %d columns in order, or %u without the "
        "targets, and it has %u; add a header, or set preprocessing.reader.header=true if it has one",
        table->path, features->column_count, expected, table->column_count);
}

/* A name that differs only in style is no match if the training file had it as another column. */
static bool is_another_column(const et_features *features, const et_feature *feature,
                              const et_column *column) {
    if (!strcmp(column->name, feature->column)) return false;
    for (int i = 0; i < features->column_count; i++)
        if (!strcmp(features->columns[i], column->name)) return true;
    return false;
}

et_status et_feature_column(const et_features *features, const et_feature *feature, const et_table *table,
                            bool required, const et_column **out, et_error *err) {
    if (!table->has_header) {
        ET_TRY(find_by_place(features, feature, table, out, err));
    } else {
        *out = et_table_find(table, feature->column);
        if (!*out && required) return et_table_require(table, feature->column, out, err);
        if (*out && is_another_column(features, feature, *out)) *out = NULL;
    }
    if (*out || !required) return ET_OK;
    return et_fail(err, ET_INVALID, "%s has no column '%s'", table->path, feature->column);
}

bool et_cell_is_dropped(const et_feature *feature, const et_column *column, uint32_t row) {
    if (et_cell_is_missing(column, row)) return feature->missing == ET_GAP_DROP;
    return feature->outlier == ET_GAP_DROP && column->numbers &&
           (column->numbers[row] < feature->lowest || column->numbers[row] > feature->highest);
}

static bool can_drop(const et_feature *feature) {
    return feature->missing == ET_GAP_DROP || feature->outlier == ET_GAP_DROP;
}

static et_status drop_for_inputs(const et_features *features, const et_table *table, et_rows *rows,
                                 const char *name, const et_notices *notices, et_error *err) {
    for (int i = 0; i < features->input_count; i++) {
        const et_feature *feature = &features->inputs[i];
        if (!can_drop(feature)) continue;
        const et_column *column;
        ET_TRY(et_feature_column(features, feature, table, true, &column, err));
        uint32_t kept = 0;
        for (uint32_t j = 0; j < rows->count; j++)
            if (!et_cell_is_dropped(feature, column, rows->items[j])) rows->items[kept++] = rows->items[j];
        if (kept < rows->count)
            et_notice(notices, "left out %u of %u %s rows under the drop_row strategy of '%s'",
                      rows->count - kept, rows->count, name, feature->name);
        rows->count = kept;
    }
    return ET_OK;
}

/* `has_target` is [rows->count] and zeroed. */
static et_status drop_for_outputs(const et_features *features, const et_table *table, et_rows *rows,
                                  bool *has_target, const char *name, const et_notices *notices,
                                  et_error *err) {
    for (int i = 0; i < features->output_count; i++) {
        const et_feature *feature = &features->outputs[i];
        const et_column *column;
        ET_TRY(et_feature_column(features, feature, table, true, &column, err));
        uint32_t lacking = 0;
        for (uint32_t j = 0; j < rows->count; j++) {
            bool dropped = et_cell_is_dropped(feature, column, rows->items[j]);
            has_target[j] |= !dropped;
            lacking += dropped;
        }
        if (lacking && features->output_count > 1)
            et_notice(notices, "%u of %u %s rows have no target '%s' and do not count for it", lacking,
                      rows->count, name, feature->name);
    }
    uint32_t kept = 0;
    for (uint32_t j = 0; j < rows->count; j++)
        if (has_target[j]) rows->items[kept++] = rows->items[j];
    if (kept < rows->count)
        et_notice(notices, "left out %u of %u %s rows that have no target", rows->count - kept, rows->count,
                  name);
    rows->count = kept;
    return ET_OK;
}

et_status et_features_drop_rows(const et_features *features, const et_table *table, et_rows *rows,
                                const char *name, const et_notices *notices, et_error *err) {
    ET_TRY(drop_for_inputs(features, table, rows, name, notices, err));
    if (!rows->count) return ET_OK;
    bool *has_target;
    ET_ALLOC(has_target, calloc(rows->count, sizeof *has_target), err);
    et_status status = drop_for_outputs(features, table, rows, has_target, name, notices, err);
    free(has_target);
    return status;
}
