/* The rows that features cannot use. */
#include "data/fit.h"

static bool looks_ahead(const et_feature *feature) {
    return feature->slides && feature->is_output;
}

bool et_may_drop(const et_feature *feature, const et_cells *cells) {
    return (feature->missing == ET_GAP_DROP && !cells->complete) || feature->outlier == ET_GAP_DROP ||
           looks_ahead(feature);
}

bool et_row_is_dropped(const et_feature *feature, const et_cells *cells, uint32_t row) {
    size_t first = row + looks_ahead(feature),
           end = first + (looks_ahead(feature) ? (size_t)feature->longest : 1);
    if (end > cells->table->rows) return true;
    for (int i = 0; feature->missing == ET_GAP_DROP && !cells->complete && i < cells->count; i++)
        for (size_t at = first; at < end; at++)
            if (et_cell_is_missing(cells->columns[i], (uint32_t)at)) return true;
    const double *numbers = cells->columns[0]->numbers;
    return feature->outlier == ET_GAP_DROP && numbers &&
           (numbers[row] < feature->lowest || numbers[row] > feature->highest);
}

/* A feature that may reject rows. */
typedef struct {
    const et_feature *feature;
    et_cells cells;
    uint32_t rejected;
} judge;

typedef struct {
    const et_features *features;
    judge *judges; /* the inputs first */
    int count;
    et_pool pool;
} panel;

static et_status find_judges(panel *self, const et_table *table, et_error *err) {
    const et_features *features = self->features;
    ET_NEW(&self->pool, self->judges, features->input_count + features->output_count, err);
    for (const et_feature *feature = features->inputs; feature < features->outputs + features->output_count;
         feature++) {
        if (!et_may_drop(feature, &(et_cells){.complete = false})) continue;
        judge *next = &self->judges[self->count];
        next->feature = feature;
        ET_TRY(et_feature_cells(&next->cells, &self->pool, features, feature, table, err));
        self->count += et_may_drop(feature, &next->cells);
    }
    return ET_OK;
}

static bool stays(panel *self, uint32_t row) {
    int lacking = 0;
    for (judge *each = self->judges; each < self->judges + self->count; each++) {
        if (!et_row_is_dropped(each->feature, &each->cells, row)) continue;
        each->rejected++;
        if (!each->feature->is_output) return false;
        lacking++;
    }
    return lacking < self->features->output_count;
}

static void report(const panel *self, uint32_t rows, uint32_t kept, const char *name,
                   const et_notices *notices) {
    for (const judge *each = self->judges; each < self->judges + self->count; each++) {
        if (!each->rejected) continue;
        if (!each->feature->is_output) {
            et_notice(notices, "left out %u of %u %s rows under the drop_row strategy of '%s'",
                      each->rejected, rows, name, each->feature->name);
            rows -= each->rejected;
        } else if (self->features->output_count > 1) {
            et_notice(notices, "%u of %u %s rows have no target '%s' and do not count for it", each->rejected,
                      rows, name, each->feature->name);
        }
    }
    if (kept < rows)
        et_notice(notices, "left out %u of %u %s rows that have no target", rows - kept, rows, name);
}

/* Counts the rows that stay, and lists them if `kept` has items. */
static et_status sift(const et_features *features, const et_table *table, et_rows rows, et_rows *kept,
                      const char *name, const et_notices *notices, et_error *err) {
    panel self = {.features = features};
    et_status status = find_judges(&self, table, err);
    kept->count = rows.count;
    if (status == ET_OK && self.count) {
        kept->count = 0;
        for (uint32_t i = 0; i < rows.count; i++) {
            uint32_t row = et_row_at(rows, i);
            if (!stays(&self, row)) continue;
            if (kept->items) kept->items[kept->count] = row;
            kept->count++;
        }
        report(&self, rows.count, kept->count, name, notices);
    }
    et_pool_free(&self.pool);
    return status;
}

et_status et_features_drop_rows(const et_features *features, const et_table *table, et_rows *rows,
                                const char *name, const et_notices *notices, et_error *err) {
    return sift(features, table, *rows, rows, name, notices, err);
}

et_status et_features_count_usable(const et_features *features, const et_table *table, et_rows rows,
                                   const char *name, const et_notices *notices, uint32_t *usable,
                                   et_error *err) {
    et_rows kept = {0};
    ET_TRY(sift(features, table, rows, &kept, name, notices, err));
    *usable = kept.count;
    return ET_OK;
}
