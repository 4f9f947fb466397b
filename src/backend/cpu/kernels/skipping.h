/* Products that skip the zeros of one operand, which after one-hot codes, ReLU and dropout are often most of
 * it. The other terms are added in the order of k, so if the other operand is finite the result is the
 * tiles', but for the sign of a sum that has underflowed. */
#ifndef ET_KERNELS_SKIPPING_H
#define ET_KERNELS_SKIPPING_H

#include "backend/cpu/kernels/multiply.h"

/* Computes this part of c, unless a sample of the operands shows that tiles are the faster. */
#define multiply_skipping ISA(et_multiply_skipping)
bool multiply_skipping(const matrices *of, const et_product *p, et_range rows, et_range columns,
                       const epilogue *after, float *scratch);
#define skipping_scratch ISA(et_skipping_scratch)
size_t skipping_scratch(const et_product *p);

/* The share of the tiles' time that it saves, given the operands' shares of zeros. */
#define skipping_saves ISA(et_skipping_saves)
double skipping_saves(et_product p, double a_zeros, double b_zeros);

#endif
