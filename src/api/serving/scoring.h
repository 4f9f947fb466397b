/* What evaluating and predicting share: a saved model or ensemble, bound to rows of a file. */
#ifndef ET_API_SERVING_SCORING_H
#define ET_API_SERVING_SCORING_H

#include "api/serving/blend.h"

/* model, set, threads and memory_limit; and those with data and split. */
extern const et_schema et_model_options, et_scoring_options;

/* Starts zeroed. et_scoring_close releases it, also after a failure. */
typedef struct {
    et_pool pool;
    et_shelf shelf; /* owns a split's rows */
    et_blend blend;
    const et_saved_model *saved; /* its first member */
    et_table *table;
    const et_source *source; /* that member's */
    et_rows rows;            /* the whole file's have no items */
    bool whole_file;         /* false: the rows are one split of the training file */
} et_scoring;

et_status et_scoring_open(et_scoring *scoring, const json_t *options, bool with_targets,
                          const et_notices *notices, et_error *err);
void et_scoring_close(et_scoring *scoring);

#endif
