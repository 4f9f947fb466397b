/* The three dense ops, seen as one strided matrix product: c [m, n] = a [m, k] * b [k, n] for each member. */
#ifndef ET_BACKEND_CPU_PRODUCT_H
#define ET_BACKEND_CPU_PRODUCT_H

#include "graph/op.h"

/* Strides in elements. One of `row` and `column` is 1. */
typedef struct {
    int64_t row, column, member;
} et_strides;

static inline et_strides et_transposed(et_strides strides) {
    return (et_strides){strides.column, strides.row, strides.member};
}

/* a and b are the call's first two inputs, and c its output, whose column stride is 1. */
typedef struct {
    int64_t m, n, k, members;
    et_strides a, b, c;
} et_product;

et_product et_dense_product(const et_call *call);
et_product et_input_grad_product(const et_call *call);
et_product et_weight_grad_product(const et_call *call);

#endif
