#include "graph/ops/pixel_loss.h"

#include "graph/ops/reference.h"

#include <math.h>

static bool pixel_loss_shape(et_call *call) {
    const et_shape *scores = &call->in[0].shape;
    call->out[0].shape = ET_SHAPE(ET_F32, scores->dims[0] * scores->dims[1], 1);
    call->out[1].shape = *scores;
    return scores->rank == 4 && et_elements(&call->in[1].shape) == et_height(scores) &&
           et_elements(&call->in[2].shape) == scores->dims[0];
}

static double pixel_loss_flops(const et_call *call) {
    return 40 * (double)et_elements(&call->in[0].shape);
}

static double pixel_loss(const float *scores, int64_t count, int32_t target, double weight, float *dscores) {
    double total = et_log_sum_exp(scores, count);
    for (int64_t k = 0; k < count; k++)
        dscores[k] = (float)(weight * (exp(scores[k] - total) - (k == target)));
    return weight * (total - scores[target]);
}

static void pixel_loss_reference(const et_call *call) {
    const float *class_weights = ((const et_pixel_loss_attrs *)call->attrs)->class_weights;
    const float *scores = call->in[0].data, *weights = call->in[2].data;
    const int32_t *classes = call->in[1].data;
    const int64_t *dims = call->in[0].shape.dims;
    float *dscores = memset(call->out[1].data, 0, et_bytes(&call->out[1].shape));
    for (int64_t line = 0; line < dims[0] * dims[1]; line++) {
        double sum = 0;
        for (int64_t i = line * dims[2]; i < (line + 1) * dims[2]; i++) {
            if (classes[i] < 0) continue;
            double weight = (double)weights[line / dims[1]] * (class_weights ? class_weights[classes[i]] : 1);
            sum += pixel_loss(scores + i * dims[3], dims[3], classes[i], weight, dscores + i * dims[3]);
        }
        ((float *)call->out[0].data)[line] = (float)sum;
    }
}

const et_op et_op_pixel_loss = {
    .name = "pixel_loss",
    .attrs_size = sizeof(et_pixel_loss_attrs),
    .input_count = 3,
    .shape = pixel_loss_shape,
    .flops = pixel_loss_flops,
    .reference = pixel_loss_reference,
};
