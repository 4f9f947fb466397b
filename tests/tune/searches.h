/* Studies of plain functions, run by simulated workers. */
#ifndef ET_TESTS_TUNE_SEARCHES_H
#define ET_TESTS_TUNE_SEARCHES_H

#include "config/config.h"
#include "support/check.h"
#include "tune/study.h"

/* `yaml` is the content of a `hyperopt` section, in flow style. */
et_status read_search(json_t **search, const char *yaml, et_error *err);
et_study *open_study(const char *path, const char *yaml, uint64_t seed, int64_t trials);

typedef double objective(const json_t *params, int64_t epoch);

typedef struct {
    objective *score; /* NaN fails the trial */
    int workers;
    uint64_t pace;  /* decides which worker moves next; some are far slower than others */
    int64_t moves;  /* after which the run breaks off; 0: never */
    int64_t epochs; /* that were trained */
    int64_t waits;  /* asks that were answered with a wait */
} simulation;

/* Whether the study finished. A trial without a scheduler takes one epoch. */
bool simulate(et_study *study, simulation *run);
/* Closes the study, and gives its trials. */
json_t *table_of(et_study *study, et_trial_order order);
json_t *search_with(const char *yaml, uint64_t seed, int64_t trials, simulation run);

double param(const json_t *params, const char *name);

#endif
