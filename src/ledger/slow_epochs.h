/* Finds the epochs that took much longer than their neighbours, and says why. */
#ifndef ET_LEDGER_SLOW_EPOCHS_H
#define ET_LEDGER_SLOW_EPOCHS_H

#include "ledger/timeline.h"

#include <stdbool.h>

typedef struct {
    int64_t epoch;
    double seconds, typical_seconds;
    bool lost;      /* other work took the processor */
    et_phase phase; /* or else this grew most */
    double growth;  /* of that cause, in seconds */
} et_slow_epoch;

enum {
    ET_EPOCH_NEIGHBOURS = 2, /* on each side */
    ET_EPOCH_WINDOW = 2 * ET_EPOCH_NEIGHBOURS + 1,
    ET_MOST_SLOW_EPOCHS = 5
};

/* Starts zeroed. */
typedef struct {
    et_totals recent[ET_EPOCH_WINDOW];
    int64_t seen, first_number;
    et_slow_epoch slowest[ET_MOST_SLOW_EPOCHS]; /* in order of time */
    int count;
} et_slow_epochs;

/* The first epoch that is added holds the warm-up, or is the rest of a resumed one, and is never judged. */
void et_slow_epochs_add(et_slow_epochs *epochs, int64_t number, const et_totals *epoch);
/* Judges the last ones, which were waiting for neighbours. */
void et_slow_epochs_finish(et_slow_epochs *epochs);

#endif
