/* Tables of cases drive every test of single ops. A new op needs a row in the `NAME_cases` of a cases_*.c. */
#ifndef ET_TESTS_BACKEND_CASES_H
#define ET_TESTS_BACKEND_CASES_H

#include "graph/ops.h"

/* What an input holds. A gradient must reach those of the first two kinds. */
typedef enum {
    NORMAL,
    OFF_KINKS, /* within +-8, and never close to a multiple of 1/4 */
    CONSTANT,  /* normal, but not differentiated */
    POSITIVE,
    FAR_FROM_ZERO, /* normal around 100, where a sum of squares would lose the variance */
    EXTREME,       /* zeros, kinks, and values at which exponentials overflow */
    ROUNDING_EDGES,
    ZERO_OR_ONE,
    MOSTLY_ZERO,
    CLASSES,   /* below `number` */
    IDS,       /* within the attrs' columns */
    POSITIONS, /* likewise; some are missing, and some at a bin's edge */
    DRAW,
    UPDATE_STATE /* of step `number` */
} content;

typedef struct {
    et_shape shape; /* rank 0: absent */
    content content;
    int64_t number;
    const void *given; /* if not NULL, the bytes of the whole tensor */
} operand;

enum {
    MAX_INPUTS = 10
};

typedef struct {
    const et_op *op;
    const void *attrs;
    operand in[MAX_INPUTS];
    bool no_numeric_gradient; /* a fused form, or too sharply curved for differences */
} op_case;

typedef struct case_visitor {
    void (*visit)(const op_case *one, struct case_visitor *visitor);
    const void *user;
    const et_op *op;
    double tolerance; /* of a tuned kernel's results, relative to 1 + |expected| */
    int checked;      /* for `visit` to count in */
} case_visitor;

typedef struct {
    const et_op *op;
    void (*generate)(case_visitor *visitor);
    double tolerance;
} op_cases;

/* Tolerances. */
#define EXACT 0
#define PER_ELEMENT 4e-6
#define LONG_SUM 1e-4

#define F32(...) ET_SHAPE(ET_F32, __VA_ARGS__)
#define IN(kind, ...) ((operand){.shape = F32(__VA_ARGS__), .content = (kind)})
#define LIKE(kind, like) ((operand){.shape = (like), .content = (kind)})
#define CASE(visitor, ...) (visitor)->visit(&(op_case){.op = (visitor)->op, __VA_ARGS__}, visitor)

static inline operand only_if(bool present, operand in) {
    const operand absent = {0};
    return present ? in : absent;
}

static inline operand draw_for(et_dropout dropout) {
    return only_if(dropout.rate > 0, LIKE(DRAW, ET_DRAW_SHAPE));
}

/* ETUDE_TEST_OP, a part of a name, narrows the tests to some ops. */
bool is_wanted(const et_op *op);
/* The rows of those ops, and then NULL. */
const op_cases *cases_at(size_t index);

/* Visits each of the row's cases, and returns the visitor's count. */
int visit_cases(const op_cases *row, void (*visit)(const op_case *, case_visitor *), const void *user);

#endif
