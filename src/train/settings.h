/* The `trainer` section of the config. */
#ifndef ET_TRAIN_SETTINGS_H
#define ET_TRAIN_SETTINGS_H

#include "config/config.h"
#include "data/split.h"

extern const et_schema et_trainer_schema;

/* Judges the resolved section as a whole. */
et_status et_trainer_check(const et_config *config, const et_notices *notices, et_error *err);

/* And against the rows that each split, and an epoch, turned out to have. */
et_status et_trainer_check_rows(const et_config *config, const size_t rows[ET_SPLIT_COUNT], size_t epoch_rows,
                                const et_notices *notices, et_error *err);

/* Accumulation multiplies both the rows and the shards of a step. */
static inline int64_t et_accumulation(const json_t *trainer) {
    return et_get_int(trainer, "gradient_accumulation_steps");
}

static inline int64_t et_shards_per_step(const json_t *trainer) {
    return et_get_int(trainer, "shards") * et_accumulation(trainer);
}

/* For the batch size that the run starts with. */
static inline int64_t et_steps_per_epoch(const json_t *trainer, size_t rows) {
    int64_t per_step = ET_MAX(1, et_get_int(trainer, "batch_size") * et_accumulation(trainer));
    return ((int64_t)rows + per_step - 1) / per_step;
}

/* The run's length, whether `epochs` or `train_steps` gives it. */
static inline double et_planned_epochs(const json_t *trainer, size_t rows) {
    if (!et_is_chosen(trainer, "train_steps")) return et_get_real(trainer, "epochs");
    return et_get_real(trainer, "train_steps") / (double)et_steps_per_epoch(trainer, rows);
}

#endif
