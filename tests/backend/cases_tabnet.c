/* Gates, sparse masks and the ghost batch norm. */
#include "cases.h"
#include "graph/ops/gates.h"
#include "graph/ops/ghost_norm.h"
#include "graph/ops/layout.h"

typedef struct {
    int64_t rows, width;
} matrix;

static const matrix matrices[] = {{1, 1}, {9, 1}, {2, 3}, {7, 8}, {13, 17}, {5, 64}, {41, 53}, {0}};

static const float half = 0.5F;

static void modulations(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand x = IN(NORMAL, m->rows, m->width);
        for (int scaled = 0; scaled < 2; scaled++)
            CASE(visitor, &(et_modulate_attrs){-2, 1.5F}, .in = {x, only_if(scaled, x)});
    }
}

static void gated_units(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand y = IN(NORMAL, m->rows, m->width);
        for (int extreme = 0; extreme < 2; extreme++) {
            operand x = IN(extreme ? EXTREME : NORMAL, m->rows, 2 * m->width);
            if (visitor->op == &et_op_glu)
                CASE(visitor, &half, {x, only_if((m - matrices) % 2, y)}, extreme);
            else if (!extreme)
                CASE(visitor, &half, .in = {y, x});
        }
    }
}

/* No score lies near its row's threshold, where the slope jumps. */
static const float scores[] = {0.5F, -2, 0.25F, 0.75F, -3, 4, 0, 1, -1, 0.5F};

static void masks(case_visitor *visitor) {
    static const content contents[] = {NORMAL, POSITIVE, FAR_FROM_ZERO, EXTREME, ZERO_OR_ONE};
    for (et_sparsemax_kind kind = ET_SPARSEMAX; kind <= ET_ENTMAX15; kind++) {
        CASE(visitor, &kind, .in = {{F32(2, 5), .given = scores}});
        for (const matrix *m = matrices; m->rows; m++)
            for (size_t i = 0; i < ET_COUNT(contents); i++)
                CASE(visitor, &kind, {IN(contents[i], m->rows, m->width)}, true);
    }
}

static void mask_gradients(case_visitor *visitor) {
    for (et_sparsemax_kind kind = ET_SPARSEMAX; kind <= ET_ENTMAX15; kind++)
        for (const matrix *m = matrices; m->rows; m++)
            CASE(visitor, &kind,
                 .in = {IN(NORMAL, m->rows, m->width),
                        IN(m->width > 16 ? ZERO_OR_ONE : POSITIVE, m->rows, m->width)});
}

static void entropies(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++)
        CASE(visitor, &half,
             .in = {IN((m - matrices) % 2 ? ZERO_OR_ONE : POSITIVE, m->rows, m->width), IN(POSITIVE, 1)});
}

static void ghost_norms(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++) {
        operand x = IN(NORMAL, m->rows, m->width), each = IN(NORMAL, m->width);
        for (int64_t groups = 1; groups <= ET_MIN(3, m->rows / 2); groups++) {
            et_ghost_attrs attrs = {groups, 0.1F};
            if (visitor->op == &et_op_ghost_norm_grad) {
                CASE(visitor, &attrs, .in = {x, x, each, IN(POSITIVE, groups, 2, m->width)});
                continue;
            }
            CASE(visitor, &attrs, .in = {x, each, each, IN(POSITIVE, 1)});
            CASE(visitor, &attrs, {LIKE(FAR_FROM_ZERO, x.shape), each, each, IN(POSITIVE, 1)}, true);
        }
    }
}

static void slice_gradients(case_visitor *visitor) {
    for (const matrix *m = matrices; m->rows; m++)
        CASE(visitor, &(et_slice_attrs){m->rows % 3, m->width + 2}, .in = {IN(NORMAL, m->rows, m->width)});
}

const op_cases tabnet_cases[] = {
    {&et_op_modulate, modulations, PER_ELEMENT},          {&et_op_glu, gated_units, PER_ELEMENT},
    {&et_op_glu_grad, gated_units, PER_ELEMENT},          {&et_op_sparsemax, masks, PER_ELEMENT},
    {&et_op_sparsemax_grad, mask_gradients, PER_ELEMENT}, {&et_op_entropy, entropies, LONG_SUM},
    {&et_op_ghost_norm, ghost_norms, LONG_SUM},           {&et_op_ghost_norm_grad, ghost_norms, LONG_SUM},
    {&et_op_slice_grad, slice_gradients, EXACT},          {.op = NULL},
};
