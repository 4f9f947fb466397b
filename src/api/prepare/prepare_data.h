/* The stages of a preparation that touch its data, in their order. Private to prepare.c and prepare_config.c.
 */
#ifndef ET_API_PREPARE_PREPARE_DATA_H
#define ET_API_PREPARE_PREPARE_DATA_H

#include "api/prepare/prepare.h"
#include "train/recipe.h"

/* Opens the table of a split that has files of its own, unless it is open. */
et_status et_open_split(et_preparation *work, et_split split, const json_t *options,
                        const et_notices *notices, et_error *err);
/* NULL for a split without a table of its own. */
const char *et_split_digest(const et_preparation *work, et_split split);

/* Gives each split its rows. */
et_status et_choose_splits(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err);
/* That and fitting the features, unless a recycled preparation has done the same already. `*key` is the
 * `features_key` to be. */
et_status et_split_and_fit(et_preparation *work, et_recipe *recipe, const json_t *options, uint64_t *key,
                           const et_notices *notices, et_error *err);
/* Gives each split its source, and drops the rows that the features cannot use. */
et_status et_bind_splits(et_preparation *work, const et_notices *notices, et_error *err);
et_status et_check_split_images(et_preparation *work, const json_t *options, et_error *err);

/* All that was made from the tables; and the tables themselves. */
void et_release_data(et_preparation *work);
void et_release_tables(et_preparation *work);

#endif
