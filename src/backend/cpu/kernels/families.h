/* Every file of kernels, gathered for one instruction set. */
#ifndef ET_KERNELS_FAMILIES_H
#define ET_KERNELS_FAMILIES_H

#include "backend/cpu/kernels/vector.h"

/* clang-format off */
#define FAMILIES(each) \
    each(activate) \
    each(dense) \
    each(embed) \
    each(layout) \
    each(members) \
    each(norm) \
    each(outputs) \
    each(piecewise) \
    each(update)
/* clang-format on */

#define DECLARE(family) extern KERNELS(family);
#define LIST(family) ISA(et_##family##_kernels),
FAMILIES(DECLARE)
const et_kernel_entry *const ISA(et_kernels)[] = {FAMILIES(LIST) NULL};

#endif
