/* Finds what holds a run back. A cost counts only as far as other work on the machine cannot explain it, and
 * only if it recurs: its largest stretch, which may be warm-up or a suspended process, is left out. */
#ifndef ET_LEDGER_SUSPECTS_H
#define ET_LEDGER_SUSPECTS_H

#include "ledger/timeline.h"

#include <stdbool.h>

/* Starts zeroed. */
typedef struct {
    double seconds;         /* as charged */
    double proven, largest; /* net of lost time: the sum, and its largest part */
    bool reported;
} et_suspect;

/* Adds one stretch, in which it took `seconds`. */
void et_suspect_charge(et_suspect *suspect, double seconds, const et_totals *stretch);
/* For a phase, or with ET_PHASE_CALLBACKS for one callback. `watched` is the sum of the stretches. */
bool et_suspect_is_guilty(const et_suspect *suspect, et_phase phase, const et_totals *watched);
/* What to do about a phase that can be guilty. */
const char *et_remedy_for(et_phase phase);

#endif
