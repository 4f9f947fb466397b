#include "graph/ops/vocabulary.h"

#include "graph/ops.h"
#include "graph/ops/reference.h"
#include "graph/packed.h"

#include <math.h>

/* ---- The projection ---- */

static bool transposed_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *table = &call->in[1].shape;
    call->out[0].shape = et_with_width(x, table->dims[0]);
    return table->rank == 2 && et_width(x) == et_width(table) &&
           (!call->in[2].shape.rank || et_elements(&call->in[2].shape) == table->dims[0]);
}

static double transposed_flops(const et_call *call) {
    return et_op_dense_input_grad.flops(call);
}

/* The product is that of a dense layer's input gradient. */
static void transposed_reference(const et_call *call) {
    et_call product = {.in = (et_tensor[3]){call->in[0], call->in[1]}, .out = {call->out[0]}};
    et_op_dense_input_grad.reference(&product);
    const float *bias = call->in[2].data;
    float *y = call->out[0].data;
    for (int64_t i = 0; bias && i < et_elements(&call->out[0].shape); i++)
        y[i] += bias[i % et_width(&call->out[0].shape)];
}

static void transposed_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    et_value x = node->inputs[0], table = node->inputs[1];
    if (node->inputs[2] != ET_NO_VALUE)
        dx[2] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, node->inputs[2]), dy);
    dx[1] = ET_APPLY(graph, &et_op_dense_weight_grad, et_shape_of(graph, table), dy, x);
    dx[0] = ET_APPLY(graph, &et_op_dense, NULL, dy, table);
}

const et_op et_op_dense_transposed = {
    .name = "dense_transposed",
    .input_count = 3,
    .narrows = ET_INPUT(0) | ET_INPUT(1),
    .shape = transposed_shape,
    .flops = transposed_flops,
    .reference = transposed_reference,
    .gradient = transposed_gradient,
};

/* ---- What is made of the scores ---- */

static double softmax_flops(const et_call *call) {
    return 40 * (double)et_elements(&call->in[0].shape);
}

static void find_best(const float *scores, int64_t width, et_best_tokens_attrs wanted, int32_t *ids,
                      float *best) {
    for (int64_t i = 0; i < wanted.count; i++) {
        ids[i] = ET_END_TOKEN;
        best[i] = -INFINITY;
    }
    for (int32_t token = 0; token < width; token++)
        if (wanted.pretrained || token >= ET_FIRST_TOKEN || (token == ET_END_TOKEN && wanted.may_end))
            et_rank_token(token, scores[token], ids, best, wanted.count);
}

static bool has_targets(const et_call *call) {
    const et_shape *scores = &call->in[0].shape, *targets = &call->in[1].shape;
    return et_width(scores) >= ET_FIRST_TOKEN && targets->dtype == ET_I32 &&
           et_elements(targets) == et_height(scores);
}

static bool loss_shape(et_call *call) {
    const et_shape *scores = &call->in[0].shape;
    call->out[0].shape = *scores;
    call->out[1].shape = et_with_width(scores, 1);
    return has_targets(call) && et_elements(&call->in[2].shape) == et_height(scores);
}

static void loss_reference(const et_call *call) {
    const et_token_loss_attrs *attrs = call->attrs;
    const double smoothing = attrs->smoothing;
    const float *scores = call->in[0].data, *weights = call->in[2].data;
    const int32_t *targets = call->in[1].data;
    float *dscores = call->out[0].data, *losses = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t step = 0; step < et_height(&call->in[0].shape); step++, scores += width, dscores += width) {
        losses[step] = 0;
        if (weights[step] == 0 || !et_is_target(targets[step], attrs->pretrained)) {
            memset(dscores, 0, (size_t)width * sizeof *dscores);
            continue;
        }
        double total = et_log_sum_exp(scores, width), loss = 0;
        for (int64_t n = 0; n < width; n++) {
            double wanted = smoothing / (double)width + (1 - smoothing) * (n == targets[step]);
            loss += wanted * (total - scores[n]);
            dscores[n] = (float)(weights[step] * (exp(scores[n] - total) - wanted));
        }
        losses[step] = (float)(weights[step] * loss);
    }
}

const et_op et_op_token_loss = {
    .name = "token_loss",
    .attrs_size = sizeof(et_token_loss_attrs),
    .input_count = 3,
    .overwrites = ET_INPUT(0),
    .shape = loss_shape,
    .flops = softmax_flops,
    .reference = loss_reference,
};

static bool mark_shape(et_call *call) {
    call->out[0].shape = ET_SHAPE(ET_F32, et_packed_rows(&call->in[2]), ET_MARKS);
    const et_best_tokens_attrs *attrs = call->attrs;
    return attrs->count == 1 && has_targets(call) && et_are_offsets(&call->in[2].shape);
}

static void mark_reference(const et_call *call) {
    const int32_t *targets = call->in[1].data, *offsets = call->in[2].data;
    const et_best_tokens_attrs wanted = *(const et_best_tokens_attrs *)call->attrs;
    float *marks = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t row = 0; row < et_packed_rows(&call->in[2]); row++, marks += ET_MARKS) {
        double sums[ET_MARKS] = {0};
        for (int64_t step = offsets[row]; step < offsets[row + 1]; step++) {
            if (!et_is_marked(targets[step], wanted)) continue;
            const float *scores = (const float *)call->in[0].data + step * width;
            int32_t id;
            float best;
            find_best(scores, width, wanted, &id, &best);
            sums[ET_MARK_LOSS] += et_log_sum_exp(scores, width) - scores[targets[step]];
            sums[ET_MARK_RIGHT] += id == targets[step];
            sums[ET_MARK_TARGETS]++;
        }
        for (int i = 0; i < ET_MARKS; i++) marks[i] = (float)sums[i];
    }
}

const et_op et_op_mark_tokens = {
    .name = "mark_tokens",
    .attrs_size = sizeof(et_best_tokens_attrs),
    .input_count = 3,
    .shape = mark_shape,
    .flops = softmax_flops,
    .reference = mark_reference,
};

static bool best_shape(et_call *call) {
    const et_best_tokens_attrs *attrs = call->attrs;
    call->out[0].shape = call->out[1].shape = et_with_width(&call->in[0].shape, attrs->count);
    call->out[0].shape.dtype = ET_I32;
    return attrs->count > 0 && et_width(&call->in[0].shape) >= ET_FIRST_TOKEN;
}

static void best_reference(const et_call *call) {
    const et_best_tokens_attrs *attrs = call->attrs;
    int64_t width = et_width(&call->in[0].shape);
    for (int64_t step = 0; step < et_height(&call->in[0].shape); step++) {
        const float *scores = (const float *)call->in[0].data + step * width;
        float *best = (float *)call->out[1].data + step * attrs->count;
        find_best(scores, width, *attrs, (int32_t *)call->out[0].data + step * attrs->count, best);
        double total = et_log_sum_exp(scores, width);
        for (int64_t i = 0; i < attrs->count; i++) best[i] = (float)(best[i] - total);
    }
}

const et_op et_op_best_tokens = {
    .name = "best_tokens",
    .attrs_size = sizeof(et_best_tokens_attrs),
    .input_count = 1,
    .shape = best_shape,
    .flops = softmax_flops,
    .reference = best_reference,
};
