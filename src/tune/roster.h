/* A study's trials and brackets in memory, and which of their results a proposal may depend on. */
#ifndef ET_TUNE_ROSTER_H
#define ET_TUNE_ROSTER_H

#include "tune/sampler.h"
#include "tune/scheduler.h"

/* Starts zeroed. */
typedef struct {
    et_pool pool;
    et_space space;
    et_sampler sampler;
    et_scheduler scheduler;
    et_record *records;           /* trial 1 first */
    et_observation *observations; /* room for one of each */
    size_t count;
    et_bracket *brackets;
    size_t bracket_count;
    int64_t clock;
} et_roster;

/* Borrows `search`. */
et_status et_roster_open(et_roster *roster, const json_t *search, uint64_t seed, et_error *err);
void et_roster_close(et_roster *roster); /* also after a failure */

/* The bracket that takes the next trial, or NULL if that trial will open one. */
et_bracket *et_roster_open_bracket(const et_roster *roster);
/* Adds a waiting trial. A bracket that it fills is sealed. */
et_status et_roster_add(et_roster *roster, const double *point, int64_t turn, et_error *err);
/* Takes in a finite loss at an epoch after `record->epochs`. */
et_status et_roster_tell(et_roster *roster, et_record *record, int64_t epoch, double loss, bool *go_on,
                         et_error *err);

/* Fills `observations` for the next proposal. False if a result that belongs among them is not in yet. */
bool et_roster_observe(et_roster *roster);

#endif
