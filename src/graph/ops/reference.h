/* Arithmetic that the ops' references share, in double precision. */
#ifndef ET_GRAPH_OPS_REFERENCE_H
#define ET_GRAPH_OPS_REFERENCE_H

#include "graph/tensor.h"

#include <math.h>

/* Of a float32 or a bfloat16 tensor. */
static inline double et_element(const et_tensor *tensor, int64_t index) {
    if (tensor->shape.dtype == ET_BF16) return et_float_from_bf16(((const uint16_t *)tensor->data)[index]);
    return ((const float *)tensor->data)[index];
}

static inline double et_dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static inline double et_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double et_log_sum_exp(const float *scores, int64_t count) {
    double largest = scores[0], sum = 0;
    for (int64_t i = 0; i < count; i++) largest = fmax(largest, scores[i]);
    for (int64_t i = 0; i < count; i++) sum += exp(scores[i] - largest);
    return log(sum) + largest;
}

#endif
