#include "ledger/suspects.h"

#include <math.h>

typedef struct {
    double share;            /* of the time, from which it is worth a warning */
    double seconds_per_step; /* and below which nothing can be gained */
    const char *remedy;      /* NULL for a phase that is never at fault */
} rule;

static const rule rules[ET_PHASE_COUNT] = {
    [ET_PHASE_INPUT] =
        {0.25, 5e-4,
         "Keep the data on a faster disk, store images at the size that the model takes, or give the "
         "run more cores; `etude profile --input-only` times the input alone"},
    [ET_PHASE_COMMUNICATION] = {0.4, 0, "Raise trainer.batch_size, or use fewer workers or a faster network"},
    [ET_PHASE_EVALUATION] = {0.5, 0,
                             "Evaluate less often (trainer.steps_per_checkpoint), on fewer rows, or with "
                             "trainer.evaluate_test_set and trainer.evaluate_training_set off"},
    [ET_PHASE_CHECKPOINTS] =
        {0.25, 0,
         "Save less often (trainer.steps_per_checkpoint, trainer.checkpoints_per_epoch), or "
         "put the run's folder on a faster disk"},
    [ET_PHASE_LOGGING] =
        {0.25, 1e-4,
         "Put the run's folder on a faster disk, or use --quiet if standard error is read slowly"},
    [ET_PHASE_CALLBACKS] = {0.25, 0, "Have it listen to fewer events, or hand its work to another thread"},
};

void et_suspect_charge(et_suspect *suspect, double seconds, const et_totals *stretch) {
    double proven = fmax(0, seconds - stretch->lost_seconds);
    suspect->seconds += seconds;
    suspect->proven += proven;
    suspect->largest = fmax(suspect->largest, proven);
}

bool et_suspect_is_guilty(const et_suspect *suspect, et_phase phase, const et_totals *watched) {
    const double least_seconds = 1;
    double recurring = suspect->proven - suspect->largest;
    return rules[phase].remedy && suspect->proven >= least_seconds && recurring >= least_seconds / 2 &&
           recurring >= rules[phase].share * (watched->time - suspect->largest) &&
           recurring >= rules[phase].seconds_per_step * (double)watched->steps;
}

const char *et_remedy_for(et_phase phase) {
    return rules[phase].remedy;
}
