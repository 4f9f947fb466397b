/* The arithmetic and the memory traffic of a run's steps and epochs. */
#ifndef ET_TRAIN_WORK_H
#define ET_TRAIN_WORK_H

#include "train/footprint.h"
#include "train/trainer.h"

/* Fills all of `out` but its memory, and of `plans` all but the largest, from an allocated trainer. */
et_status et_count_work(et_forecast *out, et_run_plans *plans, const et_trainer *trainer, et_error *err);

#endif
