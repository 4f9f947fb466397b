/* The ops of models for tables. */
#include "cases.h"
#include "graph/ops/update.h"

#include <math.h>

typedef struct {
    int64_t rows, width;
} matrix;

/* Below, at and above vectors of 4, 8 and 16 floats, and a thread's share. */
static const matrix matrices[] = {{1, 1}, {1, 17}, {9, 1},   {2, 3},   {5, 4},  {6, 5},    {7, 7}, {8, 8},
                                  {3, 9}, {4, 15}, {16, 16}, {17, 33}, {5, 64}, {70, 101}, {0}};

/* ---- Products ---- */

typedef struct {
    int64_t rows, inputs, outputs;
    int64_t members; /* 0: one matrix */
    et_dtype dtype;
    unsigned fused; /* bits: bias or gate, ReLU, dropout */
    unsigned zeros; /* bits: in the first operand, in a weight gradient's second */
} product;

static void visit_product(case_visitor *visitor, product p) {
    et_shape x = p.members ? F32(p.rows, p.members, p.inputs) : F32(p.rows, p.inputs);
    et_shape w = p.members ? F32(p.members, p.inputs, p.outputs) : F32(p.inputs, p.outputs);
    et_shape bias = p.members ? F32(p.members, p.outputs) : F32(p.outputs);
    et_shape dy = et_with_width(&x, p.outputs), dx = x, dw = w;
    x.dtype = w.dtype = dy.dtype = p.dtype;
    content left = p.zeros & 1 ? MOSTLY_ZERO : NORMAL;
    et_activate_attrs after = {p.fused & 2 ? ET_RELU : ET_IDENTITY, {p.fused & 4 ? 0.3F : 0, 7}};
    if (visitor->op == &et_op_dense)
        CASE(visitor, &after,
             {LIKE(left, x), LIKE(NORMAL, w), only_if(p.fused & 1, LIKE(NORMAL, bias)),
              draw_for(after.dropout)},
             p.fused > 1 || p.dtype != ET_F32);
    else if (visitor->op == &et_op_dense_input_grad)
        CASE(visitor, &(et_input_grad_attrs){1.25F},
             .in = {LIKE(left, dy), LIKE(NORMAL, w), only_if(p.fused & 1, LIKE(EXTREME, dx))});
    else
        CASE(visitor, &dw, .in = {LIKE(left, x), LIKE(p.zeros & 2 ? MOSTLY_ZERO : NORMAL, dy)});
}

/* The three ops permute a product's dims, so each size is tried in each place. */
static void products(case_visitor *visitor) {
    static const int64_t sizes[] = {1,  2,  3,  4,  5,  6,  7,  8,  9,  12,  15,  16,  17,  24,
                                    32, 33, 47, 48, 49, 63, 64, 65, 97, 255, 256, 257, 513, 1031};
    unsigned turn = 0;
    for (const int64_t *size = sizes; size < sizes + ET_COUNT(sizes); size++) {
        visit_product(visitor, (product){*size, 11, 19, .fused = turn++ % 8});
        visit_product(visitor, (product){13, *size, 10, .fused = turn++ % 8});
        visit_product(visitor, (product){7, 18, *size, .fused = turn++ % 8});
    }
    for (unsigned ones = 0; ones < 8; ones++) {
        product thin = {ones & 1 ? 1 : 14, ones & 2 ? 1 : 21, ones & 4 ? 1 : 35, .fused = ones};
        for (int form = 0; form < 4; form++) {
            thin.members = form & 1 ? 3 : 0;
            thin.dtype = form & 2 ? ET_BF16 : ET_F32;
            visit_product(visitor, thin);
        }
    }
    for (unsigned fused = 0; fused < 8; fused++)
        visit_product(visitor, (product){9, 20, 18, 1 + fused % 4, .fused = fused});
    visit_product(visitor, (product){50, 260, 5, 2, .fused = 7});
    visit_product(visitor, (product){53, 270, 275, .fused = 7});
    visit_product(visitor, (product){259, 70, 64, .fused = 7, .zeros = 1});
    visit_product(visitor, (product){21, 323, 305, .fused = 3, .zeros = 1});
    visit_product(visitor, (product){67, 64, 101, 2, .zeros = 1});
    visit_product(visitor, (product){66, 293, 9, .zeros = 1});
    if (visitor->op == &et_op_dense_weight_grad) {
        visit_product(visitor, (product){70, 295, 7, .zeros = 2});
        visit_product(visitor, (product){33, 50, 261, .zeros = 2});
        visit_product(visitor, (product){401, 100, 19, .zeros = 2}); /* repays the dearest transposition */
        visit_product(visitor, (product){65, 64, 24, 2, .zeros = 2});
    }
    visit_product(visitor, (product){64, 129, 96, .dtype = ET_BF16, .fused = 7});
}

