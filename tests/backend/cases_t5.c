/* The ops that only T5 uses. */
#include "cases.h"
#include "graph/ops/distance.h"
#include "graph/ops/gated_gelu.h"
#include "graph/ops/rms_norm.h"

/* Around vectors, groups of rows and parts. */
static const int64_t sizes[][2] = {{1, 1}, {2, 7}, {5, 8}, {9, 17}, {70, 37}};

static void rms_norms(case_visitor *visitor) {
    const et_rms_norm_attrs attrs = {1e-2F, 0.75F};
    for (size_t i = 0; i < ET_COUNT(sizes); i++) {
        operand x = IN(NORMAL, sizes[i][0], sizes[i][1]), scale = IN(NORMAL, sizes[i][1]);
        if (visitor->op == &et_op_rms_norm)
            CASE(visitor, &attrs, {x, scale}, sizes[i][1] < 5);
        else
            CASE(visitor, &attrs, .in = {x, x, scale});
    }
}

static void gates(case_visitor *visitor) {
    for (size_t i = 0; i < ET_COUNT(sizes); i++) {
        operand dy = only_if(visitor->op == &et_op_gated_gelu_grad, IN(NORMAL, sizes[i][0], sizes[i][1]));
        CASE(visitor, .in = {IN(NORMAL, sizes[i][0], 2 * sizes[i][1]), dy});
    }
}

static void distances(case_visitor *visitor) {
    static const et_bucket_attrs kinds[] = {{32, 128, false}, {32, 128, true}, {5, 3, false}, {4, 9, true}};
    for (const et_bucket_attrs *attrs = kinds; attrs < kinds + ET_COUNT(kinds); attrs++) {
        if (visitor->op == &et_op_distance_bias)
            CASE(visitor, attrs, .in = {IN(NORMAL, attrs->buckets, 3)});
        else
            CASE(visitor, attrs, .in = {IN(NORMAL, 3, 2 * attrs->reach + 1)});
    }
}

const op_cases t5_cases[] = {
    {&et_op_rms_norm, rms_norms, PER_ELEMENT},
    {&et_op_rms_norm_grad, rms_norms, LONG_SUM},
    {&et_op_gated_gelu, gates, PER_ELEMENT},
    {&et_op_gated_gelu_grad, gates, PER_ELEMENT},
    {&et_op_distance_bias, distances, EXACT},
    {&et_op_distance_bias_grad, distances, EXACT},
    {.op = NULL},
};
