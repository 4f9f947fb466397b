/* A random permutation of 0 to count - 1 that is never built, at a few nanoseconds an item. */
#ifndef ET_DATA_PERMUTATION_H
#define ET_DATA_PERMUTATION_H

#include "base/random.h"

/* A Feistel network on a nearly square grid, whose last row alone may lie past the count. */
typedef struct {
    uint32_t count, height;
    int width_bits;
    uint64_t keys[4];
} et_permutation;

static inline et_permutation et_permutation_of(uint64_t key, uint32_t count) {
    const uint32_t shortest_side = 8; /* shorter ones would mix badly */
    int width_bits = count <= 64 ? 3 : (32 - __builtin_clz(count - 1)) / 2;
    uint32_t height = count <= 64 ? shortest_side : ((count - 1) >> width_bits) + 1;
    return (et_permutation){
        count,
        height,
        width_bits,
        {et_random_bits(key, 0), et_random_bits(key, 1), et_random_bits(key, 2), et_random_bits(key, 3)}};
}

/* 32 random bits. */
static inline uint64_t et_permutation_round(uint64_t key, uint64_t half) {
    uint64_t x = (half + key) * 0x9e3779b97f4a7c15U;
    return (x ^ x >> 32) * 0xbf58476d1ce4e5b9U >> 32;
}

static inline uint32_t et_permuted(const et_permutation *order, uint32_t position) {
    uint64_t mask = (UINT64_C(1) << order->width_bits) - 1, place = position;
    do {
        uint64_t x = place & mask, y = place >> order->width_bits;
        for (int round = 0; round < 4; round += 2) {
            y += et_permutation_round(order->keys[round], x) * order->height >> 32;
            y -= order->height & -(uint64_t)(y >= order->height);
            x ^= et_permutation_round(order->keys[round + 1], y) & mask;
        }
        place = y << order->width_bits | x;
    } while (place >= order->count);
    return (uint32_t)place;
}

#endif
