/* The list of the kernels on 128-bit vectors. */
#define ET_ISA_PORTABLE
#include "backend/cpu/kernels/families.h"
