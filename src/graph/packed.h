/* A batch of sequences is one matrix [T, width] with the rows' steps one after another, and where each row
 * starts, in `offsets` [B + 1]. Every row has a step. T is a capacity: the steps from offsets[B] on are
 * spare.
 *
 * An op that takes offsets never reads a spare step, and writes zeros to those of its outputs. Other ops
 * treat each step alone, so they keep spare values finite and spare gradients zero. */
#ifndef ET_GRAPH_PACKED_H
#define ET_GRAPH_PACKED_H

#include "graph/tensor.h"

static inline bool et_are_offsets(const et_shape *shape) {
    return shape->dtype == ET_I32 && shape->rank == 1 && shape->dims[0] > 1;
}

static inline int64_t et_packed_rows(const et_tensor *offsets) {
    return offsets->shape.dims[0] - 1;
}

static inline int64_t et_packed_steps(const et_tensor *offsets) {
    return ((const int32_t *)offsets->data)[et_packed_rows(offsets)];
}

static inline void et_clear_spare_steps(const et_tensor *values, const et_tensor *offsets) {
    size_t used = (size_t)(et_packed_steps(offsets) * et_width(&values->shape)) * sizeof(float);
    memset((char *)values->data + used, 0, et_bytes(&values->shape) - used);
}

#endif
