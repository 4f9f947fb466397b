/* The two norms differ in the lines that they normalise: columns, or rows. */
#include "graph/ops/norm.h"

#include "graph/ops/activate.h"
#include "graph/ops/resample.h"
#include "graph/packed.h"

#include <math.h>

/* Element i of line l is at l * line_step + i * item_step. */
typedef struct {
    int64_t count, length, line_step, item_step, width;
} lines;

static lines columns_of(const et_shape *x, const et_tensor *offsets) {
    return (lines){et_width(x), offsets->data ? et_packed_steps(offsets) : et_height(x), 1, et_width(x),
                   et_width(x)};
}

static lines rows_of(const et_shape *x) {
    return (lines){et_height(x), et_width(x), et_width(x), 1, et_width(x)};
}

typedef struct {
    double mean, variance;
} moments;

static moments moments_of(const float *x, lines layout, int64_t line) {
    const float *first = x + line * layout.line_step;
    moments result = {0};
    for (int64_t i = 0; i < layout.length; i++) result.mean += first[i * layout.item_step];
    result.mean /= (double)layout.length;
    for (int64_t i = 0; i < layout.length; i++)
        result.variance += pow(first[i * layout.item_step] - result.mean, 2);
    result.variance /= (double)layout.length;
    return result;
}

/* What a line is centred on, and then multiplied by. */
typedef struct {
    double mean, inverse;
} standard;

static standard standard_of(const et_call *call, moments statistics) {
    const et_norm_attrs *attrs = call->attrs;
    return (standard){statistics.mean, 1 / sqrt(statistics.variance + attrs->epsilon)};
}

static standard saved_standard(const float *saved, lines layout, int64_t line) {
    return (standard){saved[line], saved[layout.count + line]};
}

/* Gives it as it was rounded. */
static standard save(const et_call *call, lines layout, int64_t line, standard by) {
    float *saved = call->out[1].data;
    saved[line] = (float)by.mean;
    saved[layout.count + line] = (float)by.inverse;
    return saved_standard(saved, layout, line);
}

static void normalise(const et_call *call, lines layout, int64_t line, standard by, const float *residual) {
    const et_norm_attrs *attrs = call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = call->out[0].data;
    for (int64_t i = 0; i < layout.length; i++) {
        int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
        double value = (x[at] - by.mean) * by.inverse * scale[column] + shift[column];
        if (residual) value += residual[at];
        y[at] = attrs->relu && value < 0 ? 0 : (float)value;
    }
}

/* With a `shift`, the gradient passes only where the norm's result was positive. */
static void normalise_backward(const et_call *call, lines layout, const float *dy, const float *shift) {
    const float *x = call->in[1].data, *scale = call->in[2].data;
    float *dx = call->out[0].data, *dscale = call->out[1].data, *dshift = call->out[2].data;
    for (int64_t column = 0; column < layout.width; column++) dscale[column] = dshift[column] = 0;
    for (int64_t line = 0; line < layout.count; line++) {
        standard by = saved_standard(call->in[3].data, layout, line);
        double total = 0, along = 0; /* the gradient's sum, and its product with the normalised line */
        for (int64_t i = 0; i < layout.length; i++) {
            int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
            double unit = (x[at] - by.mean) * by.inverse;
            dx[at] = shift && unit * scale[column] + shift[column] <= 0 ? 0 : dy[at];
            total += (double)dx[at] * scale[column];
            along += (double)dx[at] * scale[column] * unit;
            dscale[column] += (float)(dx[at] * unit);
            dshift[column] += dx[at];
        }
        for (int64_t i = 0; i < layout.length; i++) {
            int64_t at = line * layout.line_step + i * layout.item_step, column = at % layout.width;
            double unit = (x[at] - by.mean) * by.inverse;
            dx[at] = (float)(by.inverse * ((double)dx[at] * scale[column] -
                                           (total + unit * along) / (double)layout.length));
        }
    }
}

static bool norm_shape(et_call *call) {
    int64_t width = et_width(&call->in[0].shape);
    call->out[0].shape = call->in[0].shape;
    return et_elements(&call->in[1].shape) == width && et_elements(&call->in[2].shape) == width;
}

