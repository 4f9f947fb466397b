/* Matches the texts of a column to the labels of a binary or category feature. */
#ifndef ET_DATA_LABELS_H
#define ET_DATA_LABELS_H

#include "data/dictionary.h"
#include "data/feature.h"

#define ET_UNKNOWN_LABEL "<UNK>"

/* Each leaves its result in `scratch`; check `scratch->failed`. */
et_span et_exact_key(const char *text, bool lowercase, et_text *scratch);
/* The same for texts that differ only in letter case, the kind of space, a final full stop or the spelling of
 * a number. */
et_span et_loose_key(const char *text, et_text *scratch);

/* Keys, and the label that each stands for: -1 where several labels share one. */
typedef struct {
    et_dictionary keys;
    int32_t *ids;
} et_label_index;

typedef struct {
    const et_feature *feature;
    et_label_index exact, loose;
    et_text scratch;
    et_pool pool;
} et_matcher;

et_status et_matcher_open(et_matcher *self, const et_feature *feature, et_error *err);
void et_matcher_close(et_matcher *self); /* accepts a zeroed one, and one that failed to open */

typedef enum {
    ET_MATCH_KNOWN,
    ET_MATCH_RESPELT,
    ET_MATCH_UNSEEN,
    ET_MATCH_THIRD_VALUE /* of a binary feature */
} et_match;

/* Check `self->scratch.failed`. */
et_match et_match_label(et_matcher *self, const char *text, bool is_missing, int32_t *id);

/* Writes the id of each level. A missing value gets the feature's `fill_id`; a binary feature's third value
 * is refused. */
et_status et_match_labels(const et_feature *feature, const et_table *table, const et_column *column,
                          const et_levels *levels, int32_t *ids, const et_notices *notices, et_error *err);

#endif
