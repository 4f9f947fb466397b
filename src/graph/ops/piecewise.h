/* Piecewise-linear embeddings of many number columns. The attrs are et_columns. */
#ifndef ET_GRAPH_OPS_PIECEWISE_H
#define ET_GRAPH_OPS_PIECEWISE_H

#include "graph/ops/embed.h"

/* (position [B, C], steps [sum of sizes, E], bias [C, E], missing [C, E], value? [B, C], slope? [C, E])
 * -> [B, C * E]. A position is a bin's index plus the fraction of that bin, or negative for a missing value.
 * The result is bias + the steps of the bins passed + that fraction of the next + value * slope. */
extern const et_op et_op_piecewise;
/* (dy, position, value?) -> dsteps, dbias, dmissing, dslope */
extern const et_op et_op_piecewise_grad;

#endif
