/* An 8 by 8 transposition in 256-bit registers, for AVX2 and AVX-512. */
#ifndef ET_KERNELS_TRANSPOSE_AVX_H
#define ET_KERNELS_TRANSPOSE_AVX_H

#include <immintrin.h>
#include <stdint.h>

static inline void transpose_8x8(const float *from, int64_t from_stride, float *to, int64_t to_stride) {
    for (int half = 0; half < 2; half++, from += 4, to += 4 * to_stride) {
        /* Loading rows i and i + 4 side by side leaves a 4 by 4 transposition in each 128-bit lane. */
        __m256 rows[4];
        for (int i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_stride, from + i * from_stride);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(low01, low23, 0xee));
        _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(high01, high23, 0xee));
    }
}

#endif
