/* Counter-based random numbers: a draw is a pure function of a key and a position. Nothing has to be saved
 * for a resume, and it makes no difference which thread or worker draws. */
#ifndef ET_BASE_RANDOM_H
#define ET_BASE_RANDOM_H

#include <stdint.h>

/* The key of one named use of a seed, such as "split" or a weight's name. */
uint64_t et_random_key(uint64_t seed, const char *purpose);

/* SplitMix64 at position `counter`. The result can serve as a key in turn. */
static inline uint64_t et_random_bits(uint64_t key, uint64_t counter) {
    uint64_t x = key + (counter + 1) * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* In [0, 1). */
static inline double et_random_uniform(uint64_t key, uint64_t counter) {
    return (double)(int64_t)(et_random_bits(key, counter) >> 11) * 0x1p-53;
}

double et_random_normal(uint64_t key, uint64_t counter);

/* Item `position` of a random permutation of 0 to count - 1, found without building the permutation. */
uint64_t et_random_permuted(uint64_t key, uint64_t count, uint64_t position);

#endif
