/* The list of the kernels on AVX2. */
#define ET_ISA_AVX2
#include "backend/cpu/kernels/families.h"
