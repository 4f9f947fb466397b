/* A bias has a few thousand values, so the reference is fast enough. */
#include "graph/ops/distance.h"

#include "backend/cpu/kernels/vector.h"

KERNEL(distance_bias) {
    if (worker.index == 0) et_op_distance_bias.reference(call);
}

KERNEL(distance_bias_grad) {
    if (worker.index == 0) et_op_distance_bias_grad.reference(call);
}

KERNELS(distance) = {
    {.op = &et_op_distance_bias, .run = distance_bias},
    {.op = &et_op_distance_bias_grad, .run = distance_bias_grad},
    {.op = NULL},
};
