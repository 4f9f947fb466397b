/* The kernels on AVX2 with fused multiply-add. */
#ifndef ET_KERNELS_ISA_AVX2_H
#define ET_KERNELS_ISA_AVX2_H

#define ISA(name) name##_avx2
#define LANES 8
#define TILE_VECTORS 2
#include "backend/cpu/kernels/transpose_avx.h"
#include "backend/cpu/kernels/vector_types.h"

INLINE __m256i first_lanes(int64_t count) {
    return (__m256i)(v_lane_numbers() < (int32_t)count);
}

INLINE vf v_load_first(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

/* In pieces of four, two and one: AMD's masked store takes some twenty cycles. */
INLINE void v_store_first(float *to, vf v, int64_t count) {
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (count & 2) {
        memcpy(to + (count & 4), &rest, 2 * sizeof *to);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) to[count - 1] = rest[0];
}

INLINE vf v_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf v_sqrt(vf v) {
    return _mm256_sqrt_ps(v);
}

INLINE vf v_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

INLINE uint64_t v_nonzero_bits(vf v) {
    return (unsigned)_mm256_movemask_ps((vf)(v != 0));
}

#endif
