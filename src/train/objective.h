/* One metric of one output, as watched for the best model and for plateaus. */
#ifndef ET_TRAIN_OBJECTIVE_H
#define ET_TRAIN_OBJECTIVE_H

#include "config/config.h"
#include "train/metrics.h"

typedef struct {
    const char *output; /* lent by the config */
    const et_metric *metric;
} et_objective;

/* The metric that `section` names under `key`, of the output in `trainer.validation_field`. */
et_status et_objective_of(et_objective *out, const et_config *config, const json_t *section, const char *key,
                          et_error *err);

/* From one split's OUTPUT.METRIC. NaN where it is undefined, or `split` is NULL. */
double et_objective_score(et_objective objective, const json_t *split);

/* Whether `score` beats `best` by more than the share `margin`. Any score beats NaN. */
bool et_improves(et_objective objective, double score, double best, double margin);

#endif
