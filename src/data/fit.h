/* What the fitting of each feature type shares. */
#ifndef ET_DATA_FIT_H
#define ET_DATA_FIT_H

#include "data/feature.h"

/* Ludwig's strategies that fill, or pick another row. */
#define ET_COMMON_STRATEGIES "fill_with_mode bfill ffill drop_row"

typedef struct {
    et_feature *feature;
    const et_config *config;
    const json_t *section; /* the feature's `preprocessing` */
    const et_table *table;
    const et_column *column;
    et_rows rows;
    et_pool *pool;    /* the features' */
    et_pool *scratch; /* emptied after each feature */
    const et_notices *notices;
} et_fitting;

/* Each finds `name`, `column`, `type`, `is_output`, `missing` and `outlier` set in the feature. */
et_status et_fit_outlier_bounds(const et_fitting *fitting, et_error *err);
et_status et_fit_number(const et_fitting *fitting, int most_bins, et_error *err);
et_status et_fit_binary(const et_fitting *fitting, et_error *err);
et_status et_fit_category(const et_fitting *fitting, et_error *err);
et_status et_fit_vector(const et_fitting *fitting, et_error *err);

/* The features' array and pool, with nothing fitted yet. */
et_status et_features_new(et_features **out, size_t inputs, size_t outputs, et_error *err);

/* Whether `drop_row` rejects this cell. For an output, that means that the row has no such target. */
bool et_cell_is_dropped(const et_feature *feature, const et_column *column, uint32_t row);

#endif
