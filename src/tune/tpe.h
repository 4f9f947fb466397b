/* The tree-structured Parzen estimator of a group of parameters that apply together: one density over the
 * best points so far and one over the others, each a mixture of kernels that span the whole group. */
#ifndef ET_TUNE_TPE_H
#define ET_TUNE_TPE_H

#include "tune/space.h"

typedef struct {
    const double *point;
    double loss; /* infinite if the trial failed; NaN if it may not be known yet */
} et_observation;

typedef struct {
    size_t count;    /* kernels, beside the prior, which weighs 1 */
    double *weights; /* [count], 1 on average */
    double *scales;  /* [count]: the weight times the height at the centre, of the numbers alone */
    double *centres; /* [count][size]: a quantile or a choice */
    double *widths;  /* [size]: a number's deviation, or the share that a choice leaves to chance */
} et_mixture;

typedef struct {
    et_pool pool;
    const et_space *space;
    size_t members[ET_MOST_PARAMETERS], size; /* the group's parameters */
    et_mixture good, bad;
} et_tpe;

/* Fits the group of the parameters that have the same conditions as `first`, to the observations in which
 * they apply. Of n, the best gamma sqrt(n) are good, or a fixed share if `gamma` is 0. Free `tpe->pool`
 * afterwards, also after a failure. */
et_status et_tpe_fit(et_tpe *tpe, const et_space *space, size_t first, const et_observation *observations,
                     size_t count, double gamma, et_error *err);
/* Gives each of the group's parameters that has no value one from the good density. */
void et_tpe_draw(const et_tpe *tpe, uint64_t key, double *point);
/* The good density over the bad one. */
double et_tpe_merit(const et_tpe *tpe, const double *point);

#endif
