/* The tokens of a table's features. */
#include "cases.h"
#include "graph/ops/feature_tokens.h"

static void visit_features(case_visitor *visitor, et_columns features, int64_t rows, int64_t width) {
    int64_t inputs = 0;
    for (int64_t c = 0; c < features.count; c++) inputs += features.sizes[c];
    operand x = IN(NORMAL, rows, inputs), w = IN(NORMAL, inputs, width),
            dy = IN(NORMAL, rows, features.count * width);
    if (visitor->op == &et_op_feature_tokens)
        CASE(visitor, &features, .in = {x, w, IN(NORMAL, features.count, width)});
    else if (visitor->op == &et_op_feature_tokens_input_grad)
        CASE(visitor, &features, .in = {dy, w});
    else
        CASE(visitor, &features, .in = {x, dy});
}

static void features(case_visitor *visitor) {
    static const int64_t sizes[] = {1, 3, 1, 2, 0, 19, 7};
    for (int64_t count = 1; count <= 7; count += 2)
        for (int64_t rows = 1; rows < 40; rows *= 6)
            for (int64_t width = 1; width < 40; width *= 6)
                visit_features(visitor, (et_columns){count, sizes, NULL}, rows, width);
}

const op_cases feature_token_cases[] = {
    {&et_op_feature_tokens, features, LONG_SUM},
    {&et_op_feature_tokens_input_grad, features, LONG_SUM},
    {&et_op_feature_tokens_weight_grad, features, LONG_SUM},
    {.op = NULL},
};
