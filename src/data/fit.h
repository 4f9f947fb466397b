/* What the fitting of each feature type shares. */
#ifndef ET_DATA_FIT_H
#define ET_DATA_FIT_H

#include "base/random.h"
#include "data/feature.h"
#include "data/moments.h"

/* Ludwig's strategies that fill, or pick another row. */
#define ET_COMMON_STRATEGIES "fill_with_mode bfill ffill drop_row"
#define ET_STRATEGY_KEY(fallback, fills)                                                                     \
    {                                                                                                        \
        "missing_value_strategy", ET_KEY_CHOICE, 0, fallback, .choices = fills " " ET_COMMON_STRATEGIES,     \
                                                              .help = "What becomes of a missing cell."      \
    }
#define ET_IDLE_FILL_VALUE                                                                                   \
    { "fill_value", "missing_value_strategy!=fill_with_const outlier_strategy!=fill_with_const" }

enum {
    ET_LONGEST_SERIES = 1 << 22, /* steps */
    ET_MOST_SERIES_VALUES = 1 << 28
};

typedef struct et_fitting {
    et_feature *feature;
    const et_config *config;
    const json_t *section; /* the feature's `preprocessing` */
    const et_table *table;
    const et_cells *cells;
    const et_column *column; /* the first of them */
    et_rows rows;
    et_pool *pool;     /* the features' */
    et_shelf *scratch; /* emptied after each feature */
    const et_notices *notices;
    /* Tied inputs share their labels. They form a list, which the one that they are tied to leads. */
    const struct et_fitting *next_tied, *leader; /* the leader's own is NULL */
} et_fitting;

/* Each finds the feature's name, columns, type, role and rules for gaps set, and a sliding series' `longest`.
 */
et_status et_fit_outlier_bounds(const et_fitting *fitting, et_error *err);
et_status et_fit_number(const et_fitting *fitting, int most_bins, et_error *err);
et_status et_fit_binary(const et_fitting *fitting, et_error *err);
et_status et_fit_category(const et_fitting *fitting, et_error *err);
et_status et_fit_vector(const et_fitting *fitting, et_error *err);
et_status et_fit_date(const et_fitting *fitting, et_error *err);
et_status et_fit_set(const et_fitting *fitting, et_error *err);
et_status et_fit_series(const et_fitting *fitting, et_error *err);
et_status et_fit_tokens(const et_fitting *fitting, et_error *err);
/* The tokenizer, letter case and fill value of a set, bag, sequence or text. */
et_status et_fit_token_rules(const et_fitting *fitting, et_error *err);

/* Sets `next_tied` and `leader`. */
void et_link_tied(et_fitting *fittings, const et_features *features);
/* Gives a fitted category, set or bag, and those tied to it, the labels of them all. */
et_status et_share_labels(const et_fitting *fitting, et_error *err);

/* `fittings` has the inputs and then the outputs. */
et_status et_warn_of_leaks(const et_fitting *fittings, int inputs, int outputs, et_error *err);

/* A training row with the column's commonest value, or ET_NO_ROW. */
et_status et_commonest_cell(const et_fitting *fitting, uint32_t *row, et_error *err);
et_status et_keep_reals(et_reals *out, const double *values, size_t count, et_pool *pool, et_error *err);

/* Item `index` of a fixed sample of `size` places out of `total`: one drawn from each equal stretch. */
static inline size_t et_sampled_place(size_t index, size_t size, size_t total) {
    size_t first = index * total / size, end = (index + 1) * total / size;
    return first + et_random_bits(0, index) % (end - first);
}

/* The features' array and pool, with nothing fitted yet. */
et_status et_features_new(et_features **out, size_t inputs, size_t outputs, et_error *err);

/* The column of that name or else, if the name has a star, the group of those that match it. */
et_status et_named_cells(et_cells *out, et_pool *pool, const et_table *table, const char *name,
                         et_error *err);
/* The key that names the columns of an item of a config's list of features. */
static inline const char *et_item_column_key(const json_t *item) {
    return et_get_text(item, "column") ? "column" : "name";
}
/* As et_named_cells, for such an item. */
et_status et_item_cells(et_cells *out, et_pool *pool, const et_config *config, const json_t *item,
                        const et_table *table, et_error *err);
/* Its `window_size` or `horizon`, or 0. */
int et_item_reach(const json_t *item);

/* Whether `drop_row` could reject any row, and whether it rejects this one. For an output, that means that
 * the row has no such target. */
bool et_may_drop(const et_feature *feature, const et_cells *cells);
bool et_row_is_dropped(const et_feature *feature, const et_cells *cells, uint32_t row);

#endif
