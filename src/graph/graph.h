/* A graph of ops over write-once values. It knows shapes and places, and holds no data. */
#ifndef ET_GRAPH_GRAPH_H
#define ET_GRAPH_GRAPH_H

#include "base/error.h"
#include "base/pool.h"
#include "graph/tensor.h"

typedef int32_t et_value;
enum {
    ET_NO_VALUE = 0,
    ET_MAX_OUTPUTS = 4
};

/* Where a value lives. The caller of a plan supplies a buffer for each slot from 1 up. */
enum {
    ET_SLOT_ARENA = 0,
    ET_MAX_SLOTS = 8
};
typedef struct {
    int slot;
    size_t offset; /* in bytes; in the arena, the planner chooses it */
} et_place;

typedef struct {
    et_shape shape;
    et_place place;
} et_value_info;

typedef struct et_op et_op;

typedef struct {
    const et_op *op;
    void *attrs; /* the op's own struct, or NULL */
    et_value *inputs;
    int input_count;
    et_value outputs[ET_MAX_OUTPUTS];
    const char *layer; /* the part of the model that it came from */
    bool backward;
} et_node;

/* Building never returns an error. The first one is kept in `status`, and later calls do nothing and give
 * ET_NO_VALUE. */
typedef struct {
    et_pool pool;
    et_value_info *values; /* entry 0 is ET_NO_VALUE, with rank 0 */
    et_node *nodes;        /* in the order in which they run */
    int value_count, node_count;
    const char *layer; /* given to new nodes; must outlive the graph */
    bool backward;     /* given to new nodes */
    et_status status;
    et_error error;
} et_graph;

et_status et_graph_new(et_graph **out, et_error *err);
void et_graph_free(et_graph *graph); /* accepts NULL */
et_status et_graph_status(const et_graph *graph, et_error *err);
/* Records an error, unless the graph has one. */
void et_graph_fail(et_graph *graph, et_status status, const char *format, ...) ET_PRINTF(3, 4);
/* Records a lack of memory if `allocation` is NULL. Gives whether the graph is still without an error. */
bool et_graph_allocated(et_graph *graph, const void *allocation);
/* Zeroed memory that lives as long as the graph. On failure it records the error and gives NULL. */
void *et_graph_alloc(et_graph *graph, size_t count, size_t size);

static inline const et_shape *et_shape_of(const et_graph *graph, et_value value) {
    return &graph->values[value].shape;
}

/* A value that exists before the graph runs: a batch, weights, persistent state. */
et_value et_graph_input(et_graph *graph, et_shape shape, et_place place);
/* Has a computed value written to `place`. Whatever does not lead to such a value, or to an update of
 * persistent state, is pruned. */
void et_graph_output(et_graph *graph, et_value value, et_place place);

/* Adds a node, copying `attrs` and `inputs`. The result is never NULL, and is valid until the next pass. */
const et_node *et_graph_add(et_graph *graph, const et_op *op, const void *attrs, const et_value *inputs,
                            int input_count);

#define ET_NODE(graph, op, attrs, ...)                                                                       \
    et_graph_add(graph, op, attrs, (const et_value[]){__VA_ARGS__},                                          \
                 (int)(sizeof((const et_value[]){__VA_ARGS__}) / sizeof(et_value)))
/* Adds a node and gives its first output. Optional inputs at the end may be left out. */
#define ET_APPLY(graph, op, attrs, ...) (ET_NODE(graph, op, attrs, __VA_ARGS__)->outputs[0])

#endif
