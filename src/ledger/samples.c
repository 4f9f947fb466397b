#include "ledger/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void et_samples_add(et_samples *samples, double seconds, double work) {
    samples->seconds += seconds;
    samples->work += work;
    if (samples->count++ % ((int64_t)1 << samples->halvings) != 0) return;
    if (samples->kept == ET_KEPT_SAMPLES) {
        samples->kept /= 2;
        samples->halvings++;
        for (int i = 0; i < samples->kept; i++) samples->paces[i] = samples->paces[2 * i];
    }
    samples->paces[samples->kept++] = (float)(seconds / work);
}

static int ascending(const void *a, const void *b) {
    float first = *(const float *)a, second = *(const float *)b;
    return (first > second) - (first < second);
}

et_timing et_samples_timing(const et_samples *samples) {
    const int too_few = 4;
    int kept = samples->kept;
    if (kept == 0) return (et_timing){.noise = 1};
    float sorted[ET_KEPT_SAMPLES];
    memcpy(sorted, samples->paces, sizeof sorted);
    qsort(sorted, (size_t)kept, sizeof *sorted, ascending);
    /* The neighbours in rank that the true quantile lies between, by three binomial deviations. */
    int rank = kept / 10, reach = (int)ceil(0.9 * sqrt(kept));
    double quiet = sorted[rank], count = (double)samples->count;
    double work = samples->work / count, median = (sorted[(kept - 1) / 2] + sorted[kept / 2]) / 2;
    et_timing timing = {samples->seconds / count, median * work, quiet * work, 1};
    if (kept > too_few && quiet > 0)
        timing.noise = (sorted[rank + reach] - sorted[rank > reach ? rank - reach : 0]) / quiet;
    return timing;
}
