/* From etude_tune's options to all that a study's trials have in common. */
#ifndef ET_API_STUDY_STUDY_SETUP_H
#define ET_API_STUDY_STUDY_SETUP_H

#include "api/prepare/prepare.h"
#include "train/footprint.h"
#include "tune/link.h"

/* Starts zeroed. et_study_setup_free releases it, also after a failure. */
typedef struct {
    /* A worker's greeting:
     *   folder    the study's
     *   search    the `hyperopt` section, with nothing left open
     *   options   etude_train's, for a trial that no parameter changes
     *   rules     assignments that follow the parameters'
     *   speeds, k_fold, program, validation_rows, test_rows */
    json_t *shared;
    json_t *identity; /* what else the scores depend on */
    uint64_t seed;
    int jobs;
    bool may_mix_precision; /* by the config, or by a parameter */
    size_t room;            /* the memory for all workers of a host, besides the data that they share */
    et_job_memory typical;
} et_study_setup;

/* Checks everything that can be checked before a trial runs, and fills the cache of prepared data. */
et_status et_study_set_up(et_study_setup *setup, const json_t *options, const et_notices *notices,
                          et_error *err);
void et_study_setup_free(et_study_setup *setup);

et_job_memory et_memory_of_job(const et_footprint *footprint);

#endif
