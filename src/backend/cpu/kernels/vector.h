/* Loops, loads and elementary functions on vectors. */
#ifndef ET_KERNELS_VECTOR_H
#define ET_KERNELS_VECTOR_H

#include "backend/cpu/kernels.h"
#include "graph/ops.h"

#include <math.h>

/* Each C file here is compiled once for each instruction set. What it exports is named ISA(name). */
#if defined(ET_ISA_AVX512)
#include "backend/cpu/kernels/isa_avx512.h"
#elif defined(ET_ISA_AVX2)
#include "backend/cpu/kernels/isa_avx2.h"
#else
#include "backend/cpu/kernels/isa_portable.h"
#endif

enum {
    LINE = 16
}; /* floats in a cache line: threads share out work in whole lines */

#define KERNEL(name)                                                                                         \
    static void name(const et_call *call, et_worker worker, float *scratch __attribute__((unused)))

/* A file's table of kernels. The build finds it. */
#define KERNELS(family) const et_kernel_entry ISA(et_##family##_kernels)[]

/* Runs the statements for each vector from `begin` to `end`, with `i` its position and `lanes` its length.
 * They are compiled twice, so that the main loop sees a constant length and has no branches for the tail. */
#define FOR_VECTORS(i, lanes, begin, end, ...)                                                               \
    do {                                                                                                     \
        int64_t i = (begin), i##_end = (end);                                                                \
        for (; i + LANES <= i##_end; i += LANES) {                                                           \
            const int64_t lanes = LANES;                                                                     \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
        if (i < i##_end) {                                                                                   \
            const int64_t lanes = i##_end - i;                                                               \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    } while (0)

/* Lanes past `lanes` are read as zero, and their memory is never touched. */
INLINE vf v_load(const float *from, int64_t lanes) {
    if (lanes < LANES) return v_load_first(from, lanes);
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void v_store(float *to, vf v, int64_t lanes) {
    if (lanes < LANES)
        v_store_first(to, v, lanes);
    else
        memcpy(to, &v, sizeof v);
}

INLINE void v_add_to(float *to, vf v, int64_t lanes) {
    v_store(to, v_load(to, lanes) + v, lanes);
}

INLINE void copy_floats(float *to, const float *from, int64_t count) {
    FOR_VECTORS(i, lanes, 0, count, { v_store(to + i, v_load(from + i, lanes), lanes); });
}

/* Claims a cache line before a store needs it. A line that other cores have read is slow to take back. */
INLINE void prefetch_for_writing(const float *address) {
#if defined(__x86_64__) && LANES > 4
    __asm__("prefetchw (%0)" : : "r"(address)); /* a no-op on the AVX2 processors that lack it */
#else
    __builtin_prefetch(address, 1);
#endif
}

INLINE int64_t round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

INLINE vi v_first(int64_t lanes) {
    return v_lane_numbers() < (int32_t)lanes;
}

INLINE float v_sum(vf v) {
    typedef float quad __attribute__((vector_size(16)));
    quad parts[LANES / 4];
    memcpy(parts, &v, sizeof v);
    for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
    return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

INLINE vf v_abs(vf v) {
    return (vf)((vi)v & INT32_MAX);
}

INLINE vf v_sign(vf v) {
    return v_where(v > 0, v_splat(1)) - v_where(v < 0, v_splat(1));
}

/* Both keep a NaN, so that divergence reaches the loss. */
INLINE vf v_relu(vf v) {
    return v_max(v_splat(0), v);
}

INLINE vf v_clamp(vf v, float low, float high) {
    return v_min(v_splat(high), v_max(v_splat(low), v));
}

/* exp(x) = power * (1 + excess), with power = 2^round(x / ln 2). Results stay normal numbers. */
typedef struct {
    vf power, excess;
} v_exp_parts;

INLINE v_exp_parts v_split_exp(vf x) {
    const float rounder = 0x1.8p23F; /* adding it leaves an integer in the low bits */
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F; /* n * ln2_high is exact */
    x = v_clamp(x, -87, 88);
    vf shifted = v_fma(x, v_splat((float)M_LOG2E), v_splat(rounder)), n = shifted - rounder;
    vf r = v_fma(n, v_splat(-ln2_low), v_fma(n, v_splat(-ln2_high), x));
    /* Taylor's series to r^7 is within 6e-9 for |r| <= ln(2) / 2. */
    static const float coefficients[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2};
    vf series = v_splat(1.F / 5040);
    for (size_t i = 0; i < ET_COUNT(coefficients); i++) series = v_fma(series, r, v_splat(coefficients[i]));
    return (v_exp_parts){(vf)(((vu)shifted + 127) << 23), v_fma(series, r * r, r)};
}

INLINE vf v_exp(vf x) {
    v_exp_parts parts = v_split_exp(x);
    return v_fma(parts.power, parts.excess, parts.power);
}

INLINE vf v_expm1(vf x) {
    v_exp_parts parts = v_split_exp(x);
    return v_fma(parts.power, parts.excess, parts.power - 1);
}

INLINE vf v_sigmoid(vf x) {
    return 1 / (1 + v_exp(-x));
}

INLINE vf v_tanh(vf x) {
    vf grown = v_expm1(2 * x);
    return grown / (grown + 2);
}

/* log(1 + exp(x)), from log(1 + t) = 2 atanh(t / (2 + t)) with t = exp(-|x|) <= 1. */
INLINE vf v_softplus(vf x) {
    vf t = v_exp(-v_abs(x)), s = t / (2 + t), series = v_splat(2.F / 15);
    for (int odd = 13; odd >= 1; odd -= 2) series = v_fma(series, s * s, v_splat(2.F / (float)odd));
    return v_fma(series, s, v_relu(x));
}

/* The normal distribution function, within 1e-7 (Abramowitz and Stegun, formula 7.1.26). */
INLINE vf v_normal_cdf(vf x) {
    static const float coefficients[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vf t = 1 / v_fma(v_abs(x), v_splat(0.3275911F * (float)M_SQRT1_2), v_splat(1));
    vf series = v_splat(1.061405429F);
    for (size_t i = 0; i < ET_COUNT(coefficients); i++) series = v_fma(series, t, v_splat(coefficients[i]));
    vf tail = 0.5F * series * t * v_exp(-0.5F * x * x);
    return v_select(x < 0, tail, 1 - tail);
}

/* `v`, at position `element` of its tensor, times et_mask_factor. */
INLINE vf v_drop(const et_mask *mask, int64_t element, vf v) {
    vu x = (vu)v_lane_numbers() * ET_MASK_STRIDE + (mask->origin + (uint32_t)element * ET_MASK_STRIDE);
    x = (x ^ x >> 16) * ET_MASK_MIX_1;
    x = (x ^ x >> 15 ^ mask->twist) * ET_MASK_MIX_2;
    return v_where((vi)(x >> 1) >= mask->threshold, v * mask->scale);
}

#endif
