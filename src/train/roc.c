#include "train/roc.h"

#include <math.h>

static void insertion_sort(uint32_t *keys, size_t count) {
    for (size_t i = 1; i < count; i++) {
        uint32_t key = keys[i];
        size_t place = i;
        for (; place && keys[place - 1] > key; place--) keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

/* In place, by the byte at `shift` and then those below it. */
static void radix_sort(uint32_t *keys, size_t count, int shift) {
    const size_t few = 48;
    if (count <= few) {
        insertion_sort(keys, count);
        return;
    }
    size_t next[256], ends[256] = {0};
    for (size_t i = 0; i < count; i++) ends[keys[i] >> shift & 255]++;
    for (size_t digit = 0, total = 0; digit < 256; digit++) {
        next[digit] = total;
        ends[digit] = total += ends[digit];
    }
    for (size_t digit = 0, start = 0; digit < 256; start = ends[digit++]) {
        /* Each swap puts one key where it belongs, and no swap waits for the one before it. */
        while (next[digit] < ends[digit]) {
            for (size_t i = next[digit]; i < ends[digit]; i++) {
                uint32_t key = keys[i], *home = &keys[next[key >> shift & 255]++];
                keys[i] = *home;
                *home = key;
            }
        }
        if (shift) radix_sort(keys + start, ends[digit] - start, shift - 8);
    }
}

double et_roc_auc(uint32_t *keys, size_t rows) {
    size_t seen[2] = {0}, half_wins = 0;
    radix_sort(keys, rows, 24);
    for (size_t i = 0; i < rows;) {
        size_t tied[2] = {0};
        for (uint32_t score = keys[i] >> 1; i < rows && keys[i] >> 1 == score; i++) tied[keys[i] & 1]++;
        half_wins += tied[1] * (2 * seen[0] + tied[0]);
        seen[0] += tied[0];
        seen[1] += tied[1];
    }
    return seen[0] && seen[1] ? (double)half_wins / (double)(2 * seen[0] * seen[1]) : NAN;
}
