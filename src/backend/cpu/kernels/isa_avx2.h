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

INLINE void v_store_first(float *to, vf v, int64_t count) {
    _mm256_maskstore_ps(to, first_lanes(count), v);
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

#endif
