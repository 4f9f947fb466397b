#include "train/speed.h"

#include "base/machine.h"
#include "graph/ops.h"

#include <math.h>

enum {
    SLOT_IN = 1,
    SLOT_OUT,
    ROWS = 128,
    WIDTH = 256,
    STREAMED_FLOATS = 1 << 18, /* beyond a core's own caches, with their sums */
    SMALL_OPS = 64
};

static et_value operand(et_graph *graph, et_shape shape) {
    return et_graph_input(graph, shape, (et_place){SLOT_IN, 0});
}

static et_value multiply(et_graph *graph) {
    return ET_APPLY(graph, &et_op_dense, NULL, operand(graph, ET_SHAPE(ET_F32, ROWS, WIDTH)),
                    operand(graph, ET_SHAPE(ET_F32, WIDTH, WIDTH)));
}

static et_value stream(et_graph *graph) {
    et_value values = operand(graph, ET_SHAPE(ET_F32, STREAMED_FLOATS));
    return ET_APPLY(graph, &et_op_activate, &(et_activate_attrs){.kind = ET_RELU}, values);
}

static et_value idle(et_graph *graph) {
    et_value sum = operand(graph, ET_SHAPE(ET_F32, 1));
    for (int i = 0; i < SMALL_OPS; i++) sum = ET_APPLY(graph, &et_op_add, NULL, sum, sum);
    return sum;
}

/* The best of several runs: other work on the machine only ever adds time. */
static et_status time_graph(double *seconds, et_device *device, et_value (*build)(et_graph *),
                            et_buffer *const slots[ET_MAX_SLOTS], et_error *err) {
    const int runs = 20;
    et_graph *graph;
    et_plan *plan;
    ET_TRY(et_graph_new(&graph, err));
    et_graph_output(graph, build(graph), (et_place){SLOT_OUT, 0});
    ET_TRY(et_plan_new(&plan, device, graph, err));
    et_status status = ET_OK;
    *seconds = INFINITY;
    for (int i = 0; i < runs && status == ET_OK; i++) {
        double start = et_now();
        status = et_plan_run(plan, slots, NULL, err);
        *seconds = fmax(fmin(*seconds, et_now() - start), 1e-9);
    }
    et_plan_free(plan);
    return status;
}

/* A product would skip zeros. */
static void fill_operand(void *user, char *host) {
    (void)user;
    for (int i = 0; i < WIDTH * WIDTH; i++) ((float *)host)[i] = 1;
}

static et_status measure(et_speeds *out, et_device *device, et_buffer **slots, et_error *err) {
    double product, pass, small_ops;
    ET_TRY(et_buffer_new(&slots[SLOT_IN], device, STREAMED_FLOATS * sizeof(float), err));
    ET_TRY(et_buffer_new(&slots[SLOT_OUT], device, STREAMED_FLOATS * sizeof(float), err));
    et_buffer_fill(slots[SLOT_IN], fill_operand, NULL);
    ET_TRY(time_graph(&product, device, multiply, slots, err));
    ET_TRY(time_graph(&pass, device, stream, slots, err));
    ET_TRY(time_graph(&small_ops, device, idle, slots, err));
    *out = (et_speeds){2.0 * ROWS * WIDTH * WIDTH / product, 2.0 * STREAMED_FLOATS * sizeof(float) / pass,
                       small_ops / SMALL_OPS};
    return ET_OK;
}

et_status et_calibrate(et_speeds *out, et_device *device, et_error *err) {
    et_buffer *slots[ET_MAX_SLOTS] = {0};
    et_status status = measure(out, device, slots, err);
    et_buffer_free(slots[SLOT_IN]);
    et_buffer_free(slots[SLOT_OUT]);
    return status;
}
