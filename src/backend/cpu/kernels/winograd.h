/* Sweeps of 3 by 3 taps with stride 1, in a quarter of the multiplications. The outputs are cut into square
 * tiles. Transformed, a tile is a value at each of 36 points (16 for small maps), and the sweep is one matrix
 * product over the channels for each point. */
#ifndef ET_KERNELS_WINOGRAD_H
#define ET_KERNELS_WINOGRAD_H

#include "backend/cpu/kernels/sweep.h"

/* It never depends on the batch, so neither do an image's bits. */
#define suits_winograd ISA(et_suits_winograd)
bool suits_winograd(const sweep *s);

/* Every worker of the team must call it. */
#define sweep_by_winograd ISA(et_sweep_by_winograd)
void sweep_by_winograd(const sweep *s, float *workspace, et_worker worker, float *scratch);
#define winograd_workspace ISA(et_winograd_workspace)
size_t winograd_workspace(const sweep *s);
#define winograd_scratch ISA(et_winograd_scratch)
size_t winograd_scratch(const sweep *s);

/* Places are tiles, and rows are channels. */
#define winograd_gradient_layout ISA(et_winograd_gradient_layout)
gradient_layout winograd_gradient_layout(const sweep *s);
#define gradient_by_winograd ISA(et_gradient_by_winograd)
void gradient_by_winograd(const sweep *s, const gradient_job *job, float *scratch);

#endif
