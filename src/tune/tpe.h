/* The tree-structured Parzen estimator: one density over the best points so far and one over the others, each
 * a mixture of kernels that span all parameters at once. */
#ifndef ET_TUNE_TPE_H
#define ET_TUNE_TPE_H

#include "tune/space.h"

typedef struct {
    const double *point;
    double loss; /* infinite if the trial failed; NaN if it may not be known yet */
} et_observation;

typedef struct {
    size_t count;    /* kernels; the last is the prior */
    double *weights; /* [count], with a sum of 1 */
    double *centres; /* [count][parameters]: a quantile or a choice; NaN where the kernel is flat */
    double *heights; /* [count][parameters]: the logarithm of a number's density at the centre */
    double *widths;  /* [parameters]: a number's deviation, or the share that a choice leaves to chance */
} et_mixture;

typedef struct {
    et_pool pool;
    const et_space *space;
    et_mixture good, bad;
} et_tpe;

/* The `good` observations of least loss make one density. Reorders the observations. Free `tpe->pool`
 * afterwards, also after a failure. */
et_status et_tpe_fit(et_tpe *tpe, const et_space *space, et_observation *observations, size_t count,
                     size_t good, et_error *err);
/* Gives each parameter that has no value one from the good density. */
void et_tpe_draw(const et_tpe *tpe, uint64_t key, double *point);
/* The logarithm of the good density over the bad one. */
double et_tpe_merit(const et_tpe *tpe, const double *point);

#endif
