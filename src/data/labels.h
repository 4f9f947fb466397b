/* Matches the texts of a column to the labels of a binary or category feature. */
#ifndef ET_DATA_LABELS_H
#define ET_DATA_LABELS_H

#include "data/cell.h"
#include "data/feature.h"

#define ET_UNKNOWN_LABEL "<UNK>"

/* Each leaves its result in `scratch`; check `scratch->failed`. */
et_span et_exact_key(const char *text, bool lowercase, et_text *scratch);
/* The same for texts that differ only in letter case, the kind of space, a final full stop or the spelling of
 * a number. */
et_span et_loose_key(const char *text, et_text *scratch);

/* Writes the id of each level. A missing value gets the feature's `fill_id`; a binary feature's third value
 * is refused. */
et_status et_match_labels(const et_feature *feature, const et_table *table, const et_column *column,
                          const et_levels *levels, int32_t *ids, const et_notices *notices, et_error *err);

#endif