static bool norm_grad_shape(et_call *call) {
    call->out[0].shape = call->in[1].shape;
    call->out[1].shape = call->out[2].shape = call->in[2].shape;
    return et_same_dims(&call->in[0].shape, &call->in[1].shape);
}

static double norm_flops(const et_call *call) {
    return 8 * (double)et_elements(&call->in[0].shape);
}

/* ---- Batch norm ---- */

enum {
    OFFSETS = 4,
    RESIDUAL
};

static bool residual_norm_shape(et_call *call) {
    const et_shape *residual = &call->in[RESIDUAL].shape;
    return norm_shape(call) && call->in[3].shape.rank &&
           (!residual->rank || et_same_dims(residual, &call->in[0].shape));
}

static void shape_statistics(et_call *call) {
    int64_t width = et_width(&call->in[0].shape);
    call->out[1].shape = ET_SHAPE(ET_F32, 2, width);
    call->out[2].shape = call->out[3].shape = ET_SHAPE(ET_F32, width);
}

static bool batch_norm_shape(et_call *call) {
    shape_statistics(call);
    return residual_norm_shape(call);
}

static void clear_spare_steps(const et_call *call) {
    if (call->in[OFFSETS].data) et_clear_spare_steps(&call->out[0], &call->in[OFFSETS]);
}

/* Fills a column of the three outputs that hold statistics. */
static standard measure(const et_call *call, lines layout, int64_t line) {
    double share = *(const float *)call->in[3].data;
    double unbias = (double)layout.length / (double)ET_MAX(layout.length - 1, 1);
    moments statistics = moments_of(call->in[0].data, layout, line);
    ((float *)call->out[2].data)[line] = (float)(share * statistics.mean);
    ((float *)call->out[3].data)[line] = (float)(share * statistics.variance * unbias);
    return save(call, layout, line, standard_of(call, statistics));
}

static void batch_norm_reference(const et_call *call) {
    lines layout = columns_of(&call->in[0].shape, &call->in[OFFSETS]);
    for (int64_t line = 0; line < layout.count; line++)
        normalise(call, layout, line, measure(call, layout, line), call->in[RESIDUAL].data);
    clear_spare_steps(call);
}

/* Without a residual, x tells where the ReLU was open, so the result need not be kept. */
static void batch_norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_value *in = node->inputs;
    bool relu = ((const et_norm_attrs *)node->attrs)->relu, adds = in[RESIDUAL] != ET_NO_VALUE;
    if (relu && adds)
        dy = ET_APPLY(graph, &et_op_activate_grad, &(et_activate_attrs){.kind = ET_RELU}, dy,
                      node->outputs[0]);
    const et_node *grad = ET_NODE(graph, &et_op_batch_norm_grad, NULL, dy, in[0], in[1], node->outputs[1],
                                  in[OFFSETS], relu && !adds ? in[2] : ET_NO_VALUE);
    memcpy(dx, grad->outputs, 3 * sizeof *dx);
    dx[RESIDUAL] = dy;
}

static bool batch_norm_replay(const et_graph *graph, et_node *copy) {
    (void)graph;
    copy->op = &et_op_batch_norm_replay;
    copy->inputs[3] = copy->outputs[1];
    return copy->inputs[RESIDUAL] == ET_NO_VALUE;
}

const et_op et_op_batch_norm = {
    .name = "batch_norm",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 6,
    .shape = batch_norm_shape,
    .flops = norm_flops,
    .reference = batch_norm_reference,
    .gradient = batch_norm_gradient,
    .replay = batch_norm_replay,
};

static void batch_norm_replay_reference(const et_call *call) {
    lines layout = columns_of(&call->in[0].shape, &call->in[OFFSETS]);
    for (int64_t line = 0; line < layout.count; line++)
        normalise(call, layout, line, saved_standard(call->in[3].data, layout, line), NULL);
    clear_spare_steps(call);
}

const et_op et_op_batch_norm_replay = {
    .name = "batch_norm_replay",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 5,
    .shape = norm_shape,
    .flops = norm_flops,
    .reference = batch_norm_replay_reference,
};

static void batch_norm_frozen_reference(const et_call *call) {
    lines layout = columns_of(&call->in[0].shape, &(et_tensor){0});
    const float *mean = call->in[3].data, *variance = call->in[4].data;
    for (int64_t line = 0; line < layout.count; line++)
        normalise(call, layout, line, standard_of(call, (moments){mean[line], variance[line]}),
                  call->in[RESIDUAL].data);
}

