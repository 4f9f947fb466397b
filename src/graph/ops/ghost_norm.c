#include "graph/ops/ghost_norm.h"

#include <math.h>

/* One group's part of one column: elements `first`, `first + step` and so on. */
typedef struct {
    int64_t first, end, step;
    double count;
    int64_t saved; /* the index of its mean; the inverse deviation is a step further */
} line;

static line line_of(const et_call *call, int64_t group, int64_t column) {
    int64_t width = et_width(&call->in[0].shape);
    int64_t begin = et_ghost_start(call, group), end = et_ghost_start(call, group + 1);
    return (line){begin * width + column, end * width, width, (double)(end - begin),
                  2 * group * width + column};
}

static bool ghost_norm_shape(et_call *call) {
    int64_t width = et_width(&call->in[0].shape), groups = ((const et_ghost_attrs *)call->attrs)->groups;
    call->out[0].shape = call->in[0].shape;
    call->out[1].shape = ET_SHAPE(ET_F32, groups, 2, width);
    call->out[2].shape = call->out[3].shape = ET_SHAPE(ET_F32, width);
    return groups > 0 && et_height(&call->in[0].shape) >= 2 * groups &&
           et_elements(&call->in[1].shape) == width && et_elements(&call->in[2].shape) == width &&
           call->in[3].shape.rank;
}

static double ghost_norm_flops(const et_call *call) {
    return 8 * (double)et_elements(&call->in[0].shape);
}

static void ghost_norm_reference(const et_call *call) {
    const et_ghost_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = call->out[0].data, *saved = call->out[1].data;
    double row_share = *(const float *)call->in[3].data / (double)et_height(&call->in[0].shape);
    for (int64_t column = 0; column < et_width(&call->in[0].shape); column++) {
        double means = 0, variances = 0;
        for (int64_t group = 0; group < attrs->groups; group++) {
            line own = line_of(call, group, column);
            double mean = 0, squares = 0;
            for (int64_t i = own.first; i < own.end; i += own.step) mean += x[i] / own.count;
            for (int64_t i = own.first; i < own.end; i += own.step) squares += pow(x[i] - mean, 2);
            double inverse = 1 / sqrt(squares / own.count + attrs->epsilon);
            for (int64_t i = own.first; i < own.end; i += own.step)
                y[i] = (float)((x[i] - mean) * inverse * scale[column] + shift[column]);
            saved[own.saved] = (float)mean;
            saved[own.saved + own.step] = (float)inverse;
            means += own.count * mean;
            variances += own.count * squares / (own.count - 1);
        }
        ((float *)call->out[2].data)[column] = (float)(row_share * means);
        ((float *)call->out[3].data)[column] = (float)(row_share * variances);
    }
}

static void ghost_norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad = ET_NODE(graph, &et_op_ghost_norm_grad, node->attrs, dy, node->inputs[0],
                                  node->inputs[1], node->outputs[1]);
    memcpy(dx, grad->outputs, 3 * sizeof *dx);
}

const et_op et_op_ghost_norm = {
    .name = "ghost_norm",
    .attrs_size = sizeof(et_ghost_attrs),
    .input_count = 4,
    .shape = ghost_norm_shape,
    .flops = ghost_norm_flops,
    .reference = ghost_norm_reference,
    .gradient = ghost_norm_gradient,
};

static bool ghost_norm_grad_shape(et_call *call) {
    call->out[0].shape = call->in[1].shape;
    call->out[1].shape = call->out[2].shape = call->in[2].shape;
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static void ghost_norm_grad_reference(const et_call *call) {
    const et_ghost_attrs *attrs = call->attrs;
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    const float *saved = call->in[3].data;
    float *dx = call->out[0].data;
    for (int64_t column = 0; column < et_width(&call->in[0].shape); column++) {
        double dscale = 0, dshift = 0;
        for (int64_t group = 0; group < attrs->groups; group++) {
            line own = line_of(call, group, column);
            double mean = saved[own.saved], inverse = saved[own.saved + own.step], total = 0, along = 0;
            for (int64_t i = own.first; i < own.end; i += own.step) {
                total += dy[i];
                along += dy[i] * (x[i] - mean) * inverse;
            }
            for (int64_t i = own.first; i < own.end; i += own.step)
                dx[i] = (float)(scale[column] * inverse *
                                (dy[i] - (total + (x[i] - mean) * inverse * along) / own.count));
            dscale += along;
            dshift += total;
        }
        ((float *)call->out[1].data)[column] = (float)dscale;
        ((float *)call->out[2].data)[column] = (float)dshift;
    }
}

const et_op et_op_ghost_norm_grad = {
    .name = "ghost_norm_grad",
    .attrs_size = sizeof(et_ghost_attrs),
    .input_count = 4,
    .shape = ghost_norm_grad_shape,
    .flops = ghost_norm_flops,
    .reference = ghost_norm_grad_reference,
};
