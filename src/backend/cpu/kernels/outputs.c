/* Losses and predictions, shared out by rows. */
#include "backend/cpu/kernels/vector.h"

/* Scratch for one row of scores, in whole vectors. */
static size_t scores_scratch(const et_call *call) {
    return (size_t)(2 * round_up(et_width(&call->in[0].shape), LANES));
}

typedef struct {
    float largest, sum;
} softmax_terms;

/* Leaves exp(score - largest) in `powers`, padded with zeros to a whole vector. */
INLINE softmax_terms exponentiate(const float *scores, int64_t width, float *powers) {
    float largest = scores[0];
    for (int64_t n = 1; n < width; n++) largest = scores[n] > largest ? scores[n] : largest;
    vf sum = {0};
    FOR_VECTORS(n, lanes, 0, width, {
        vf power = v_where(v_first(lanes), v_exp(v_load(scores + n, lanes) - largest));
        v_store(powers + n, power, LANES);
        sum += power;
    });
    return (softmax_terms){largest, v_sum(sum)};
}

/* Each gives the sum of the losses at `count` scores, and writes their gradients times `weight`. */
INLINE float class_loss(const float *scores, int64_t count, int32_t target, float weight, float *dscores,
                        float *powers) {
    softmax_terms terms = exponentiate(scores, count, powers);
    float factor = weight / terms.sum;
    FOR_VECTORS(n, lanes, 0, count, {
        vf hit = v_where(v_lane_numbers() == target - (int32_t)n, v_splat(weight));
        v_store(dscores + n, v_load(powers + n, LANES) * factor - hit, lanes);
    });
    return logf(terms.sum) + (terms.largest - scores[target]);
}

/* With `shared`, every score has the same target. */
INLINE float values_loss(et_loss_attrs attrs, const float *scores, int64_t count, const float *targets,
                         bool shared, float weight, float *dscores) {
    vf sum = {0};
    FOR_VECTORS(n, lanes, 0, count, {
        vf score = v_load(scores + n, lanes);
        vf target = shared ? v_splat(*targets) : v_load(targets + n, lanes);
        vf error = score - target;
        vf value = error * error;
        vf slope = 2 * error;
        if (attrs.kind == ET_LOSS_ABSOLUTE) {
            value = v_abs(error);
            slope = v_sign(error);
        } else if (attrs.kind == ET_LOSS_HUBER) {
            slope = v_clamp(error, -attrs.delta, attrs.delta);
            value = slope * (error - 0.5F * slope);
        } else if (attrs.kind == ET_LOSS_LOGISTIC) {
            value = v_softplus(score) - score * target;
            slope = v_sigmoid(score) - target;
        }
        sum += v_where(v_first(lanes), value);
        v_store(dscores + n, slope * weight, lanes);
    });
    return v_sum(sum);
}

/* Turns one cross-entropy, and its gradient, into the focal form. */
static float refocus(float cross_entropy, float focus, float *dscores, int64_t count) {
    double slope, loss = et_focal_loss(cross_entropy, focus, &slope);
    FOR_VECTORS(n, lanes, 0, count,
                { v_store(dscores + n, v_load(dscores + n, lanes) * (float)slope, lanes); });
    return (float)loss;
}

KERNEL(loss) {
    const et_loss_attrs attrs = *(const et_loss_attrs *)call->attrs;
    const et_shape *shape = &call->in[0].shape;
    const float *scores = call->in[0].data, *targets = call->in[1].data, *weights = call->in[2].data;
    const int32_t *classes = call->in[1].data;
    float *losses = call->out[0].data, *dscores = call->out[1].data;
    int64_t width = et_width(shape), span = et_elements(shape) / shape->dims[0], members = span / width;
    bool softmax = attrs.kind == ET_LOSS_SOFTMAX, focal = attrs.focus > 0, single = !softmax && width == 1;
    int64_t run = focal && !softmax ? 1
                  : single          ? span
                                    : width; /* the members of a single value share its vectors */
    float mean = 1 / (float)(softmax ? members : span);
    et_range rows = et_worker_share(worker, shape->dims[0], 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float weight = weights[row] * mean, sum = 0;
        for (int64_t at = row * span; at < (row + 1) * span; at += run) {
            float part = softmax ? class_loss(scores + at, run, classes[row], weight, dscores + at, scratch)
                                 : values_loss(attrs, scores + at, run,
                                               targets + row * width + (run < width ? at % width : 0), single,
                                               weight, dscores + at);
            sum += focal ? refocus(part, attrs.focus, dscores + at, run) : part;
        }
        losses[row] = weight * sum;
    }
}

static void predict_binary(const float *scores, int64_t members, float *probabilities) {
    vf no = {0}, yes = {0};
    FOR_VECTORS(m, lanes, 0, members, {
        no += v_where(v_first(lanes), v_sigmoid(-v_load(scores + m, lanes)));
        yes += v_where(v_first(lanes), v_sigmoid(v_load(scores + m, lanes)));
    });
    probabilities[0] = v_sum(no) / (float)members;
    probabilities[1] = v_sum(yes) / (float)members;
}

static void predict_mean(const float *scores, int64_t members, int64_t width, bool softmax, float *y,
                         float *scratch) {
    int64_t padded = round_up(width, LANES);
    float *sums = scratch + padded;
    memset(sums, 0, (size_t)padded * sizeof *sums);
    for (int64_t m = 0; m < members; m++, scores += width) {
        float factor = softmax ? 1 / exponentiate(scores, width, scratch).sum : 1;
        const float *terms = softmax ? scratch : scores;
        FOR_VECTORS(n, lanes, 0, width, { v_add_to(sums + n, v_load(terms + n, lanes) * factor, LANES); });
    }
    FOR_VECTORS(n, lanes, 0, width, { v_store(y + n, v_load(sums + n, LANES) / (float)members, lanes); });
}

KERNEL(predict) {
    et_link link = *(const et_link *)call->attrs;
    const et_shape *shape = &call->in[0].shape;
    int64_t width = et_width(shape), members = et_height(shape) / shape->dims[0];
    et_range rows = et_worker_share(worker, shape->dims[0], 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *scores = (const float *)call->in[0].data + row * members * width;
        float *y = (float *)call->out[0].data + row * et_width(&call->out[0].shape);
        if (link == ET_LINK_SIGMOID)
            predict_binary(scores, members, y);
        else
            predict_mean(scores, members, width, link == ET_LINK_SOFTMAX, y, scratch);
    }
}

KERNELS(outputs) = {
    {.op = &et_op_predict, .run = predict, .scratch_floats = scores_scratch},
    {.op = &et_op_loss, .run = loss, .scratch_floats = scores_scratch},
    {.op = NULL},
};
