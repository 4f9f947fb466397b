/* The rows of an op whose offsets are optional. Without them each row is one step, as when text is generated.
 */
#ifndef ET_GRAPH_OPS_STEPS_H
#define ET_GRAPH_OPS_STEPS_H

#include "graph/packed.h"

static inline bool et_are_optional_offsets(const et_shape *shape) {
    return !shape->rank || et_are_offsets(shape);
}

static inline int64_t et_row_count(const et_tensor *values, const et_tensor *offsets) {
    return offsets->shape.rank ? et_packed_rows(offsets) : et_height(&values->shape);
}

static inline int64_t et_row_start(const et_tensor *offsets, int64_t row) {
    return offsets->data ? ((const int32_t *)offsets->data)[row] : row;
}

static inline int64_t et_row_length(const et_tensor *offsets, int64_t row) {
    return et_row_start(offsets, row + 1) - et_row_start(offsets, row);
}

/* Where a row is after `step` steps from its start, or from its end. */
static inline int64_t et_row_step(const et_tensor *offsets, int64_t row, int64_t step, bool reversed) {
    return reversed ? et_row_start(offsets, row + 1) - 1 - step : et_row_start(offsets, row) + step;
}

/* Either tensor may be absent. */
static inline void et_clear_any_spare_steps(const et_tensor *values, const et_tensor *offsets) {
    if (values->data && offsets->data) et_clear_spare_steps(values, offsets);
}

#endif
