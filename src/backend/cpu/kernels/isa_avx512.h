/* The kernels on AVX-512. */
#ifndef ET_KERNELS_ISA_AVX512_H
#define ET_KERNELS_ISA_AVX512_H

#define ISA(name) name##_avx512
#define LANES 16
#define TILE_VECTORS 4
#include "backend/cpu/kernels/transpose_avx.h"
#include "backend/cpu/kernels/vector_types.h"

INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE vf v_load_first(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void v_store_first(float *to, vf v, int64_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

INLINE vf v_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf v_sqrt(vf v) {
    return _mm512_sqrt_ps(v);
}

INLINE vf v_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

INLINE uint64_t v_nonzero_bits(vf v) {
    return _mm512_cmp_ps_mask(v, v_splat(0), _CMP_NEQ_UQ);
}

#endif
