/* What evaluating and predicting share: a saved model on a device, bound to rows of a file. */
#ifndef ET_API_SCORING_H
#define ET_API_SCORING_H

#include "model/saved.h"
#include "train/evaluator.h"

/* model, data, split, threads, memory_limit and set. */
extern const et_schema et_scoring_options;

/* Starts zeroed. et_scoring_close releases it, also after a failure. */
typedef struct {
    et_pool pool;
    et_shelf shelf; /* owns a split's rows */
    et_saved_model saved;
    et_config *overrides; /* how the file is read */
    et_table *table;
    et_source *source;
    et_rows rows;    /* the whole file's have no items */
    bool whole_file; /* false: the rows are one split of the training file */
    size_t batch_size;
    et_device *device;
    et_executor executor;
} et_scoring;

et_status et_scoring_open(et_scoring *scoring, const json_t *options, bool with_targets,
                          const et_notices *notices, et_error *err);
void et_scoring_close(et_scoring *scoring);

#endif
