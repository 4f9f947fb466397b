/* How an op describes itself. Passes and back ends ask the descriptor and never switch on the kind of op. */
#ifndef ET_GRAPH_OP_H
#define ET_GRAPH_OP_H

#include "graph/graph.h"

/* A node with its tensors. Before it runs only the shapes are known. */
typedef struct {
    const void *attrs;
    et_tensor *in;
    int input_count;
    et_tensor out[ET_MAX_OUTPUTS];
    float *workspace; /* if the back end's kernel asked for one */
} et_call;

#define ET_INPUT(index) (1U << (index))

struct et_op {
    const char *name;
    size_t attrs_size;
    int input_count;  /* optional ones included; 0 for any number */
    unsigned updates; /* ET_INPUT bits: persistent state that it changes in place */
    unsigned narrows; /* ET_INPUT bits: operands that mixed precision passes as bfloat16 */
    /* ET_INPUT bits: inputs whose memory output 0 may take, if nothing reads them afterwards. */
    unsigned overwrites;
    bool is_view; /* output 0 has the bytes of input 0, so the two may share memory for good */

    /* Sets the shapes in `call->out`. False if the inputs do not fit together. */
    bool (*shape)(et_call *call);
    /* Arithmetic operations, roughly. NULL for an op that only moves data. */
    double (*flops)(const et_call *call);
    /* The share of output 0 that is expected to be zero, which products may skip. NULL for none. */
    double (*zeros)(const et_call *call);
    /* The definition of the op: plain loops in double precision. It also runs where there is no tuned kernel.
     */
    void (*reference)(const et_call *call);
    /* Adds nodes for the gradients of the inputs, given that of output 0. NULL if none passes through. */
    void (*gradient)(et_graph *graph, const et_node *node, et_value dy, et_value *dx);
    /* Takes over the work of `next`, the only reader of its output, if it can. May be NULL. */
    bool (*absorb)(et_node *node, const et_node *next);
    /* Turns a copy of a node into a cheap one that gives output 0 again, bit for bit, if it can. May be NULL.
     */
    bool (*replay)(const et_graph *graph, et_node *copy);
};

/* Fills `call` with the node's attrs and shapes. The inputs are allocated from `pool`. */
et_status et_call_describe(et_call *call, const et_graph *graph, const et_node *node, et_pool *pool,
                           et_error *err);

typedef struct {
    double flops, bytes;
} et_cost;

et_cost et_call_cost(const et_op *op, const et_call *call);

#endif
