/* Batch and layer norms. */
#include "cases.h"
#include "graph/ops/resample.h"

#include <math.h>

typedef enum {
    RELU = 1,
    RESIDUAL = 2
} fusion;

static void visit_norm(case_visitor *visitor, operand x, unsigned fused, operand offsets) {
    const et_op *op = visitor->op;
    const et_norm_attrs attrs = {1e-3F, fused & RELU};
    int64_t width = et_width(&x.shape), height = et_height(&x.shape);
    bool by_rows = op == &et_op_layer_norm || op == &et_op_layer_norm_grad;
    bool sharp = (by_rows ? width : height) < 5 || x.content != NORMAL || (attrs.relu && height * width > 18);
    operand line = IN(NORMAL, width), saved = IN(POSITIVE, 2, by_rows ? height : width);
    operand residual = only_if(fused & RESIDUAL, LIKE(NORMAL, x.shape));
    if (by_rows && (fused || offsets.given)) return;
    if (op == &et_op_batch_norm)
        CASE(visitor, &attrs, {x, line, line, IN(POSITIVE, 1), offsets, residual}, sharp);
    else if (op == &et_op_layer_norm)
        CASE(visitor, &attrs, {x, line, line}, sharp);
    else if (op == &et_op_batch_norm_frozen && !offsets.given)
        CASE(visitor, &attrs, .in = {x, line, line, IN(x.content, width), IN(POSITIVE, width), residual});
    else if (op == &et_op_batch_norm_replay)
        CASE(visitor, &attrs, .in = {x, line, line, saved, offsets});
    else if (op != &et_op_batch_norm_frozen && x.content == NORMAL)
        CASE(visitor, .in = {x, x, line, saved, offsets, only_if(attrs.relu, line)});
}

static void with_spare_steps(case_visitor *visitor) {
    enum {
        CAPACITY = 70,
        USED = 43,
        WIDTH = 5
    };
    static const int32_t starts[] = {0, 2, 3, USED};
    float steps[CAPACITY * WIDTH];
    for (int i = 0; i < CAPACITY * WIDTH; i++)
        steps[i] = i < USED * WIDTH ? (float)et_random_normal(1, (uint64_t)i) : NAN;
    for (unsigned fused = 0; fused <= RELU; fused++)
        visit_norm(visitor, (operand){F32(CAPACITY, WIDTH), .given = steps}, fused,
                   (operand){ET_SHAPE(ET_I32, ET_COUNT(starts)), CONSTANT, .given = starts});
}

static void norms(case_visitor *visitor) {
    /* Around vectors, groups of rows and parts, and with more rows than the most parts take at their least.
     */
    static const int64_t sizes[][2] = {{1, 1}, {1, 17}, {9, 1},   {2, 3},   {5, 4},   {6, 5},   {7, 7},
                                       {8, 8}, {3, 9},  {16, 16}, {17, 33}, {33, 64}, {70, 37}, {2100, 2}};
    const operand none = {0};
    for (unsigned i = 0; i < ET_COUNT(sizes); i++) {
        visit_norm(visitor, IN(NORMAL, sizes[i][0], sizes[i][1]), 0, none);
        visit_norm(visitor, IN(NORMAL, sizes[i][0], sizes[i][1]), 1 + i % 3, none);
    }
    visit_norm(visitor, IN(NORMAL, 6, 3), RELU, none);
    visit_norm(visitor, IN(NORMAL, 7, 2), RELU | RESIDUAL, none);
    visit_norm(visitor, IN(NORMAL, 5, 3, 19), 0, none);
    visit_norm(visitor, IN(FAR_FROM_ZERO, 90, 21), 0, none);
    with_spare_steps(visitor);
}

static void visit_pooled_norm(case_visitor *visitor, operand x, bool sharp) {
    const int64_t *dims = x.shape.dims;
    operand line = IN(NORMAL, dims[3]), dy = IN(NORMAL, dims[0], dims[1] / 2, dims[2] / 2, dims[3]);
    if (visitor->op == &et_op_pooled_norm)
        CASE(visitor, &(et_norm_attrs){1e-3F, true}, {x, line, line, IN(POSITIVE, 1)}, sharp);
    else
        CASE(visitor, .in = {dy, x, line, IN(POSITIVE, 2, dims[3]), line});
}

static void pooled_norms(case_visitor *visitor) {
    visit_pooled_norm(visitor, IN(NORMAL, 1, 3, 5, 2), false);
    visit_pooled_norm(visitor, IN(NORMAL, 1, 2, 2, 1), true);
    visit_pooled_norm(visitor, IN(NORMAL, 3, 4, 6, 32), true);
    visit_pooled_norm(visitor, IN(NORMAL, 25, 7, 3, 9), true);
    visit_pooled_norm(visitor, IN(ZERO_OR_ONE, 2, 5, 4, 19), true); /* with ties */
}

const op_cases norm_cases[] = {
    {&et_op_batch_norm, norms, LONG_SUM},
    {&et_op_batch_norm_replay, norms, LONG_SUM},
    {&et_op_batch_norm_frozen, norms, LONG_SUM},
    {&et_op_batch_norm_grad, norms, LONG_SUM},
    {&et_op_pooled_norm, pooled_norms, LONG_SUM},
    {&et_op_pooled_norm_grad, pooled_norms, LONG_SUM},
    {&et_op_layer_norm, norms, LONG_SUM},
    {&et_op_layer_norm_grad, norms, LONG_SUM},
    {NULL, NULL, 0},
};
