/* From a command's options to a config, data and a model that are ready for training. */
#ifndef ET_API_PREPARE_H
#define ET_API_PREPARE_H

#include "train/loop.h"

/* data, targets, config, set, seed and threads. */
extern const et_schema et_preparation_options;

/* Starts zeroed. et_preparation_free releases it, also after a failure. */
typedef struct {
    et_pool pool;
    et_config *config;
    et_table *tables[ET_SPLIT_COUNT]; /* the data, and the files of their own that the other splits have */
    et_source *sources[ET_SPLIT_COUNT];
    et_split_files files;
    et_dataset splits[ET_SPLIT_COUNT];
    et_features *features;
    et_model *model;
} et_preparation;

/* Reads and checks the config, then opens the data and infers the features that the config leaves open. */
et_status et_prepare_config(et_preparation *work, const json_t *options, const et_notices *notices,
                            et_error *err);
/* Goes on from there: splits, fits, makes Etude's choices and resolves the config. */
et_status et_prepare_model(et_preparation *work, const json_t *options, const et_notices *notices,
                           et_error *err);
void et_preparation_free(et_preparation *work);

/* Applies each PATH=VALUE of the option `set`. */
et_status et_apply_assignments(et_config *config, const json_t *options, et_error *err);

/* The CPU, with the instruction set capped by ETUDE_ISA. */
et_status et_open_device(et_device **out, int threads, et_error *err);

#endif
