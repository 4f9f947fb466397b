/* Recurrent layers and their gradients. */
#include "graph/ops/recurrent.h"

#include "graph/ops/reference.h"

#include <math.h>

static bool is_absent_or(const et_shape *shape, et_shape wanted) {
    return !shape->rank || et_same_dims(shape, &wanted);
}

static bool recur_shape(et_call *call) {
    const et_recur_attrs *attrs = call->attrs;
    const et_shape *x = &call->in[0].shape, *w = &call->in[1].shape;
    int64_t width = w->dims[0], gates = et_gate_count(attrs->cell);
    et_shape state = ET_SHAPE(ET_F32, et_row_count(&call->in[0], &call->in[2]), width);
    call->out[0].shape = et_with_width(x, width);
    call->out[1].shape = state;
    if (attrs->cell == ET_CELL_LSTM) call->out[2].shape = state;
    if (gates > 1 && !attrs->forward_only) call->out[3].shape = et_with_width(x, (gates + 1) * width);
    return w->rank == 2 && et_width(w) == gates * width && et_width(x) == et_width(w) &&
           et_are_optional_offsets(&call->in[2].shape) && is_absent_or(&call->in[3].shape, state) &&
           is_absent_or(&call->in[4].shape, call->out[2].shape) &&
           is_absent_or(&call->in[5].shape, ET_SHAPE(ET_F32, gates * width));
}

/* A multiply-add for each weight, and about forty operations for each gate. */
static double recur_flops(const et_call *call) {
    const et_shape *w = &call->in[1].shape;
    return (double)et_height(&call->in[0].shape) * (double)et_width(w) * (double)(2 * w->dims[0] + 40);
}

/* An absent tensor is zeros. */
static double element(const et_tensor *tensor, int64_t row, int64_t column) {
    return tensor->data ? ((const float *)tensor->data)[row * et_width(&tensor->shape) + column] : 0;
}

static void put(const et_tensor *tensor, int64_t row, int64_t column, double value) {
    if (tensor->data) ((float *)tensor->data)[row * et_width(&tensor->shape) + column] = (float)value;
}

/* One unit's step. The row's last states are those so far. */
static void advance_unit(const et_call *call, int64_t row, int64_t at, int64_t unit) {
    et_cell_kind kind = ((const et_recur_attrs *)call->attrs)->cell;
    const et_tensor *w = &call->in[1], *hidden = &call->out[1], *cell = &call->out[2];
    int64_t width = w->shape.dims[0], gates = et_gate_count(kind);
    double x[4] = {0}, product[4] = {0}, saved[5] = {0}, state;
    for (int64_t g = 0; g < gates; g++) {
        x[g] = element(&call->in[0], at, g * width + unit);
        product[g] = element(&call->in[5], 0, g * width + unit);
        for (int64_t k = 0; k < width; k++)
            product[g] += element(hidden, row, k) * element(w, k, g * width + unit);
        saved[g] = et_sigmoid(x[g] + product[g]);
    }
    if (kind == ET_CELL_LSTM) {
        saved[2] = tanh(x[2] + product[2]);
        saved[4] = saved[1] * element(cell, row, unit) + saved[0] * saved[2];
        state = saved[3] * tanh(saved[4]);
        put(cell, row, unit, saved[4]);
    } else if (kind == ET_CELL_GRU) {
        saved[2] = tanh(x[2] + saved[0] * product[2]);
        saved[3] = product[2];
        state = (1 - saved[1]) * saved[2] + saved[1] * element(hidden, row, unit);
    } else {
        state = tanh(x[0] + product[0]);
    }
    put(&call->out[0], at, unit, state);
    for (int64_t g = 0; g <= gates; g++) put(&call->out[3], at, g * width + unit, saved[g]);
}

