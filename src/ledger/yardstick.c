#include "ledger/yardstick.h"

#include "base/machine.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    CHAINS = 12, /* independent sums, which hide the latency */
    ROUNDS = 8000
};

/* Defines a function that returns the FLOPs that it did. The empty asm keeps each sum in its register. */
#define SPINNER(name, vector, constraint, multiply_add)                                                      \
    static double name(int rounds) {                                                                         \
        vector half = (vector){0} + 0.5F, sums[CHAINS] = {0};                                                \
        for (int round = 0; round < rounds; round++) {                                                       \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                      \
                vector sum = multiply_add(sums[i], half, half);                                              \
                __asm__ volatile("" : constraint(sum));                                                      \
                sums[i] = sum;                                                                               \
            }                                                                                                \
        }                                                                                                    \
        return 2.0 * rounds * CHAINS * (double)sizeof half / sizeof(float);                                  \
    }

#if defined(__x86_64__)
#define UNFUSED(a, b, c) ((a) * (b) + (c))
SPINNER(spin_sse, __m128, "+x", UNFUSED)
__attribute__((target("avx2,fma"))) SPINNER(spin_avx2, __m256, "+x", _mm256_fmadd_ps)
__attribute__((target("avx512f"))) SPINNER(spin_avx512, __m512, "+v", _mm512_fmadd_ps)

static double spin(int rounds) {
    if (__builtin_cpu_supports("avx512f")) return spin_avx512(rounds);
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? spin_avx2(rounds) : spin_sse(rounds);
}
#else
#include <arm_neon.h>
SPINNER(spin, float32x4_t, "+w", vfmaq_f32)
#endif

double et_yardstick_rate(void) {
    spin(ROUNDS / 8); /* wakes the vector units */
    double start = et_now(), flops = spin(ROUNDS), seconds = et_now() - start;
    return seconds > 0 ? flops / seconds : flops;
}
