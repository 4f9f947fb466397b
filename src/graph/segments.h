/* Where to cut a forward pass, so that running its segments again takes the least memory. */
#ifndef ET_GRAPH_SEGMENTS_H
#define ET_GRAPH_SEGMENTS_H

#include "graph/graph.h"

/* For each value, whether the backward pass should compute it again. The graph owns the result, which is NULL
 * once the graph has failed. */
const bool *et_choose_segments(et_graph *graph);

#endif
