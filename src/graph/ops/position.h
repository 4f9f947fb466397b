/* Codes that tell a step where it is in its row (graph/packed.h). */
#ifndef ET_GRAPH_OPS_POSITION_H
#define ET_GRAPH_OPS_POSITION_H

#include "graph/ops.h"
#include "graph/ops/steps.h"

#include <math.h>

/* (x [T, D], table [L, D], offsets) -> x + table[the step's place in its row]. Places beyond the table take
 * its last code. */
extern const et_op et_op_add_positions;
/* (dy, offsets) -> dx, dtable. The attrs are the table's et_shape. */
extern const et_op et_op_add_positions_grad;

/* (x [..., D]) -> [L, D]: sin and cos of place / 10000^(2 i / D), in columns 2 i and 2 i + 1. Only the width
 * of x matters. The attrs are L, an int64_t. */
extern const et_op et_op_waves;

static inline double et_wave_rate(int64_t column, int64_t width) {
    return pow(10000, -(double)(column - column % 2) / (double)width);
}

#endif
