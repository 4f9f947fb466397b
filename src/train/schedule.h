/* The learning rate as a function of the step: a warm-up, then a decay. */
#ifndef ET_TRAIN_SCHEDULE_H
#define ET_TRAIN_SCHEDULE_H

#include "config/config.h"

/* The keys of `trainer.learning_rate_scheduler` that shape the curve, for use alone or as an include. */
extern const et_schema et_schedule_schema;

/* Judges a resolved section as a whole, with a notice for each key that the chosen decay does not read. */
et_status et_schedule_check(const et_config *config, const json_t *section, const et_notices *notices,
                            et_error *err);

typedef struct {
    const json_t *section; /* resolved and checked; lent */
    double base_rate;
    double total_steps; /* the horizon */
    double steps_per_evaluation;
    /* Above 1, it multiplies every rate, and the warm-up is Horovod's: from `base_rate`, not from zero. */
    double scale;
} et_schedule;

/* `step` counts from 0 and may lie between whole steps. From the horizon's last step on, the rate holds. */
double et_schedule_rate(const et_schedule *schedule, double step);

#endif
