/* The vector kernels. They are written once, under kernels/, and compiled for each instruction set. */
#ifndef ET_BACKEND_CPU_KERNELS_H
#define ET_BACKEND_CPU_KERNELS_H

#include "backend/cpu/product.h"
#include "backend/kernel.h"
#include "graph/ops/convolution.h"

#define ET_WINOGRAD "winograd" /* a method's name */

typedef struct {
    const et_op *op; /* NULL ends a table */
    et_kernel *run;
    size_t (*scratch_floats)(const et_call *call); /* for each thread; may be NULL */

    /* For matrix products, which oneDNN can compute in place of `run`: */
    et_product (*product)(const et_call *call);
    et_kernel *finish; /* what was fused into the product; may be NULL */

    /* For a kernel that works in phases: memory that its workers share, as `call->workspace`. Only such a
     * kernel may wait for its team (et_team_wait), and then every worker must. */
    size_t (*workspace_floats)(const et_call *call);

    /* For convolutions, which oneDNN can compute too, before `finish`: */
    et_convolution (*convolution)(const et_call *call);

    /* For a kernel with several methods: the name of the one that a call takes. */
    const char *(*method)(const et_call *call);

    /* For a kernel that skips zeros: the share of its time that the expected ones save. */
    double (*saving)(const et_call *call);

    bool is_flat; /* its vectors run on from row to row, so narrow rows fill them too */
} et_kernel_entry;

/* Lists of tables, ended by NULL. Work is split by output, or a sum into parts that follow from the shapes,
 * so results do not depend on the number of threads. */
extern const et_kernel_entry *const et_kernels_portable[], *const et_kernels_avx2[],
                                                               *const et_kernels_avx512[];

static inline const et_kernel_entry *et_find_kernel(const et_kernel_entry *const *tables, const et_op *op) {
    for (; *tables; tables++)
        for (const et_kernel_entry *entry = *tables; entry->op; entry++)
            if (entry->op == op) return entry;
    return NULL;
}

#endif