static void recur_reference(const et_call *call) {
    const et_recur_attrs *attrs = call->attrs;
    const et_tensor *offsets = &call->in[2];
    int64_t width = call->in[1].shape.dims[0];
    for (int64_t row = 0; row < et_row_count(&call->in[0], offsets); row++) {
        for (int64_t unit = 0; unit < width; unit++) {
            put(&call->out[1], row, unit, element(&call->in[3], row, unit));
            put(&call->out[2], row, unit, element(&call->in[4], row, unit));
        }
        for (int64_t step = 0; step < et_row_length(offsets, row); step++) {
            int64_t at = et_row_step(offsets, row, step, attrs->reversed);
            for (int64_t unit = 0; unit < width; unit++) advance_unit(call, row, at, unit);
            for (int64_t unit = 0; unit < width; unit++)
                put(&call->out[1], row, unit, element(&call->out[0], at, unit));
        }
    }
    et_clear_any_spare_steps(&call->out[0], offsets);
    et_clear_any_spare_steps(&call->out[3], offsets);
}

static void recur_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_value *in = node->inputs, states = node->outputs[0];
    et_node grad = *ET_NODE(graph, &et_op_recur_grad, node->attrs, dy, in[1], in[2], in[3], in[4], states,
                            node->outputs[3]);
    et_value dproduct = grad.outputs[3] != ET_NO_VALUE ? grad.outputs[3] : grad.outputs[0];
    et_value earlier = ET_APPLY(graph, &et_op_earlier_states, node->attrs, states, in[2], in[3]);
    dx[0] = grad.outputs[0];
    dx[1] = ET_APPLY(graph, &et_op_dense_weight_grad, et_shape_of(graph, in[1]), earlier, dproduct);
    dx[3] = grad.outputs[1];
    dx[4] = grad.outputs[2];
    if (in[5] != ET_NO_VALUE) dx[5] = ET_APPLY(graph, &et_op_sum_rows, et_shape_of(graph, in[5]), dproduct);
}

const et_op et_op_recur = {
    .name = "recur",
    .attrs_size = sizeof(et_recur_attrs),
    .input_count = 6,
    .shape = recur_shape,
    .flops = recur_flops,
    .reference = recur_reference,
    .gradient = recur_gradient,
};

static bool recur_grad_shape(et_call *call) {
    et_cell_kind kind = ((const et_recur_attrs *)call->attrs)->cell;
    const et_shape *dy = &call->in[0].shape;
    call->out[0].shape = et_with_width(dy, et_width(&call->in[1].shape));
    call->out[1].shape = ET_SHAPE(ET_F32, et_row_count(&call->in[0], &call->in[2]), et_width(dy));
    if (kind == ET_CELL_LSTM) call->out[2].shape = call->out[1].shape;
    if (kind == ET_CELL_GRU) call->out[3].shape = call->out[0].shape;
    return et_same_dims(dy, &call->in[5].shape) && (kind == ET_CELL_RNN || call->in[6].shape.rank);
}

/* One unit's step backwards. The gradients of the row's first states are those so far, less the product's
 * part. `before` is the step before, or negative. */
static void retreat_unit(const et_call *call, int64_t row, int64_t at, int64_t before, int64_t unit) {
    et_cell_kind kind = ((const et_recur_attrs *)call->attrs)->cell;
    const et_tensor *states = &call->in[5], *saved = &call->in[6];
    int64_t width = et_width(&states->shape), gates = et_gate_count(kind);
    double dh = element(&call->in[0], at, unit) + element(&call->out[1], row, unit), s[5] = {0}, dx[4] = {0};
    for (int64_t g = 0; g <= gates; g++) s[g] = element(saved, at, g * width + unit);
    if (kind == ET_CELL_LSTM) {
        double earlier =
            before < 0 ? element(&call->in[4], row, unit) : element(saved, before, 4 * width + unit);
        double squashed = tanh(s[4]);
        double dc = element(&call->out[2], row, unit) + dh * s[3] * (1 - squashed * squashed);
        dx[0] = dc * s[2] * s[0] * (1 - s[0]);
        dx[1] = dc * earlier * s[1] * (1 - s[1]);
        dx[2] = dc * s[0] * (1 - s[2] * s[2]);
        dx[3] = dh * squashed * s[3] * (1 - s[3]);
        put(&call->out[2], row, unit, dc * s[1]);
    } else if (kind == ET_CELL_GRU) {
        double earlier = before < 0 ? element(&call->in[3], row, unit) : element(states, before, unit);
        dx[2] = dh * (1 - s[1]) * (1 - s[2] * s[2]);
        dx[1] = dh * (earlier - s[2]) * s[1] * (1 - s[1]);
        dx[0] = dx[2] * s[3] * s[0] * (1 - s[0]);
    } else {
        dx[0] = dh * (1 - pow(element(states, at, unit), 2));
    }
    put(&call->out[1], row, unit, kind == ET_CELL_GRU ? dh * s[1] : 0);
    for (int64_t g = 0; g < gates; g++) {
        put(&call->out[0], at, g * width + unit, dx[g]);
        put(&call->out[3], at, g * width + unit, g == 2 ? dx[g] * s[0] : dx[g]);
    }
}

