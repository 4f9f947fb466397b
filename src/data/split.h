/* Cuts a table into training, validation and test rows: a function of the data, the config and the seed. */
#ifndef ET_DATA_SPLIT_H
#define ET_DATA_SPLIT_H

#include "config/config.h"
#include "data/derived.h"

typedef enum {
    ET_TRAINING,
    ET_VALIDATION,
    ET_TEST,
    ET_SPLIT_COUNT
} et_split;

#define ET_SPLITS "training validation test" /* as a key's choices */

static inline const char *et_split_name(et_split split) {
    static const char *const names[ET_SPLIT_COUNT] = {"training", "validation", "test"};
    return names[split];
}

/* The global `preprocessing` section: `reader`, `split`, `sample_ratio` and `sample_size`. */
extern const et_schema et_preprocessing_schema;

/* The splits that come from files of their own. */
typedef struct {
    bool validation; /* every row of the table trains */
    bool test;       /* only the validation share is cut from the table */
} et_split_files;

/* `config` is resolved. The lists are sorted, disjoint and owned by `shelf`; training is never empty. */
et_status et_split_rows(et_rows out[ET_SPLIT_COUNT], et_shelf *shelf, const et_table *table,
                        const et_config *config, uint64_t seed, et_split_files files, et_error *err);

/* Windows follow a file's order. If the resolved config has any, and a datetime split whose column the table
 * has, this refuses times that fall and warns of times that repeat. */
et_status et_check_time_order(const et_table *table, const et_config *config, const et_notices *notices,
                              et_error *err);

et_status et_all_rows(et_rows *out, et_pool *pool, const et_table *table, et_error *err);

#endif
