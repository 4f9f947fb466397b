/* Linked into a copy of the command, which the environment can then alter.
 *
 *   SLOW_PRODUCT     the forward product of combiner.fc.1 takes so many per cent longer
 *   NO_TENSORBOARD   no event files are written
 */
#include "backend/backend.h"
#include "base/machine.h"
#include "graph/ops.h"
#include "report/tensorboard.h"

#include <stdlib.h>

__typeof__(et_plan_new) __real_et_plan_new, __wrap_et_plan_new;
__typeof__(et_tensorboard_callback) __real_et_tensorboard_callback, __wrap_et_tensorboard_callback;

static et_kernel *product;
static double slowness;

static void slow_product(const et_call *call, et_worker worker, float *scratch) {
    double start = et_now();
    product(call, worker, scratch);
    double end = start + (et_now() - start) * slowness;
    while (et_now() < end) continue;
}

et_status __wrap_et_plan_new(et_plan **out, et_device *device, et_graph *graph, et_error *err) {
    ET_TRY(__real_et_plan_new(out, device, graph, err));
    const char *percent = getenv("SLOW_PRODUCT");
    for (et_step *step = (*out)->steps; percent && step < (*out)->steps + (*out)->step_count; step++) {
        if (step->node->op != &et_op_dense || strcmp(step->node->layer, "combiner.fc.1") != 0) continue;
        slowness = 1 + strtod(percent, NULL) / 100;
        product = step->kernel;
        step->kernel = slow_product;
    }
    return ET_OK;
}

et_callback __wrap_et_tensorboard_callback(et_tensorboard *board) {
    return getenv("NO_TENSORBOARD") ? (et_callback){0} : __real_et_tensorboard_callback(board);
}
