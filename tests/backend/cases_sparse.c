/* Token lookups, and every op that makes or reads a row-sparse gradient. Unmarked rows hold random values. */
#include "cases.h"
#include "graph/ops/sparse.h"
#include "graph/ops/tokens.h"
#include "graph/ops/update.h"

#include <math.h>

typedef struct {
    int64_t rows, width;
} table;

/* Below, at and above a word of marks, and a vector. */
static const table tables[] = {{1, 1}, {5, 3}, {32, 8}, {33, 17}, {100, 1}, {190, 21}, {0}};

/* Runs that end with a word, cross one and fill several; and marks past a table's end. */
static const uint32_t patterns[][6] = {{0xc0000f15, 0x80000003, 0, UINT32_MAX, UINT32_MAX, 0x7f00ff00},
                                       {0x0000100a, 0, 0, 0x10, 0, 0x80000000}};

static operand marks_for(const table *t, int pattern) {
    return (operand){et_marks_shape(t->rows), CONSTANT, .given = patterns[pattern]};
}

static operand ids_for(const table *t, et_shape shape) {
    return (operand){shape, CLASSES, .number = t->rows};
}

enum {
    STEPS = 12,
    USED_STEPS = 9
};

static operand offsets_if(bool packed) {
    static const int32_t offsets[] = {0, 4, 5, USED_STEPS};
    return only_if(packed, (operand){ET_SHAPE(ET_I32, 4), CONSTANT, .given = offsets});
}

/* Spare steps hold ids far outside the table. */
static operand tokens_for(const table *t, bool packed) {
    static int32_t ids[STEPS];
    for (int i = 0; i < STEPS; i++)
        ids[i] = packed && i >= USED_STEPS ? INT32_MAX : (int32_t)(i % 7 * 31 % t->rows);
    return (operand){ET_SHAPE(ET_I32, STEPS), CLASSES, .given = ids};
}

static operand step_gradients(const table *t, bool packed) {
    static float dy[STEPS * 21];
    for (int64_t i = 0; i < STEPS * t->width; i++)
        dy[i] = packed && i >= USED_STEPS * t->width ? NAN : (float)et_random_normal(4, (uint64_t)i);
    return (operand){F32(STEPS, t->width), .given = dy};
}

static void token_lookups(case_visitor *visitor) {
    for (const table *t = tables; t->rows; t++) {
        for (int packed = 0; packed < 2; packed++) {
            et_token_attrs attrs = {t->rows, packed ? 1.5F : 1};
            operand ids = tokens_for(t, packed), offsets = offsets_if(packed);
            if (visitor->op == &et_op_embed_tokens)
                CASE(visitor, &attrs, .in = {ids, IN(NORMAL, t->rows, t->width), offsets});
            else
                CASE(visitor, &attrs, .in = {step_gradients(t, packed), ids, offsets});
        }
    }
}

static void scatters(case_visitor *visitor) {
    const operand none = {0};
    for (const table *t = tables; t->rows; t++) {
        operand gradient = IN(NORMAL, t->rows, t->width), marks = marks_for(t, 0);
        for (et_scatter_start start = ET_ONTO_NOTHING; start <= ET_ONTO_DENSE; start++) {
            CASE(visitor, &(et_scatter_attrs){start, .scale = 1.5F},
                 .in = {step_gradients(t, true), tokens_for(t, true), offsets_if(true), gradient, marks});
            CASE(visitor, &(et_scatter_attrs){start, .column = 1, .first = 2, .scale = 1},
                 .in = {IN(NORMAL, 40, t->width + 3), ids_for(t, ET_SHAPE(ET_I32, 40, 3)), none, gradient,
                        marks});
            CASE(visitor, &(et_scatter_attrs){start, .items = true, .scale = 1},
                 .in = {IN(NORMAL, 9, t->width), ids_for(t, ET_SHAPE(ET_I32, 9, 8)), none, gradient, marks});
        }
    }
}

static void visit_reader(case_visitor *visitor, const table *t, int pattern) {
    const operand none = {0}, state = {ET_UPDATE_STATE_SHAPE, UPDATE_STATE, .number = 3};
    operand any = IN(NORMAL, t->rows, t->width), square = LIKE(POSITIVE, any.shape),
            marks = marks_for(t, pattern);
    const et_op *op = visitor->op;
    if (op == &et_op_add_marked) CASE(visitor, .in = {any, marks, any, marks_for(t, !pattern)});
    if (op == &et_op_sum_squares) CASE(visitor, .in = {any, marks});
    if (op == &et_op_penalise) CASE(visitor, &(et_penalty_attrs){0.25F, 0.5F}, .in = {any, any, marks});
    if (op == &et_op_clip)
        CASE(visitor, &(et_clip_attrs){3, 0.5F}, .in = {any, IN(POSITIVE, ET_NORM_PARTS), marks});
    if (op == &et_op_sgd)
        CASE(visitor, &(et_sgd_attrs){0.1, .momentum = 0.9}, .in = {any, state, any, any, none, none, marks});
    if (op == &et_op_adam || op == &et_op_sparse_adam)
        CASE(visitor, &(et_adam_attrs){.beta1 = 0.9, .beta2 = 0.99, .epsilon = 0.01},
             .in = {any, state, any, any, square, none, marks});
    if (op == &et_op_rmsprop)
        CASE(visitor, &(et_rmsprop_attrs){0.1, 0.9, .epsilon = 0.01},
             .in = {any, state, any, square, none, none, marks});
    if (op == &et_op_adagrad)
        CASE(visitor, &(et_adagrad_attrs){0.1, .epsilon = 0.01},
             .in = {any, state, any, square, none, none, marks});
}

static void readers(case_visitor *visitor) {
    for (const table *t = tables; t->rows; t++)
        for (int pattern = 0; pattern < 2; pattern++) visit_reader(visitor, t, pattern);
}

const op_cases sparse_cases[] = {
    {&et_op_embed_tokens, token_lookups, EXACT},
    {&et_op_embed_tokens_grad, token_lookups, EXACT},
    {&et_op_scatter, scatters, EXACT},
    {&et_op_add_marked, readers, EXACT},
    {&et_op_sum_squares, readers, LONG_SUM},
    {&et_op_penalise, readers, PER_ELEMENT},
    {&et_op_clip, readers, PER_ELEMENT},
    {&et_op_sgd, readers, PER_ELEMENT},
    {&et_op_adam, readers, PER_ELEMENT},
    {&et_op_sparse_adam, readers, PER_ELEMENT},
    {&et_op_rmsprop, readers, PER_ELEMENT},
    {&et_op_adagrad, readers, PER_ELEMENT},
    {.op = NULL},
};
