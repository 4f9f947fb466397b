#include "graph/ops/loss.h"

#include "graph/ops/reference.h"

#include <math.h>

static bool loss_shape(et_call *call) {
    const et_loss_attrs *attrs = call->attrs;
    const et_shape *scores = &call->in[0].shape, *targets = &call->in[1].shape;
    int64_t batch = scores->dims[0];
    bool classes = attrs->kind == ET_LOSS_SOFTMAX;
    call->out[0].shape = ET_SHAPE(ET_F32, batch, 1);
    call->out[1].shape = *scores;
    return targets->dtype == (classes ? ET_I32 : ET_F32) &&
           et_elements(targets) == batch * (classes ? 1 : et_width(scores)) &&
           et_elements(&call->in[2].shape) == batch;
}

static double loss_flops(const et_call *call) {
    return 40 * (double)et_elements(&call->in[0].shape);
}

double et_focal_loss(double cross_entropy, double focus, double *slope) {
    double miss = -expm1(-cross_entropy), factor = focus == 0 ? 1 : pow(fmax(miss, 0), focus);
    *slope = miss > 0 ? factor * (1 + focus * (1 - miss) * cross_entropy / miss) : factor;
    return factor * cross_entropy;
}

static double logistic_loss(double score, double target, double focus, double *slope) {
    double loss = et_focal_loss(fmax(score, 0) + log1p(exp(-fabs(score))) - score * target, focus, slope);
    *slope *= et_sigmoid(score) - target;
    return loss;
}

double et_value_loss(const et_loss_attrs *attrs, double score, double target, double *slope) {
    double error = score - target, clamped = fmin(fmax(error, -attrs->delta), attrs->delta);
    switch (attrs->kind) {
    case ET_LOSS_SQUARED: *slope = 2 * error; return error * error;
    case ET_LOSS_ABSOLUTE: *slope = (error > 0) - (error < 0); return fabs(error);
    case ET_LOSS_HUBER: *slope = clamped; return clamped * (error - clamped / 2);
    default: return logistic_loss(score, target, attrs->focus, slope);
    }
}

/* Each gives one member's loss for one row, and writes its gradient times `weight`. */
static double values_loss(const et_loss_attrs *attrs, const float *scores, const float *targets,
                          int64_t width, double weight, float *dscores) {
    double sum = 0;
    for (int64_t n = 0; n < width; n++) {
        double slope;
        sum += et_value_loss(attrs, scores[n], targets[n], &slope);
        dscores[n] = (float)(weight * slope / (double)width);
    }
    return sum / (double)width;
}

static double class_loss(double focus, const float *scores, int32_t target, int64_t width, double weight,
                         float *dscores) {
    double total = et_log_sum_exp(scores, width);
    double slope, loss = et_focal_loss(total - scores[target], focus, &slope);
    for (int64_t n = 0; n < width; n++)
        dscores[n] = (float)(weight * slope * (exp(scores[n] - total) - (n == target)));
    return loss;
}

static void loss_reference(const et_call *call) {
    const et_loss_attrs *attrs = call->attrs;
    const et_shape *shape = &call->in[0].shape;
    const float *scores = call->in[0].data, *weights = call->in[2].data;
    float *losses = call->out[0].data, *dscores = call->out[1].data;
    int64_t members = et_height(shape) / shape->dims[0], width = et_width(shape);
    for (int64_t row = 0; row < shape->dims[0]; row++) {
        double weight = weights[row] / (double)members, sum = 0;
        for (int64_t m = 0; m < members; m++, scores += width, dscores += width) {
            if (attrs->kind == ET_LOSS_SOFTMAX)
                sum += class_loss(attrs->focus, scores, ((const int32_t *)call->in[1].data)[row], width,
                                  weight, dscores);
            else
                sum += values_loss(attrs, scores, (const float *)call->in[1].data + row * width, width,
                                   weight, dscores);
        }
        losses[row] = (float)(weight * sum);
    }
}

const et_op et_op_loss = {
    .name = "loss",
    .attrs_size = sizeof(et_loss_attrs),
    .input_count = 3,
    .shape = loss_shape,
    .flops = loss_flops,
    .reference = loss_reference,
};
