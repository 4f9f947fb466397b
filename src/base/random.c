#include "base/random.h"

#include "base/hash.h"

#include <math.h>
#include <string.h>

uint64_t et_random_key(uint64_t seed, const char *purpose) {
    return et_hash(purpose, strlen(purpose), et_random_bits(seed, 0));
}

double et_random_normal(uint64_t key, uint64_t counter) {
    double radius = sqrt(-2 * log(1 - et_random_uniform(key, 2 * counter)));
    return radius * cos(2 * M_PI * et_random_uniform(key, 2 * counter + 1));
}

/* A Feistel network permutes the next power of two; walking its cycles brings a result back into range. */
uint64_t et_random_permuted(uint64_t key, uint64_t count, uint64_t position) {
    int bits = count <= 64 ? 6 : 64 - __builtin_clzll(count - 1); /* narrower halves would mix badly */
    int low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1, high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;
    do {
        uint64_t low = position & low_mask, high = position >> low_bits;
        for (uint64_t round = 0; round < 4; round += 2) {
            high ^= et_random_bits(key, 4 * low + round) & high_mask;
            low ^= et_random_bits(key, 4 * high + round + 1) & low_mask;
        }
        position = high << low_bits | low;
    } while (position >= count);
    return position;
}
