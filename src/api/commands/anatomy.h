/* A run's plans as JSON: their layers, their ops, and what is alive at the peak. */
#ifndef ET_API_COMMANDS_ANATOMY_H
#define ET_API_COMMANDS_ANATOMY_H

#include "train/speed.h"

typedef struct {
    const et_model *model;
    const et_speeds *speeds;
    json_t *result; /* gets `layers`, `ops` and `peak` */
} et_anatomy;

/* An et_onlooker's `look`, for an et_anatomy. */
et_status et_describe_plans(void *anatomy, const et_run_plans *plans, et_error *err);

#endif
