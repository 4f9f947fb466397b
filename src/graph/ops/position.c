/* Position codes. */
#include "graph/ops/position.h"

#include <math.h>

static bool add_positions_shape(et_call *call) {
    const et_shape *x = &call->in[0].shape, *table = &call->in[1].shape;
    call->out[0].shape = *x;
    return table->rank == 2 && et_width(table) == et_width(x) && et_are_offsets(&call->in[2].shape);
}

static double one_per_element(const et_call *call) {
    return (double)et_elements(&call->out[0].shape);
}

static void add_positions_reference(const et_call *call) {
    const et_tensor *offsets = &call->in[2];
    const float *x = call->in[0].data, *table = call->in[1].data;
    float *y = call->out[0].data;
    int64_t width = et_width(&call->in[0].shape), last = call->in[1].shape.dims[0] - 1;
    for (int64_t row = 0; row < et_packed_rows(offsets); row++) {
        for (int64_t step = 0; step < et_row_length(offsets, row); step++) {
            int64_t at = et_row_start(offsets, row) + step, place = ET_MIN(step, last);
            for (int64_t c = 0; c < width; c++)
                y[at * width + c] = x[at * width + c] + table[place * width + c];
        }
    }
    et_clear_spare_steps(&call->out[0], offsets);
}

static void add_positions_gradient(et_graph *graph, const et_node *node, et_value dy, et_value *dx) {
    const et_node *grad =
        ET_NODE(graph, &et_op_add_positions_grad, et_shape_of(graph, node->inputs[1]), dy, node->inputs[2]);
    dx[0] = grad->outputs[0];
    dx[1] = grad->outputs[1];
}

const et_op et_op_add_positions = {
    .name = "add_positions",
    .input_count = 3,
    .shape = add_positions_shape,
    .flops = one_per_element,
    .reference = add_positions_reference,
    .gradient = add_positions_gradient,
};

static bool add_positions_grad_shape(et_call *call) {
    call->out[0].shape = call->in[0].shape;
    call->out[1].shape = *(const et_shape *)call->attrs;
    return et_width(&call->out[0].shape) == et_width(&call->out[1].shape);
}

static void add_positions_grad_reference(const et_call *call) {
    const et_tensor *offsets = &call->in[1];
    const float *dy = call->in[0].data;
    float *dx = call->out[0].data, *dtable = call->out[1].data;
    int64_t width = et_width(&call->in[0].shape), last = call->out[1].shape.dims[0] - 1;
    memset(dtable, 0, et_bytes(&call->out[1].shape));
    for (int64_t row = 0; row < et_packed_rows(offsets); row++) {
        for (int64_t step = 0; step < et_row_length(offsets, row); step++) {
            int64_t at = et_row_start(offsets, row) + step;
            for (int64_t c = 0; c < width; c++) {
                dx[at * width + c] = dy[at * width + c];
                dtable[ET_MIN(step, last) * width + c] += dy[at * width + c];
            }
        }
    }
    et_clear_spare_steps(&call->out[0], offsets);
}

const et_op et_op_add_positions_grad = {
    .name = "add_positions_grad",
    .attrs_size = sizeof(et_shape),
    .input_count = 2,
    .shape = add_positions_grad_shape,
    .flops = one_per_element,
    .reference = add_positions_grad_reference,
};

static bool waves_shape(et_call *call) {
    int64_t places = *(const int64_t *)call->attrs;
    call->out[0].shape = ET_SHAPE(ET_F32, places, et_width(&call->in[0].shape));
    return places > 0;
}

static void waves_reference(const et_call *call) {
    float *table = call->out[0].data;
    int64_t width = et_width(&call->out[0].shape);
    for (int64_t place = 0; place < call->out[0].shape.dims[0]; place++) {
        for (int64_t c = 0; c < width; c++) {
            double angle = (double)place * et_wave_rate(c, width);
            table[place * width + c] = (float)(c % 2 ? cos(angle) : sin(angle));
        }
    }
}

const et_op et_op_waves = {
    .name = "position_waves",
    .attrs_size = sizeof(int64_t),
    .input_count = 1,
    .shape = waves_shape,
    .flops = one_per_element,
    .reference = waves_reference,
};
