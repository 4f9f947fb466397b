/* Any sweep, as a matrix product. The inputs of each output, its patch, are gathered for a few pixels at a
 * time and never leave the cache. */
#ifndef ET_KERNELS_PATCHES_H
#define ET_KERNELS_PATCHES_H

#include "backend/cpu/kernels/sweep.h"

INLINE int64_t patch_weights_floats(const sweep *s) {
    return sweep_depth(s) * round_up(s->filters, TILE_WIDTH);
}

/* Each of these two does the worker's share. All of the weights must be packed before the sweep starts. */
#define pack_patch_weights ISA(et_pack_patch_weights)
void pack_patch_weights(const sweep *s, et_worker worker, float *packed);
#define sweep_by_patches ISA(et_sweep_by_patches)
void sweep_by_patches(const sweep *s, const float *packed, et_worker worker, float *scratch);
#define patches_scratch ISA(et_patches_scratch)
size_t patches_scratch(const sweep *s);

/* Places are pixels, and rows are terms. */
#define patches_gradient_layout ISA(et_patches_gradient_layout)
gradient_layout patches_gradient_layout(const sweep *s);
#define gradient_by_patches ISA(et_gradient_by_patches)
void gradient_by_patches(const sweep *s, const gradient_job *job, float *scratch);

#endif