const et_op et_op_batch_norm_frozen = {
    .name = "batch_norm_frozen",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 6,
    .overwrites = ET_INPUT(0),
    .shape = residual_norm_shape,
    .flops = norm_flops,
    .reference = batch_norm_frozen_reference,
};

static void batch_norm_grad_reference(const et_call *call) {
    normalise_backward(call, columns_of(&call->in[0].shape, &call->in[OFFSETS]), call->in[0].data,
                       call->in[5].data);
    clear_spare_steps(call);
}

const et_op et_op_batch_norm_grad = {
    .name = "batch_norm_grad",
    .input_count = 6,
    .overwrites = ET_INPUT(0),
    .shape = norm_grad_shape,
    .flops = norm_flops,
    .reference = batch_norm_grad_reference,
};

/* ---- Batch norm with a pool ---- */

static et_shape halved(const et_shape *x) {
    return ET_SHAPE(ET_F32, x->dims[0], x->dims[1] / 2, x->dims[2] / 2, x->dims[3]);
}

/* The first element of x in a window that the scale makes largest. */
static int64_t winner_of(const et_tensor *x, const float *scale, int64_t window) {
    const int64_t *dims = x->shape.dims, columns = dims[2] / 2, rows = dims[1] / 2;
    const float *values = x->data;
    int64_t channel = window % dims[3], pixel = window / dims[3], line = pixel / columns;
    int64_t corner = (line / rows * dims[1] + line % rows * 2) * dims[2] + pixel % columns * 2;
    int64_t best = corner * dims[3] + channel;
    for (int cell = 1; cell < 4; cell++) {
        int64_t at = (corner + cell / 2 * dims[2] + cell % 2) * dims[3] + channel;
        if (scale[channel] < 0 ? values[at] < values[best] : values[at] > values[best]) best = at;
    }
    return best;
}

static bool pooled_norm_shape(et_call *call) {
    bool fits = norm_shape(call) && call->in[0].shape.rank == 4 && call->in[3].shape.rank;
    call->out[0].shape = halved(&call->in[0].shape);
    shape_statistics(call);
    return fits && et_elements(&call->out[0].shape) > 0;
}

static void pooled_norm_reference(const et_call *call) {
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    lines layout = columns_of(&call->in[0].shape, &(et_tensor){0});
    for (int64_t line = 0; line < layout.count; line++) {
        standard by = measure(call, layout, line);
        for (int64_t i = line; i < et_elements(&call->out[0].shape); i += layout.width) {
            double value =
                (x[winner_of(&call->in[0], scale, i)] - by.mean) * by.inverse * scale[line] + shift[line];
            ((float *)call->out[0].data)[i] = value < 0 ? 0 : (float)value;
        }
    }
}

static void pooled_norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_value *in = node->inputs;
    const et_node *grad =
        ET_NODE(graph, &et_op_pooled_norm_grad, NULL, dy, in[0], in[1], node->outputs[1], in[2]);
    memcpy(dx, grad->outputs, 3 * sizeof *dx);
}

const et_op et_op_pooled_norm = {
    .name = "pooled_norm",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 4,
    .shape = pooled_norm_shape,
    .flops = norm_flops,
    .reference = pooled_norm_reference,
    .gradient = pooled_norm_gradient,
};

static bool pooled_norm_grad_shape(et_call *call) {
    et_shape y = halved(&call->in[1].shape);
    norm_grad_shape(call);
    return et_same_dims(&call->in[0].shape, &y) && call->in[4].shape.rank;
}

/* One channel's gradient. `total` and `along` are the means of what reaches the norm, and of its product with
 * the normalised values. */
typedef struct {
    standard by;
    double scale, total, along;
} channel;

static void write_gradient(const et_call *call, const channel *c, int64_t at, double reached) {
    double unit = (((const float *)call->in[1].data)[at] - c->by.mean) * c->by.inverse;
    ((float *)call->out[0].data)[at] =
        (float)(c->by.inverse * c->scale * (reached - c->total - unit * c->along));
}

