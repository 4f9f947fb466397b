#include "graph/ops/distance.h"

#include <math.h>

/* The steps are transformers', in its precision, since some distances lie on a bucket's very edge. */
static int64_t bucket_of(const et_bucket_attrs *attrs, int64_t distance) {
    int64_t count = attrs->causal ? attrs->buckets : attrs->buckets / 2, exact = count / 2;
    int64_t first = !attrs->causal && distance < 0 ? count : 0;
    distance = ET_MAX(distance, attrs->causal ? 0 : -distance);
    if (distance < exact) return first + distance;
    float share = logf((float)distance / (float)exact) / (float)log((double)attrs->reach / (double)exact);
    return first + ET_MIN(exact + (int64_t)(share * (float)(count - exact)), count - 1);
}

static bool bias_shape(et_call *call) {
    const et_bucket_attrs *attrs = call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, et_width(&call->in[0].shape), 2 * attrs->reach + 1);
    return et_buckets_fit(attrs) && et_height(&call->in[0].shape) == attrs->buckets;
}

static void bias_reference(const et_call *call) {
    const et_bucket_attrs *attrs = call->attrs;
    const float *table = call->in[0].data;
    float *bias = call->out[0].data;
    int64_t heads = et_width(&call->in[0].shape), distances = et_width(&call->out[0].shape);
    for (int64_t at = 0; at < distances; at++) {
        const float *row = table + bucket_of(attrs, at - attrs->reach) * heads;
        for (int64_t head = 0; head < heads; head++) bias[head * distances + at] = row[head];
    }
}

static void bias_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    dx[0] = ET_APPLY(graph, &et_op_distance_bias_grad, node->attrs, dy);
}

const et_op et_op_distance_bias = {
    .name = "distance_bias",
    .attrs_size = sizeof(et_bucket_attrs),
    .input_count = 1,
    .shape = bias_shape,
    .reference = bias_reference,
    .gradient = bias_gradient,
};

static bool bias_grad_shape(et_call *call) {
    const et_bucket_attrs *attrs = call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, attrs->buckets, et_height(&call->in[0].shape));
    return et_buckets_fit(attrs) && et_width(&call->in[0].shape) == 2 * attrs->reach + 1;
}

static void bias_grad_reference(const et_call *call) {
    const et_bucket_attrs *attrs = call->attrs;
    const float *dbias = call->in[0].data;
    float *dtable = memset(call->out[0].data, 0, et_bytes(&call->out[0].shape));
    int64_t heads = et_width(&call->out[0].shape), distances = et_width(&call->in[0].shape);
    for (int64_t at = 0; at < distances; at++) {
        float *row = dtable + bucket_of(attrs, at - attrs->reach) * heads;
        for (int64_t head = 0; head < heads; head++) row[head] += dbias[head * distances + at];
    }
}

const et_op et_op_distance_bias_grad = {
    .name = "distance_bias_grad",
    .attrs_size = sizeof(et_bucket_attrs),
    .input_count = 1,
    .shape = bias_grad_shape,
    .reference = bias_grad_reference,
};