/* ---- Activations ---- */

static void visit_activation(case_visitor *visitor, et_activate_attrs attrs, operand x) {
    if (visitor->op == &et_op_activate)
        CASE(visitor, &attrs, {x, draw_for(attrs.dropout)}, x.content == EXTREME);
    else
        CASE(visitor, &attrs,
             .in = {LIKE(NORMAL, x.shape), only_if(attrs.kind != ET_IDENTITY, x), draw_for(attrs.dropout)});
}

static void activations(case_visitor *visitor) {
    for (et_activation kind = 0; kind < ET_ACTIVATION_COUNT; kind++) {
        visit_activation(visitor, (et_activate_attrs){.kind = kind}, IN(OFF_KINKS, 9, 37));
        visit_activation(visitor, (et_activate_attrs){.kind = kind}, IN(EXTREME, 5, 41));
        visit_activation(visitor, (et_activate_attrs){kind, {0.4F, 3}}, IN(OFF_KINKS, 5, 3, 7));
    }
    for (const matrix *m = matrices; m->rows; m++)
        visit_activation(visitor, (et_activate_attrs){ET_TANH, {0.2F, 1}}, IN(NORMAL, m->rows, m->width));
}

/* ---- Layout ---- */

static void sums(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++)
        CASE(visitor, .in = {IN(NORMAL, m->rows, m->width), IN(NORMAL, m->rows, m->width)});
}

static void row_sums(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        CASE(visitor, &F32(m->width), .in = {IN(NORMAL, m->rows, m->width)});
        CASE(visitor, &F32(m->width), .in = {IN(NORMAL, m->rows, 3, m->width)});
        CASE(visitor, &F32(3, m->width), .in = {IN(NORMAL, m->rows, 3, m->width)});
    }
}

static void joins(case_visitor *visitor) {
    CASE(visitor, .in = {IN(NORMAL, 3, 5)});
    for (const matrix *m = matrices; m->rows; m++)
        CASE(visitor, .in = {IN(NORMAL, m->rows, m->width), IN(NORMAL, m->rows, 1), IN(NORMAL, m->rows, 18)});
}

static void slices(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        for (int64_t first = 0; first <= 3; first += 3)
            CASE(visitor, &(et_slice_attrs){first, m->width}, .in = {IN(NORMAL, m->rows, m->width + 3)});
    }
}

static void narrowings(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        CASE(visitor, &(et_dtype){ET_BF16}, .in = {IN(ROUNDING_EDGES, m->rows, m->width)});
        CASE(visitor, &(et_dtype){ET_F32}, .in = {IN(ROUNDING_EDGES, m->rows, m->width)});
    }
}

/* ---- Gathers ---- */

static void visit_gather(case_visitor *visitor, int64_t rows, et_columns columns) {
    int64_t width = 0, table = 0;
    for (int64_t c = 0; c < columns.count; c++) {
        width += columns.widths[c];
        table += columns.sizes[c] * columns.widths[c];
    }
    operand ids = LIKE(IDS, ET_SHAPE(ET_I32, rows, columns.count));
    if (visitor->op == &et_op_one_hot)
        CASE(visitor, &(et_columns){columns.count, columns.sizes, NULL}, .in = {ids});
    else if (visitor->op == &et_op_embed)
        CASE(visitor, &columns, .in = {ids, IN(NORMAL, table)});
    else
        CASE(visitor, &columns, .in = {IN(NORMAL, rows, width), ids});
}

static const int64_t column_sizes[] = {3, 1, 17, 2, 40, 8, 5};

static void gathers(case_visitor *visitor) {
    static const int64_t widths[] = {1, 16, 3, 8, 17, 50, 4};
    for (const matrix *m = matrices; m->rows; m++)
        visit_gather(visitor, m->rows, (et_columns){1 + (m - matrices) % 7, column_sizes, widths});
}

