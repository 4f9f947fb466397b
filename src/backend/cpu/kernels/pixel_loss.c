/* The loss of masks. Classes are few, so each lane takes a pixel, and scratch has a vector for each class. */
#include "graph/ops/pixel_loss.h"

#include "backend/cpu/kernels/vector.h"

static size_t class_vectors(const et_call *call) {
    return (size_t)et_width(&call->in[0].shape) * LANES;
}

/* Gives the sum of the pixels' losses. */
static float pixels_loss(const et_call *call, int64_t first, int64_t pixels, float image_weight,
                         vf *by_class) {
    const float *class_weights = ((const et_pixel_loss_attrs *)call->attrs)->class_weights;
    const int64_t count = et_width(&call->in[0].shape);
    const float *scores = (const float *)call->in[0].data + first * count;
    const int32_t *classes = (const int32_t *)call->in[1].data + first;
    float *dscores = (float *)call->out[1].data + first * count, loss = 0;
    for (int64_t p = 0; p < pixels; p++)
        for (int64_t k = 0; k < count; k++) by_class[k][p] = scores[p * count + k];
    vf top = by_class[0], total = {0};
    for (int64_t k = 1; k < count; k++) top = v_max(top, by_class[k]);
    for (int64_t k = 0; k < count; k++) total += by_class[k] = v_exp(by_class[k] - top);
    for (int64_t p = 0; p < pixels; p++) {
        int32_t target = ET_MAX(classes[p], 0);
        float weight = classes[p] < 0  ? 0
                       : class_weights ? image_weight * class_weights[target]
                                       : image_weight;
        float factor = weight / total[p];
        for (int64_t k = 0; k < count; k++) dscores[p * count + k] = factor * by_class[k][p];
        dscores[p * count + target] -= weight;
        loss += weight * (logf(total[p]) + (top[p] - scores[p * count + target]));
    }
    return loss;
}

KERNEL(pixel_loss) {
    const int64_t *dims = call->in[0].shape.dims;
    const float *weights = call->in[2].data;
    et_range share = et_worker_share(worker, dims[0] * dims[1], 1);
    memset(scratch, 0, class_vectors(call) * sizeof(float));
    for (int64_t line = share.begin; line < share.end; line++) {
        float sum = 0;
        FOR_VECTORS(i, lanes, line * dims[2], (line + 1) * dims[2],
                    { sum += pixels_loss(call, i, lanes, weights[line / dims[1]], (vf *)scratch); });
        ((float *)call->out[0].data)[line] = sum;
    }
}

KERNELS(pixel_loss) = {{.op = &et_op_pixel_loss, .run = pixel_loss, .scratch_floats = class_vectors},
                       {.op = NULL}};
