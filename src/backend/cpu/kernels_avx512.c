/* The list of the kernels on AVX-512. */
#define ET_ISA_AVX512
#include "backend/cpu/kernels/families.h"