static void recur_grad_reference(const et_call *call) {
    const et_recur_attrs *attrs = call->attrs;
    const et_tensor *w = &call->in[1], *offsets = &call->in[2];
    const et_tensor *dproduct = &call->out[attrs->cell == ET_CELL_GRU ? 3 : 0];
    int64_t width = w->shape.dims[0];
    for (int64_t row = 0; row < et_row_count(&call->in[0], offsets); row++) {
        for (int64_t unit = 0; unit < width; unit++) {
            put(&call->out[1], row, unit, 0);
            put(&call->out[2], row, unit, 0);
        }
        for (int64_t step = et_row_length(offsets, row) - 1; step >= 0; step--) {
            int64_t at = et_row_step(offsets, row, step, attrs->reversed);
            int64_t before = step ? et_row_step(offsets, row, step - 1, attrs->reversed) : -1;
            for (int64_t unit = 0; unit < width; unit++) retreat_unit(call, row, at, before, unit);
            for (int64_t unit = 0; unit < width; unit++) {
                double sum = element(&call->out[1], row, unit);
                for (int64_t n = 0; n < et_width(&w->shape); n++)
                    sum += element(dproduct, at, n) * element(w, unit, n);
                put(&call->out[1], row, unit, sum);
            }
        }
    }
    for (int o = 1; o <= 2 && !call->in[3].data && !call->in[4].data; o++)
        if (call->out[o].data) memset(call->out[o].data, 0, et_bytes(&call->out[o].shape));
    et_clear_any_spare_steps(&call->out[0], offsets);
    et_clear_any_spare_steps(&call->out[3], offsets);
}

const et_op et_op_recur_grad = {
    .name = "recur_grad",
    .attrs_size = sizeof(et_recur_attrs),
    .input_count = 7,
    .shape = recur_grad_shape,
    .flops = recur_flops,
    .reference = recur_grad_reference,
};

static bool earlier_states_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    return et_are_optional_offsets(&call->in[1].shape);
}

static void earlier_states_reference(const et_call *call) {
    bool reversed = ((const et_recur_attrs *)call->attrs)->reversed;
    const et_tensor *states = &call->in[0], *offsets = &call->in[1];
    for (int64_t row = 0; row < et_row_count(states, offsets); row++)
        for (int64_t step = 0; step < et_row_length(offsets, row); step++)
            for (int64_t unit = 0; unit < et_width(&states->shape); unit++)
                put(&call->out[0], et_row_step(offsets, row, step, reversed), unit,
                    step ? element(states, et_row_step(offsets, row, step - 1, reversed), unit)
                         : element(&call->in[2], row, unit));
    et_clear_any_spare_steps(&call->out[0], offsets);
}

const et_op et_op_earlier_states = {
    .name = "recur_earlier_states",
    .attrs_size = sizeof(et_recur_attrs),
    .input_count = 3,
    .shape = earlier_states_shape,
    .reference = earlier_states_reference,
};
