/* Making and adding row-sparse gradients. */
#include "backend/cpu/kernels/marks.h"
#include "graph/ops/tokens.h"

typedef struct {
    float *values;
    uint32_t *marks;
    int64_t width;
    et_range rows; /* this worker's */
} sparse_sum;

INLINE sparse_sum sum_of(et_worker worker, const et_tensor *gradient, const et_tensor *marks) {
    return (sparse_sum){gradient->data, marks->data, et_width(&gradient->shape), own_rows(worker, gradient)};
}

INLINE void add_to_row(const sparse_sum *sum, int64_t row, const float *from, float factor) {
    if (row < sum->rows.begin || row >= sum->rows.end) return;
    float *to = sum->values + row * sum->width;
    bool held = et_mark(sum->marks, row);
    FOR_VECTORS(e, lanes, 0, sum->width, {
        vf before = held ? v_load(to + e, lanes) : v_splat(0);
        v_store(to + e, before + v_load(from + e, lanes) * factor, lanes);
    });
}

KERNEL(scatter) {
    const et_scatter_attrs attrs = *(const et_scatter_attrs *)call->attrs;
    const float *dy = (const float *)call->in[0].data + attrs.first;
    const int32_t *ids = call->in[1].data;
    const sparse_sum sum = sum_of(worker, &call->in[3], &call->in[4]);
    int64_t count = et_token_count(&call->in[1], &call->in[2]), dy_width = et_width(&call->in[0].shape);
    int64_t room = et_elements(&call->in[1].shape) / call->in[1].shape.dims[0];
    if (attrs.start != ET_ONTO_MARKED) set_marks(sum.marks, sum.rows, attrs.start == ET_ONTO_DENSE);
    for (int64_t row = 0; row < count; row++, ids += room, dy += dy_width) {
        if (!attrs.items) add_to_row(&sum, ids[attrs.column], dy, attrs.scale);
        for (int64_t i = 0; attrs.items && i < room && ids[i + 1]; i += 2)
            add_to_row(&sum, ids[i], dy, attrs.scale * (float)ids[i + 1]);
    }
}

KERNEL(add_marked) {
    const float *addend = call->in[0].data;
    const uint32_t *marks = call->in[1].data;
    const sparse_sum sum = sum_of(worker, &call->in[2], &call->in[3]);
    for (int64_t first = sum.rows.begin; first < sum.rows.end; first += ET_MARKS_PER_WORD) {
        for (uint32_t bits = marks[first / ET_MARKS_PER_WORD]; bits; bits &= bits - 1) {
            int64_t row = first + __builtin_ctz(bits);
            if (row < sum.rows.end) add_to_row(&sum, row, addend + row * sum.width, 1);
        }
    }
}

KERNELS(sparse) = {
    {.op = &et_op_scatter, .run = scatter},
    {.op = &et_op_add_marked, .run = add_marked},
    {.op = NULL},
};
