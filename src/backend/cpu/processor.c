#include "backend/cpu/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#endif

#if defined(ET_WITH_AVX512)
/* Not every compiler's __builtin_cpu_supports knows it. */
static bool has_amx(void) {
    const unsigned amx_bf16 = 1U << 22;
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & amx_bf16);
}
#endif

et_status et_choose_isa(et_isa *out, const char *cap, et_error *err) {
    bool up_to_avx512 = !cap || strcmp(cap, "avx512") == 0;
    bool up_to_avx2 = up_to_avx512 || strcmp(cap, "avx2") == 0;
    if (!up_to_avx2 && strcmp(cap, "portable") != 0)
        return et_fail(err, ET_INVALID, "ETUDE_ISA is '%s'; it must be portable, avx2 or avx512", cap);
    *out = (et_isa){.name = "portable", .kernels = et_kernels_portable};
#if defined(__x86_64__)
    if (up_to_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        *out = (et_isa){"avx2", et_kernels_avx2, .skips_zeros = true};
#endif
#if defined(ET_WITH_AVX512)
    if (up_to_avx512 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        *out = (et_isa){"avx512", et_kernels_avx512, __builtin_cpu_supports("avx512bf16") != 0,
                        .skips_zeros = true, .amx = has_amx()};
#endif
    return ET_OK;
}

#if defined(__x86_64__)
enum {
    FLUSH_BITS = 0x8040
}; /* MXCSR: flush results to zero, and read denormals as zero */

static uint64_t float_mode(void) {
    return _mm_getcsr();
}

void et_restore_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum {
    FLUSH_BITS = 1 << 24
}; /* FPCR.FZ */

static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void et_restore_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#error "Etude builds for x86-64 and 64-bit Arm; add this processor's flush-to-zero control here"
#endif

uint64_t et_flush_denormals(void) {
    uint64_t mode = float_mode();
    et_restore_float_mode(mode | FLUSH_BITS);
    return mode;
}
