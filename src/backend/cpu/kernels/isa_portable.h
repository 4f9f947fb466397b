/* The kernels on 128-bit vectors, which the compiler maps to SSE2 or NEON. */
#ifndef ET_KERNELS_ISA_PORTABLE_H
#define ET_KERNELS_ISA_PORTABLE_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define ISA(name) name##_portable
#define LANES 4
#define TILE_VECTORS 2
#include "backend/cpu/kernels/vector_types.h"

INLINE vf v_load_first(const float *from, int64_t count) {
    vf v = {0};
    memcpy(&v, from, (size_t)count * sizeof(float));
    return v;
}

INLINE void v_store_first(float *to, vf v, int64_t count) {
    memcpy(to, &v, (size_t)count * sizeof(float));
}

INLINE vf v_fma(vf a, vf b, vf c) {
#ifdef __FP_FAST_FMAF
    return (vf){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                fmaf(a[3], b[3], c[3])};
#else
    return a * b + c;
#endif
}

INLINE vf v_sqrt(vf v) {
    return (vf){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}

INLINE vf v_max(vf a, vf b) {
    return v_select(a > b, a, b);
}

INLINE vf v_min(vf a, vf b) {
    return v_select(a < b, a, b);
}

INLINE uint64_t v_nonzero_bits(vf v) {
    vi bits = (v != 0) & (vi){1, 2, 4, 8};
    return (uint64_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE void transpose_8x8(const float *from, int64_t from_stride, float *to, int64_t to_stride) {
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) to[j * to_stride + i] = from[i * from_stride + j];
}

#endif
