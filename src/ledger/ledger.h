/* Where the time went. Exactly one phase runs at any moment, so the phases add up to the wall time. */
#ifndef ET_LEDGER_LEDGER_H
#define ET_LEDGER_LEDGER_H

#include <stdbool.h>

typedef enum {
    ET_PHASE_PREPARATION, /* reading, fitting transforms, building the model and its plans */
    ET_PHASE_INPUT,       /* forming batches */
    ET_PHASE_FORWARD,
    ET_PHASE_BACKWARD,
    ET_PHASE_UPDATE, /* adding shards' gradients, and the optimizer */
    ET_PHASE_COMMUNICATION,
    ET_PHASE_WAITING, /* for other workers */
    ET_PHASE_EVALUATION,
    ET_PHASE_CHECKPOINTS, /* keeping and writing models */
    ET_PHASE_LOGGING,     /* Etude's own listeners: progress, history, TensorBoard */
    ET_PHASE_CALLBACKS,   /* the user's */
    ET_PHASE_COUNT
} et_phase;

enum {
    ET_MAX_CALLBACKS = 32
};

typedef struct {
    double seconds[ET_PHASE_COUNT];
    double callback_seconds[ET_MAX_CALLBACKS]; /* that phase again, by place in the run's list of listeners */
    double since;                              /* when the current phase was entered */
    et_phase current;
    struct et_op_table *ops; /* during a step whose ops are to be timed; otherwise NULL */
} et_ledger;

/* Starts the clock, in the preparation phase. */
void et_ledger_start(et_ledger *ledger);
/* Charges the time since the last switch and enters `phase`. Returns the phase that was left. A NULL ledger
 * records nothing. */
et_phase et_ledger_enter(et_ledger *ledger, et_phase phase);
/* Wall time up to the last switch. */
double et_ledger_total(const et_ledger *ledger);
const char *et_phase_name(et_phase phase);

static inline bool et_phase_is_of_step(et_phase phase) {
    return phase >= ET_PHASE_INPUT && phase <= ET_PHASE_COMMUNICATION;
}

#endif
