/* Proposes points of a space, none of them twice. The grid's parameters take their combinations in turn, and
 * the others are drawn at random or by TPE. */
#ifndef ET_TUNE_SAMPLER_H
#define ET_TUNE_SAMPLER_H

#include "tune/tpe.h"

extern const et_schema et_sampler_schema;

/* Starts zeroed. */
typedef struct {
    const et_space *space;
    const json_t *section;
    uint64_t key;
    uint64_t *tried; /* the points' hashes, rising */
    size_t tried_count;
    int64_t grid_size;               /* 1 without a grid */
    int64_t turn;                    /* combinations that have been taken */
    double grid[ET_MOST_PARAMETERS]; /* the next one; NaN for other parameters */
    bool has_grid, adapts;
    int64_t lag; /* an adaptive proposal does not depend on about this many of the latest trials */
} et_sampler;

/* Borrows the space and the resolved section. */
void et_sampler_open(et_sampler *sampler, const et_space *space, const json_t *section, uint64_t seed);
void et_sampler_close(et_sampler *sampler);

/* The points that the section asks to have tried first. */
size_t et_sampler_first_points(const et_sampler *sampler);

/* Whether the proposal for the trial at `position`, from 0, depends on results. */
bool et_sampler_adapts_at(const et_sampler *sampler, size_t position);

/* The point of the trial at `position`. A proposal that adapts reads an observation for
 * each earlier trial. `*found` is false if every point has been tried. */
et_status et_sampler_propose(et_sampler *sampler, size_t position, const et_observation *observations,
                             double *point, bool *found, et_error *err);
/* Takes in a proposal, also one of an earlier sitting, and the `turn` that followed it. */
et_status et_sampler_remember(et_sampler *sampler, const double *point, int64_t turn, et_error *err);

#endif
