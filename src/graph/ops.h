/* The ops that nearly every model has. Each op is declared in a header under ops/, with its inputs and
 * outputs: B is the batch, `...` any leading dims, and `?` marks an optional input. */
#ifndef ET_GRAPH_OPS_H
#define ET_GRAPH_OPS_H

#include "graph/ops/activate.h"
#include "graph/ops/adjust.h"
#include "graph/ops/dense.h"
#include "graph/ops/embed.h"
#include "graph/ops/layout.h"
#include "graph/ops/loss.h"
#include "graph/ops/members.h"
#include "graph/ops/norm.h"
#include "graph/ops/piecewise.h"

#endif
