/* What happens when a metric stops improving: the rate is cut, or the batch grows. */
#ifndef ET_TRAIN_PLATEAU_H
#define ET_TRAIN_PLATEAU_H

#include "config/config.h"
#include "data/split.h"
#include "train/objective.h"

/* Keys of `trainer.learning_rate_scheduler`, and of `trainer`. */
extern const et_schema et_rate_cut_schema, et_batch_growth_schema;

typedef struct {
    int64_t most_triggers; /* 0: the rule is off */
    int64_t patience;
    double factor;
    et_objective objective;
    et_split split;
    double margin;   /* the share by which a score must beat the best */
    bool waits_more; /* it triggers when patience is exceeded, not when it is reached */
} et_plateau_rule;

/* Each reads a resolved config. */
et_status et_rate_cut_rule(et_plateau_rule *out, const et_config *config, et_error *err);
et_status et_batch_growth_rule(et_plateau_rule *out, const et_config *config, et_error *err);

typedef struct {
    double best; /* NaN before the first score */
    int64_t stale, triggers;
} et_plateau;

/* Takes one evaluation's score, which may be NaN. Returns whether the rule triggers. */
bool et_plateau_observe(et_plateau *plateau, const et_plateau_rule *rule, double score);

#endif
