/* Which rows train, how often and how heavily: folds, balancing and sample weights. */
#ifndef ET_TRAIN_SAMPLING_H
#define ET_TRAIN_SAMPLING_H

#include "data/source.h"
#include "data/split.h"

/* The global `preprocessing` section: the data layer's keys and these. */
extern const et_schema et_sampling_schema;

/* et_split_rows by the resolved config's seed. With `folds`, one fold is the test split, and the others are
 * cut into training and validation rows. */
et_status et_choose_rows(et_rows out[ET_SPLIT_COUNT], et_shelf *shelf, const et_table *table,
                         const et_config *config, et_split_files files, et_error *err);

/* The rows of an epoch: `training`, with a binary target's rarer class repeated or its commoner one thinned
 * if the config asks for that. */
et_status et_balance_rows(et_rows *out, et_pool *pool, const et_config *config, const et_features *features,
                          const et_source *source, et_rows training, const et_notices *notices,
                          et_error *err);

/* A weight for each row number, lent by the table, or NULL if the config names no column of them. */
et_status et_sample_weights(const double **out, const et_config *config, const et_table *table,
                            et_rows training, et_error *err);

typedef struct {
    int number, count; /* counted from 1; a count of 0 means that there are no folds */
} et_fold;

/* Pools the training and validation rows, and validates on one fold of them. The test rows stay apart. */
et_status et_validate_on_fold(et_rows rows[ET_SPLIT_COUNT], et_pool *pool, const et_table *table,
                              const et_config *config, et_fold fold, et_error *err);

#endif
