/* A graph whose inputs lie in one slot, and whose results go to another. */
#ifndef ET_TESTS_BACKEND_NETWORK_H
#define ET_TESTS_BACKEND_NETWORK_H

#include "backend/backend.h"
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

/* Takes the graph and the device, and gives the size of the arena. Every step is shared by the whole team. */
static inline size_t run_network(et_graph *graph, et_device *device, void (*fill)(void *user, char *host),
                                 float *results, size_t bytes) {
    et_error err;
    et_plan *plan;
    et_buffer *slots[ET_MAX_SLOTS] = {0};
    assert_ok(et_plan_new(&plan, device, graph, &err));
    for (int n = 0; n < plan->step_count; n++) plan->steps[n].threads = device->info.threads;
    assert_ok(et_buffer_new(&slots[SLOT_GIVEN], device, bytes, &err));
    assert_ok(et_buffer_new(&slots[SLOT_RESULTS], device, bytes, &err));
    et_buffer_fill(slots[SLOT_GIVEN], fill, NULL);
    assert_ok(et_plan_run(plan, slots, NULL, &err));
    et_buffer_read(slots[SLOT_RESULTS], 0, results, bytes);
    size_t arena = plan->slot_bytes[ET_SLOT_ARENA];
    et_buffer_free(slots[SLOT_GIVEN]);
    et_buffer_free(slots[SLOT_RESULTS]);
    et_plan_free(plan);
    et_device_free(device);
    return arena;
}

#endif
