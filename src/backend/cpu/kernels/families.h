/* Every file of kernels, gathered for one instruction set. */
#ifndef ET_KERNELS_FAMILIES_H
#define ET_KERNELS_FAMILIES_H

#include "backend/cpu/kernels/vector.h"

/* The build defines ET_KERNEL_FAMILIES from the files that hold a table. */
#include "kernel_families.h"

#define DECLARE(family) extern KERNELS(family);
#define LIST(family) ISA(et_##family##_kernels),
ET_KERNEL_FAMILIES(DECLARE)
const et_kernel_entry *const ISA(et_kernels)[] = {ET_KERNEL_FAMILIES(LIST) NULL};

#endif
