#include "ledger/yardstick.h"

#include "base/machine.h"
#include "base/team.h"

#include <math.h>
#include <stdatomic.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    CHAINS = 12, /* independent sums, which hide the latency */
    ROUNDS = 6000,
    LINES = 256 /* that one thread passes to another */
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
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? spin_avx2(rounds)
                                                                           : spin_sse(rounds);
}
#else
#include <arm_neon.h>
SPINNER(spin, float32x4_t, "+w", vfmaq_f32)
#endif

static double idle(int rounds) {
    for (int round = 0; round < rounds; round++) __asm__ volatile(".rept 32\nnop\n.endr");
    return 32.0 * rounds;
}

static void keep_slowest(_Atomic double *slowest, double (*loop)(int rounds)) {
    loop(ROUNDS / 8); /* wakes the units */
    double start = et_now(), work = loop(ROUNDS), rate = work / fmax(et_now() - start, 1e-9),
           known = *slowest;
    while (rate < known && !atomic_compare_exchange_weak(slowest, &known, rate)) continue;
}

typedef struct {
    _Atomic double flops, instructions;
    double bytes;
    _Alignas(64) volatile char lines[LINES][64];
} trial;

static double take_lines(trial *shared) {
    double start = et_now();
    for (int i = 0; i < LINES; i++) shared->lines[i][0]++;
    atomic_thread_fence(memory_order_seq_cst);
    return (double)sizeof shared->lines / fmax(et_now() - start, 1e-9);
}

static void run_loops(void *user, et_worker worker) {
    trial *shared = user;
    if (worker.index == 0) take_lines(shared);
    et_team_wait(worker);
    if (worker.index > 0 && worker.index == worker.count - 1) shared->bytes = take_lines(shared);
    keep_slowest(&shared->flops, spin);
    keep_slowest(&shared->instructions, idle);
}

et_rates et_yardstick_run(int threads) {
    trial shared = {.flops = INFINITY, .instructions = INFINITY};
    et_team_run(threads, run_loops, &shared);
    return (et_rates){shared.flops, shared.instructions, shared.bytes};
}
