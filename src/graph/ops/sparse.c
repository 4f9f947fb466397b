#include "graph/ops/sparse.h"

#include "graph/ops/tokens.h"

bool et_marks_fit(const et_tensor *gradient, const et_tensor *marks) {
    et_shape wanted = et_marks_shape(et_height(&gradient->shape));
    return !marks->shape.rank || (marks->shape.dtype == ET_I32 && et_same_dims(&marks->shape, &wanted));
}

bool et_is_held(const et_tensor *gradient, const et_tensor *marks, int64_t element) {
    return !marks->data || et_is_marked(marks->data, element / et_width(&gradient->shape));
}

double et_gradient_at(const et_tensor *gradient, const et_tensor *marks, int64_t element) {
    return et_is_held(gradient, marks, element) ? ((const float *)gradient->data)[element] : 0;
}

static void add_to_row(const et_tensor *gradient, uint32_t *marks, int64_t row, const float *from,
                       float factor) {
    int64_t width = et_width(&gradient->shape);
    float *to = (float *)gradient->data + row * width;
    if (!et_mark(marks, row)) memset(to, 0, (size_t)width * sizeof *to);
    for (int64_t e = 0; e < width; e++) to[e] += factor * from[e];
}

static bool scatter_shape(et_call *call) {
    const et_scatter_attrs *attrs = call->attrs;
    const et_shape *dy = &call->in[0].shape, *ids = &call->in[1].shape;
    return ids->dtype == ET_I32 && ids->dims[0] == et_height(dy) &&
           attrs->column < et_elements(ids) / ids->dims[0] &&
           attrs->first + et_width(&call->in[3].shape) <= et_width(dy) && call->in[4].shape.rank &&
           et_marks_fit(&call->in[3], &call->in[4]);
}

static void scatter_reference(const et_call *call) {
    const et_scatter_attrs *attrs = call->attrs;
    const et_tensor *gradient = &call->in[3];
    uint32_t *marks = call->in[4].data;
    int64_t room = et_elements(&call->in[1].shape) / call->in[1].shape.dims[0];
    if (attrs->start != ET_ONTO_MARKED)
        memset(marks, attrs->start == ET_ONTO_DENSE ? 0xff : 0, et_bytes(&call->in[4].shape));
    for (int64_t row = 0; row < et_token_count(&call->in[1], &call->in[2]); row++) {
        const float *dy = (const float *)call->in[0].data + row * et_width(&call->in[0].shape) + attrs->first;
        const int32_t *ids = (const int32_t *)call->in[1].data + row * room;
        if (!attrs->items) add_to_row(gradient, marks, ids[attrs->column], dy, attrs->scale);
        for (int64_t i = 0; attrs->items && i < room && ids[i + 1]; i += 2)
            add_to_row(gradient, marks, ids[i], dy, attrs->scale * (float)ids[i + 1]);
    }
}

const et_op et_op_scatter = {
    .name = "scatter",
    .attrs_size = sizeof(et_scatter_attrs),
    .input_count = 5,
    .updates = ET_INPUT(3) | ET_INPUT(4),
    .shape = scatter_shape,
    .reference = scatter_reference,
};

static bool add_marked_shape(et_call *call) {
    return et_same_dims(&call->in[0].shape, &call->in[2].shape) && call->in[1].shape.rank &&
           et_same_dims(&call->in[1].shape, &call->in[3].shape) && et_marks_fit(&call->in[0], &call->in[1]);
}

static void add_marked_reference(const et_call *call) {
    const float *addend = call->in[0].data;
    for (int64_t row = 0; row < et_height(&call->in[0].shape); row++)
        if (et_is_marked(call->in[1].data, row))
            add_to_row(&call->in[2], call->in[3].data, row, addend + row * et_width(&call->in[0].shape), 1);
}

const et_op et_op_add_marked = {
    .name = "add_marked",
    .input_count = 4,
    .updates = ET_INPUT(2) | ET_INPUT(3),
    .shape = add_marked_shape,
    .reference = add_marked_reference,
};