/* What the ReLU passes of a window's gradient. Also gives the winner's place and normalised value. */
static double passed(const et_call *call, const channel *c, int64_t window, int64_t *winner, double *unit) {
    const float *x = call->in[1].data, *dy = call->in[0].data, *shift = call->in[4].data;
    *winner = winner_of(&call->in[1], call->in[2].data, window);
    *unit = (x[*winner] - c->by.mean) * c->by.inverse;
    return *unit * c->scale + shift[window % et_width(&call->in[1].shape)] > 0 ? dy[window] : 0;
}

/* A window is written whole at its first pixel, since the result may take the place of x. */
static void unpool_channel(const et_call *call, const channel *c, int64_t column) {
    const int64_t *dims = call->in[1].shape.dims, width = dims[3];
    for (int64_t pixel = 0, window = column, winner; pixel < dims[0] * dims[1] * dims[2]; pixel++) {
        int64_t down = pixel / dims[2] % dims[1], across = pixel % dims[2];
        if (down >= dims[1] / 2 * 2 || across >= dims[2] / 2 * 2) {
            write_gradient(call, c, pixel * width + column, 0);
        } else if (down % 2 == 0 && across % 2 == 0) {
            double reached = passed(call, c, window, &winner, &(double){0});
            for (int cell = 0; cell < 4; cell++) {
                int64_t at = (pixel + cell / 2 * dims[2] + cell % 2) * width + column;
                write_gradient(call, c, at, at == winner ? reached : 0);
            }
            window += width;
        }
    }
}

static void pooled_norm_grad_reference(const et_call *call) {
    const float *scale = call->in[2].data;
    float *dscale = call->out[1].data, *dshift = call->out[2].data;
    lines layout = columns_of(&call->in[1].shape, &(et_tensor){0});
    for (int64_t column = 0; column < layout.width; column++) {
        channel c = {saved_standard(call->in[3].data, layout, column), .scale = scale[column]};
        for (int64_t i = column, winner; i < et_elements(&call->in[0].shape); i += layout.width) {
            double unit, reached = passed(call, &c, i, &winner, &unit);
            c.total += reached;
            c.along += reached * unit;
        }
        dscale[column] = (float)c.along;
        dshift[column] = (float)c.total;
        c.total /= (double)layout.length;
        c.along /= (double)layout.length;
        unpool_channel(call, &c, column);
    }
}

const et_op et_op_pooled_norm_grad = {
    .name = "pooled_norm_grad",
    .input_count = 5,
    .overwrites = ET_INPUT(1),
    .shape = pooled_norm_grad_shape,
    .flops = norm_flops,
    .reference = pooled_norm_grad_reference,
};

/* ---- Layer norm ---- */

static bool layer_norm_shape(et_call *call) {
    call->out[1].shape = ET_SHAPE(ET_F32, 2, et_height(&call->in[0].shape));
    return norm_shape(call) && !((const et_norm_attrs *)call->attrs)->relu;
}

static void layer_norm_reference(const et_call *call) {
    lines layout = rows_of(&call->in[0].shape);
    for (int64_t line = 0; line < layout.count; line++) {
        standard by = standard_of(call, moments_of(call->in[0].data, layout, line));
        normalise(call, layout, line, save(call, layout, line, by), NULL);
    }
}

static void layer_norm_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad =
        ET_NODE(graph, &et_op_layer_norm_grad, NULL, dy, node->inputs[0], node->inputs[1], node->outputs[1]);
    memcpy(dx, grad->outputs, 3 * sizeof *dx);
}

const et_op et_op_layer_norm = {
    .name = "layer_norm",
    .attrs_size = sizeof(et_norm_attrs),
    .input_count = 3,
    .shape = layer_norm_shape,
    .flops = norm_flops,
    .reference = layer_norm_reference,
    .gradient = layer_norm_gradient,
};

static void layer_norm_grad_reference(const et_call *call) {
    normalise_backward(call, rows_of(&call->in[0].shape), call->in[0].data, NULL);
}

const et_op et_op_layer_norm_grad = {
    .name = "layer_norm_grad",
    .input_count = 4,
    .overwrites = ET_INPUT(0),
    .shape = norm_grad_shape,
    .flops = norm_flops,
    .reference = layer_norm_grad_reference,
};
