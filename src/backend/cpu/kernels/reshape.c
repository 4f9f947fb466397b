/* A reshape copies only into or out of the caller's buffers. */
#include "graph/ops/reshape.h"

#include "backend/cpu/kernels/vector.h"

KERNEL(reshape) {
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    et_range share = et_worker_share(worker, et_elements(&call->in[0].shape), LINE);
    if (x != y) copy_floats(y + share.begin, x + share.begin, share.end - share.begin);
}

KERNELS(reshape) = {{.op = &et_op_reshape, .run = reshape}, {.op = NULL}};
