/* Products that skip the zeros in a, which after one-hot codes, ReLU and dropout are often most of it. The
 * other terms are added in the order of k, so for a finite b the result is the tiles', but for the sign of a
 * sum that has underflowed. */
#ifndef ET_KERNELS_SKIPPING_H
#define ET_KERNELS_SKIPPING_H

#include "backend/cpu/kernels/multiply.h"

/* Whether skipping is the faster, going by a sample of a. */
#define pays_to_skip ISA(et_pays_to_skip)
bool pays_to_skip(const matrices *of, const et_product *p);

/* Computes this part of c but for a few last columns, and returns where those begin. It needs less scratch
 * than the tiles. */
#define multiply_skipping ISA(et_multiply_skipping)
int64_t multiply_skipping(const matrices *of, const et_product *p, et_range rows, et_range columns,
                          const epilogue *after, float *scratch);

#endif