/* Counts are drawn like ids, so some rows end early and have junk after their end. */
static void token_sums(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        int64_t ids = 2 + (m - matrices) % 9, room = 1 + (m - matrices) % 6;
        operand items = {ET_SHAPE(ET_I32, m->rows, 2 * room), CLASSES, .number = ids};
        if (visitor->op == &et_op_embed_sum)
            CASE(visitor, .in = {items, IN(NORMAL, ids, m->width)});
        else
            CASE(visitor, &F32(ids, m->width), .in = {IN(NORMAL, m->rows, m->width), items});
    }
}

static void piecewise_codes(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        et_columns columns = {1 + (m - matrices) % 7, column_sizes, NULL};
        int64_t bins = 0;
        for (int64_t c = 0; c < columns.count; c++) bins += column_sizes[c];
        operand position = IN(POSITIONS, m->rows, columns.count), each = IN(NORMAL, columns.count, m->width);
        for (int linear = 0; linear < 2; linear++) {
            operand value = only_if(linear, LIKE(CONSTANT, position.shape));
            if (visitor->op == &et_op_piecewise)
                CASE(visitor, &columns,
                     .in = {position, IN(NORMAL, bins, m->width), each, each, value, only_if(linear, each)});
            else
                CASE(visitor, &columns,
                     .in = {IN(NORMAL, m->rows, columns.count * m->width), position, value});
        }
    }
}

/* ---- Members, predictions and losses ---- */

static int64_t members_for(ptrdiff_t turn) {
    static const int64_t members[] = {1, 8, 3, 17, 2};
    return members[turn % 5];
}

static void member_scales(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        int64_t members = members_for(m - matrices);
        operand x = IN(NORMAL, m->rows, m->width), scale = IN(NORMAL, members, m->width);
        if (visitor->op == &et_op_member_scale)
            CASE(visitor, .in = {x, scale});
        else
            CASE(visitor, .in = {IN(NORMAL, m->rows, members, m->width), x, scale});
    }
}

static operand scores_for(content kind, int64_t rows, int64_t members, int64_t width) {
    return members == 1 ? IN(kind, rows, width) : IN(kind, rows, members, width);
}

static void predictions(case_visitor *visitor) {
    for (et_link link = ET_LINK_IDENTITY; link <= ET_LINK_SOFTMAX; link++) {
        bool single = link == ET_LINK_SIGMOID;
        for (const matrix *m = matrices; m->rows; m++)
            CASE(visitor, &link,
                 .in = {scores_for(NORMAL, m->rows, members_for(m - matrices), single ? 1 : m->width)});
        CASE(visitor, &link, .in = {scores_for(EXTREME, 30, 1, single ? 1 : 3)});
    }
}

static void visit_loss(case_visitor *visitor, et_loss_kind kind, float focus, operand scores) {
    int64_t rows = scores.shape.dims[0], width = et_width(&scores.shape);
    operand classes = {ET_SHAPE(ET_I32, rows), CLASSES, .number = width};
    CASE(visitor, &(et_loss_attrs){.kind = kind, .delta = 1.5F, .focus = focus},
         {scores, kind == ET_LOSS_SOFTMAX ? classes : IN(ZERO_OR_ONE, rows, width), IN(POSITIVE, rows)},
         scores.content == EXTREME);
}

static void losses(case_visitor *visitor) {
    for (et_loss_kind kind = ET_LOSS_SQUARED; kind <= ET_LOSS_SOFTMAX; kind++) {
        for (const matrix *m = matrices; m->rows; m++)
            for (int focal = 0; focal <= (kind >= ET_LOSS_LOGISTIC); focal++)
                visit_loss(visitor, kind, 1.5F * (float)focal,
                           scores_for(OFF_KINKS, m->rows, members_for(m - matrices), m->width));
        visit_loss(visitor, kind, 0, scores_for(OFF_KINKS, 4, 19, 1));
        visit_loss(visitor, kind, 0, scores_for(EXTREME, 30, 1, 2));
        if (kind >= ET_LOSS_LOGISTIC) visit_loss(visitor, kind, 2, scores_for(EXTREME, 30, 1, 2));
    }
}

/* ---- Updates ---- */

static operand update_state(int64_t step) {
    return (operand){ET_UPDATE_STATE_SHAPE, UPDATE_STATE, .number = step};
}

static void sgd_steps(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        ptrdiff_t turn = m - matrices;
        et_sgd_attrs sgd = {0.1, turn % 4 ? 0.9 : 0, turn % 4 == 2 ? 0.2 : 0, turn % 4 == 3};
        operand all = IN(NORMAL, m->rows * m->width);
        for (int64_t step = 1; step <= 2; step++)
            CASE(visitor, &sgd, .in = {all, update_state(step), all, only_if(sgd.momentum > 0, all)});
    }
}

