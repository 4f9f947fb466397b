/* What a column appears to hold, judged from all of its cells. */
#ifndef ET_DATA_PROFILE_H
#define ET_DATA_PROFILE_H

#include "data/feature.h"

typedef enum {
    ET_USEFUL,
    ET_ROW_NUMBER, /* counts up from 0 or 1, and is not named as an identifier */
    ET_IDENTIFIER,
    ET_CONSTANT,
    ET_FREE_TEXT,
    ET_DATE,
    ET_MEASURE, /* numbers with a unit in each cell */
    ET_CONTENT_COUNT
} et_content;

typedef struct {
    et_content content;
    et_feature_type type; /* the best fit, even if the column is not useful */
    uint32_t
        whole_values; /* of a target with few whole numbers, which could be classes or amounts; otherwise 0 */
} et_profile;

et_status et_profile_column(const et_table *table, const et_column *column, bool is_target, et_profile *out,
                            et_error *err);

#endif
