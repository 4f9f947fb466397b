/* A graph whose inputs lie in one slot, and whose results go to another. */
#ifndef ET_TESTS_BACKEND_NETWORK_H
#define ET_TESTS_BACKEND_NETWORK_H

#include "graph/planner.h"
#include "support/devices.h"

enum {
    SLOT_GIVEN = 1,
    SLOT_RESULTS
};

typedef struct {
    et_graph *graph;
    size_t used[ET_MAX_SLOTS];
} network;

static inline network new_network(void) {
    et_error err;
    network net = {0};
    assert_ok(et_graph_new(&net.graph, &err));
    return net;
}

static inline et_place next_place(network *net, int slot, const et_shape *shape) {
    et_place place = {slot, net->used[slot]};
    net->used[slot] += et_align(et_bytes(shape));
    return place;
}

static inline et_value given(network *net, et_shape shape) {
    return et_graph_input(net->graph, shape, next_place(net, SLOT_GIVEN, &shape));
}

static inline void deliver(network *net, et_value value) {
    et_graph_output(net->graph, value, next_place(net, SLOT_RESULTS, et_shape_of(net->graph, value)));
}

#endif