static void adam_steps(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        ptrdiff_t turn = m - matrices;
        operand all = IN(NORMAL, m->rows * m->width), squares = LIKE(POSITIVE, all.shape);
        CASE(visitor, &(et_adam_attrs){0.1, 0.9, 0.99, 1e-2, turn & 1},
             .in = {all, update_state(1 + turn * turn), all, all, squares, only_if(turn & 2, squares)});
    }
}

static void rmsprop_steps(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        ptrdiff_t turn = m - matrices;
        bool centered = turn & 1, momentum = turn & 2;
        operand all = IN(NORMAL, m->rows * m->width), squares = LIKE(FAR_FROM_ZERO, all.shape);
        CASE(visitor, &(et_rmsprop_attrs){0.1, 0.9, 1e-2, momentum ? 0.8 : 0, centered},
             .in = {all, update_state(1 + turn), all, squares, only_if(centered || momentum, all),
                    only_if(centered && momentum, all)});
    }
}

static void adagrad_steps(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand all = IN(NORMAL, m->rows * m->width);
        CASE(visitor, &(et_adagrad_attrs){0.1, 0.05, 0.3, 1e-2},
             .in = {all, update_state(1 + m - matrices), all, LIKE(POSITIVE, all.shape)});
    }
}

static void penalties(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand all = IN(NORMAL, m->rows * m->width);
        CASE(visitor, &(et_penalty_attrs){0.25F, 0.1F},
             .in = {(m - matrices) & 1 ? LIKE(ZERO_OR_ONE, all.shape) : all, all});
    }
}

static void square_sums(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++)
        CASE(visitor, NULL, .in = {IN(NORMAL, m->rows * m->width)});
}

static void clippings(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        ptrdiff_t turn = m - matrices;
        CASE(visitor, &(et_clip_attrs){turn & 4 ? 1000 : 3, turn & 1 ? 0.25F : INFINITY},
             .in = {IN(NORMAL, m->rows * m->width), only_if(turn % 3, IN(POSITIVE, ET_NORM_PARTS))});
    }
}

static void blends(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand all = IN(NORMAL, m->rows * m->width);
        CASE(visitor, &(et_blend_attrs){0.9F, 0.1F},
             .in = {all, all, only_if((m - matrices) & 1, IN(POSITIVE, 1))});
    }
}

const op_cases table_cases[] = {
    {&et_op_dense, products, LONG_SUM},
    {&et_op_dense_input_grad, products, LONG_SUM},
    {&et_op_dense_weight_grad, products, LONG_SUM},
    {&et_op_activate, activations, PER_ELEMENT},
    {&et_op_activate_grad, activations, PER_ELEMENT},
    {&et_op_add, sums, EXACT},
    {&et_op_sum_rows, row_sums, LONG_SUM},
    {&et_op_concat, joins, EXACT},
    {&et_op_slice, slices, EXACT},
    {&et_op_narrow, narrowings, EXACT},
    {&et_op_one_hot, gathers, EXACT},
    {&et_op_embed, gathers, EXACT},
    {&et_op_embed_grad, gathers, LONG_SUM},
    {&et_op_embed_sum, token_sums, LONG_SUM},
    {&et_op_embed_sum_grad, token_sums, LONG_SUM},
    {&et_op_piecewise, piecewise_codes, LONG_SUM},
    {&et_op_piecewise_grad, piecewise_codes, LONG_SUM},
    {&et_op_member_scale, member_scales, EXACT},
    {&et_op_member_scale_grad, member_scales, LONG_SUM},
    {&et_op_predict, predictions, PER_ELEMENT},
    {&et_op_loss, losses, PER_ELEMENT},
    {&et_op_sgd, sgd_steps, PER_ELEMENT},
    {&et_op_adam, adam_steps, PER_ELEMENT},
    {&et_op_rmsprop, rmsprop_steps, PER_ELEMENT},
    {&et_op_adagrad, adagrad_steps, PER_ELEMENT},
    {&et_op_penalise, penalties, PER_ELEMENT},
    {&et_op_sum_squares, square_sums, LONG_SUM},
    {&et_op_clip, clippings, PER_ELEMENT},
    {&et_op_blend, blends, EXACT},
    {.op = NULL},
};
