#include "data/sort.h"

#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

/* Whole numbers that are ordered as the doubles are, with one zero. */
static uint64_t ordered_bits(double key) {
    uint64_t bits;
    key += 0.0;
    memcpy(&bits, &key, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

typedef struct {
    double *keys;
    uint32_t *rows;
} items;

static void sort_by_byte(items from, items to, size_t count, int shift) {
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++) starts[(ordered_bits(from.keys[i]) >> shift & 255) + 1]++;
    for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[ordered_bits(from.keys[i]) >> shift & 255]++;
        to.keys[place] = from.keys[i];
        if (from.rows && to.rows) to.rows[place] = from.rows[i];
    }
}

void et_sort_in(double *keys, uint32_t *rows, size_t count, void *spare) {
    items from = {keys, rows}, to = {spare, rows ? (uint32_t *)((double *)spare + count) : NULL};
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++) varying |= ordered_bits(keys[i]) ^ ordered_bits(keys[0]);
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(varying >> shift & 255)) continue;
        sort_by_byte(from, to, count, shift);
        items sorted = to;
        to = from;
        from = sorted;
    }
    if (from.keys != keys) memcpy(keys, from.keys, count * sizeof *keys);
    if (rows && from.rows && from.rows != rows) memcpy(rows, from.rows, count * sizeof *rows);
}

et_status et_sort(double *keys, uint32_t *rows, size_t count, et_error *err) {
    if (count < 2) return ET_OK;
    void *spare;
    ET_ALLOC(spare, calloc(count, rows ? ET_SORT_SPARE_BYTES : sizeof *keys), err);
    et_sort_in(keys, rows, count, spare);
    free(spare);
    return ET_OK;
}
