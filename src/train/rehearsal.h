/* Times a run's first steps, without starting the run. */
#ifndef ET_TRAIN_REHEARSAL_H
#define ET_TRAIN_REHEARSAL_H

#include "train/loop.h"

typedef struct {
    double gradient, update;
} et_step_time;

/* The median seconds of a run's first steps, taken for about `duration`. It changes the job's weights. */
et_status et_time_steps(et_step_time *out, const et_training *job, double duration, et_error *err);

#endif
