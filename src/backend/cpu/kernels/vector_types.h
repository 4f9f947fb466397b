/* Vectors of LANES values, in the compilers' vector extension.
 *
 * An instruction set's header defines LANES, TILE_VECTORS and ISA, includes this one, and adds what the
 * extension cannot say: v_load_first, v_store_first, v_fma, v_sqrt, v_max, v_min, v_nonzero_bits (one for
 * each lane) and transpose_8x8. v_max and v_min give their second argument if either is a NaN. */
#ifndef ET_KERNELS_VECTOR_TYPES_H
#define ET_KERNELS_VECTOR_TYPES_H

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES))); /* also what comparisons give: 0 or -1 */
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

INLINE vf v_splat(float value) {
    return value - (vf){0};
}

INLINE vi v_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

INLINE vf v_select(vi condition, vf yes, vf no) {
    return (vf)((condition & (vi)yes) | (~condition & (vi)no));
}

/* `v` where the condition holds, and zero elsewhere. */
INLINE vf v_where(vi condition, vf v) {
    return (vf)(condition & (vi)v);
}

#endif
