/* Sharing out packed sequences among threads. */
#ifndef ET_KERNELS_STEPS_H
#define ET_KERNELS_STEPS_H

#include "backend/cpu/kernels/vector.h"
#include "graph/packed.h"

/* The rows that start within the worker's share of the steps. */
INLINE et_range share_of_rows(const et_tensor *offsets, et_worker worker) {
    const int32_t *starts = offsets->data;
    et_range steps = et_worker_share(worker, et_packed_steps(offsets), 1), rows = {0, 0};
    while (starts[rows.begin] < steps.begin) rows.begin++;
    for (rows.end = rows.begin; starts[rows.end] < steps.end;) rows.end++;
    return rows;
}

INLINE void clear_floats(float *from, int64_t count) {
    memset(from, 0, (size_t)count * sizeof *from);
}

INLINE void clear_spare_steps(const et_tensor *values, const et_tensor *offsets, et_worker worker) {
    if (worker.index == worker.count - 1) et_clear_spare_steps(values, offsets);
}

#endif
