/* Passes over a whole graph. Like the builder, they leave their errors in the graph's status. */
#ifndef ET_GRAPH_PASSES_H
#define ET_GRAPH_PASSES_H

#include "graph/graph.h"
#include "graph/op.h"

/* Reverse-mode differentiation. `gradients` has an entry for each value that the graph holds now. On entry it
 * holds the seeds, such as a loss's gradient for its predictions; on return, every value's gradient, or
 * ET_NO_VALUE. Gradients that nobody outputs cost nothing, since pruning removes them. */
void et_graph_differentiate(et_graph *graph, et_value *gradients);

/* Removes the nodes whose results are never used. */
void et_graph_prune(et_graph *graph);

/* Lets each op absorb the only reader of its output. Expects a pruned graph. */
void et_graph_fuse(et_graph *graph);

/* Has the backward pass compute large, cheap values again (see `replay`), so that they are not kept for it.
 */
void et_graph_recompute(et_graph *graph, size_t least_bytes);

/* Cuts the forward pass into segments, and keeps little more than what passes between them. The backward pass
 * runs each again, with the same bits. */
void et_graph_checkpoint(et_graph *graph);

/* The passes that every model's graph goes through, in order. */
void et_graph_optimise(et_graph *graph);

/* The calls that stay in float32. Zeroed, it spares none. */
typedef struct {
    bool (*spares)(const void *user, const et_op *op, const et_call *call);
    const void *user;
} et_exemption;

/* Mixed precision: rounds the operands of matrix products to bfloat16, each once. They are stored as
 * `stored`: ET_BF16, or ET_F32 to get the same rounding on a processor without the type. */
void et_graph_narrow(et_graph *graph, et_dtype stored, et_exemption exemption);

#endif
