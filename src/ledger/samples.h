/* Timings of one piece of work, in fixed memory however many there are. */
#ifndef ET_LEDGER_SAMPLES_H
#define ET_LEDGER_SAMPLES_H

#include <stdint.h>

enum {
    ET_KEPT_SAMPLES = 128
};

/* Starts zeroed. Those that it keeps are spread evenly over all. */
typedef struct {
    int64_t count;
    double seconds, work; /* of all */
    int kept, halvings;
    float paces[ET_KEPT_SAMPLES]; /* seconds over work, which makes batches of any size alike */
} et_samples;

/* `work` is positive, in any unit. */
void et_samples_add(et_samples *samples, double seconds, double work);

/* Of the mean amount of work. Disturbances only ever add time, so a low quantile repeats best. */
typedef struct {
    double mean_seconds, median_seconds, quiet_seconds;
    double noise; /* how far the quiet time can be off, as a fraction */
} et_timing;

et_timing et_samples_timing(const et_samples *samples);

#endif
