/* Fitted features: their life, and their columns in a table. */
#include "data/feature.h"

#include "data/fit.h"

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

static int place_count(const et_feature *feature) {
    return feature->group ? feature->group_size : 1;
}

static int place_of(const et_feature *feature, int member) {
    return feature->group ? feature->group[member] : feature->place;
}

static bool any_reads(const et_feature *features, int count, int place) {
    for (const et_feature *feature = features; feature < features + count; feature++)
        for (int member = 0; member < place_count(feature); member++)
            if (place_of(feature, member) == place) return true;
    return false;
}

/* How many columns before `place` in the training file hold targets and no input. */
static int targets_before(const et_features *features, int place) {
    int count = 0;
    for (int i = 0; i < features->output_count; i++) {
        const et_feature *output = &features->outputs[i];
        for (int member = 0; member < place_count(output); member++) {
            int own = place_of(output, member);
            count += own < place && !any_reads(features->outputs, i, own) &&
                     !(output->slides && any_reads(features->inputs, features->input_count, own));
        }
    }
    return count;
}

/* The file has the training file's columns, with or without the targets. */
static et_status find_by_place(const et_features *features, int place, const et_table *table,
                               const et_column **out, et_error *err) {
    if (table->column_count == (uint32_t)features->column_count) {
        *out = &table->columns[place];
        return ET_OK;
    }
    uint32_t expected = (uint32_t)(features->column_count - targets_before(features, features->column_count));
    if (table->column_count == expected) {
        int before = targets_before(features, place);
        *out = targets_before(features, place + 1) == before ? &table->columns[place - before] : NULL;
        return ET_OK;
    }
    return et_fail(
        err, ET_INVALID,
        "%s has no header, so it needs the training file's %d columns in order, or %u without the "
        "targets, and it has %u; add a header, or set preprocessing.reader.header=true if it has one",
        table->path, features->column_count, expected, table->column_count);
}

/* A name that differs only in style is no match if the training file had it as another column. */
static bool is_another_column(const et_features *features, const char *name, const et_column *column) {
    if (!strcmp(column->name, name)) return false;
    for (int i = 0; i < features->column_count; i++)
        if (!strcmp(features->columns[i], column->name)) return true;
    return false;
}

static et_status find_column(const et_features *features, int place, const et_table *table,
                             const et_column **out, et_error *err) {
    const char *name = features->columns[place];
    bool lone_array = table->column_count == 1 && et_holds_arrays(table->columns);
    if (lone_array && features->input_count == 1 && !features->inputs->group &&
        features->inputs->place == place) {
        *out = table->columns; /* whatever its file is called, it can only be the one input */
    } else if (!table->has_header) {
        ET_TRY(find_by_place(features, place, table, out, err));
    } else {
        ET_TRY(et_table_require(table, name, out, err));
        if (is_another_column(features, name, *out)) *out = NULL;
    }
    return *out ? ET_OK : et_fail(err, ET_INVALID, "%s has no column '%s'", table->path, name);
}

static et_cells cells_of(const et_table *table, const et_column *const *columns, int count, bool is_group) {
    bool complete = true;
    for (int i = 0; i < count; i++) {
        const et_levels *levels = &columns[i]->levels;
        complete &= !levels->count || !memchr(levels->missing, 1, levels->count);
    }
    return (et_cells){table, columns, count, is_group, complete};
}

et_status et_feature_cells(et_cells *out, et_pool *pool, const et_features *features,
                           const et_feature *feature, const et_table *table, et_error *err) {
    const et_column **columns;
    ET_NEW(pool, columns, place_count(feature), err);
    for (int member = 0; member < place_count(feature); member++)
        ET_TRY(find_column(features, place_of(feature, member), table, &columns[member], err));
    *out = cells_of(table, columns, place_count(feature), feature->group != NULL);
    return ET_OK;
}

/* Each star stands for any text. */
static bool matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = name;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == *name) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

et_status et_named_cells(et_cells *out, et_pool *pool, const et_table *table, const char *name,
                         et_error *err) {
    const et_column *single = et_table_find(table, name), **columns;
    bool is_pattern = strchr(name, '*') && !(single && !strcmp(single->name, name));
    int count = 0;
    for (uint32_t i = 0; is_pattern && i < table->column_count; i++)
        count += matches(name, table->columns[i].name);
    ET_NEW(pool, columns, count + 1, err);
    if (!count) ET_TRY(et_table_require(table, name, columns, err));
    for (uint32_t i = 0, found = 0; found < (uint32_t)count; i++)
        if (matches(name, table->columns[i].name)) columns[found++] = &table->columns[i];
    *out = cells_of(table, columns, ET_MAX(count, 1), count > 0);
    return ET_OK;
}

et_status et_item_cells(et_cells *out, et_pool *pool, const et_config *config, const json_t *item,
                        const et_table *table, et_error *err) {
    const char *key = et_item_column_key(item);
    et_error cause;
    et_status status = et_named_cells(out, pool, table, et_get_text(item, key), &cause);
    if (status == ET_INVALID) return et_config_fail(config, item, key, err, "%s", cause.message);
    return status == ET_OK ? ET_OK : et_fail_memory(err);
}

int et_item_reach(const json_t *item) {
    const json_t *section = et_get(item, "preprocessing");
    return (int)(et_get_int(section, "window_size") + et_get_int(section, "horizon"));
}
