/* What this processor offers, and its floating-point mode. */
#ifndef ET_BACKEND_CPU_PROCESSOR_H
#define ET_BACKEND_CPU_PROCESSOR_H

#include "backend/cpu/kernels.h"

typedef struct {
    const char *name;
    const et_kernel_entry *const *kernels;
    bool bfloat16;    /* native instructions, not oneDNN's slower emulation */
    bool skips_zeros; /* its products do (kernels/skipping.h) */
    bool amx;         /* with bfloat16 */
} et_isa;

/* The widest instruction set that runs here, and is no wider than `cap` (NULL: any). */
et_status et_choose_isa(et_isa *out, const char *cap, et_error *err);

/* Has the calling thread flush denormal numbers, on which arithmetic can be a hundred times slower, to zero.
 * Returns the mode to restore. */
uint64_t et_flush_denormals(void);
void et_restore_float_mode(uint64_t mode);

#endif
