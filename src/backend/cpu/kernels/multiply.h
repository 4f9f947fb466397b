/* The float32 matrix product. The order of each sum is fixed, so a result's bits depend on neither the
 * blocking, the threads nor the other rows. */
#ifndef ET_KERNELS_MULTIPLY_H
#define ET_KERNELS_MULTIPLY_H

#include "backend/cpu/kernels/vector.h"

typedef struct {
    const float *a, *b;
    float *c;
} matrices;

/* What is fused after a product, in this order. */
typedef struct {
    const float *bias;
    bool relu;
    et_mask mask;
    const float *gate;
    float gate_scale;
} epilogue;

/* The worker's share of c = a * b. */
#define multiply ISA(et_multiply)
void multiply(matrices data, et_product p, epilogue after, et_worker worker, float *scratch);
#define multiply_scratch ISA(et_multiply_scratch)
size_t multiply_scratch(et_product p);

/* `c` is the whole output, so that an offset into it also indexes the mask and the gate. */
#define finish_block ISA(et_finish_block)
void finish_block(const epilogue *after, const et_product *p, float *c, int64_t member, et_range rows,
                  et_range columns);

#endif
