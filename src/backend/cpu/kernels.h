/* The vector kernels. They are written once, under kernels/, and compiled for each instruction set. */
#ifndef ET_BACKEND_CPU_KERNELS_H
#define ET_BACKEND_CPU_KERNELS_H

#include "backend/backend.h"
#include "backend/cpu/product.h"

typedef struct {
    const et_op *op; /* NULL ends a table */
    et_kernel *run;
    size_t (*scratch_floats)(const et_call *call); /* for each thread; may be NULL */

    /* For matrix products, which oneDNN can compute in place of `run`: */
    et_product (*product)(const et_call *call);
    et_kernel *finish; /* what was fused into the product; may be NULL */
} et_kernel_entry;

/* Work is split by output and never inside a sum, so results do not depend on the number of threads. */
extern const et_kernel_entry et_kernels_portable[], et_kernels_avx2[], et_kernels_avx512[];

#endif
