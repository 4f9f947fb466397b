/* The register tile, which sums a product in the order of k. Its callers move it along the rows of a result
 * (tiles.c) or down its columns (panels.c, prepacked.c). */
#ifndef ET_KERNELS_TILE_H
#define ET_KERNELS_TILE_H

#include "backend/cpu/kernels/tiles.h"

enum {
    STEPS_PER_FETCH = 2 /* of k */
};

/* Memory that is fetched a little at a time. */
typedef struct {
    const char *at;
    int64_t step;
} cursor;

/* The factors of a tile: a [rows, depth] and b [depth, vectors]. */
typedef struct {
    const float *a, *b;
    int64_t a_row, a_column, b_row;
    int64_t b_line; /* from one cache line of b's row to the next */
    int64_t depth;
} factors;

typedef vf tile[TILE_ROWS][TILE_VECTORS];

/* One step of k: a column of a, times a row of b. */
INLINE void add_products(tile sums, factors *of, const int rows, const int vectors) {
    vf b_values[TILE_VECTORS];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        b_values[v] = v_load(of->b + v * LANES / LINE * of->b_line + v * LANES % LINE, LANES);
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
        vf a_value = v_splat(of->a[i * of->a_row]);
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) sums[i][v] = v_fma(a_value, b_values[v], sums[i][v]);
    }
    of->a += of->a_column;
    of->b += of->b_row;
}

/* Adds a * b to the sums, and meanwhile advances the first `streams` cursors. */
INLINE void multiply_tile(tile sums, factors of, const int rows, const int vectors, cursor *ahead,
                          const int streams) {
    if (!streams) {
#pragma GCC unroll 4
        for (int64_t k = of.depth; k > 0; k--) add_products(sums, &of, rows, vectors);
        return;
    }
    for (int64_t fetches = of.depth / STEPS_PER_FETCH; fetches > 0; fetches--) {
#pragma GCC unroll 8
        for (int i = 0; i < streams; ahead[i].at += ahead[i].step, i++) __builtin_prefetch(ahead[i].at, 0, 2);
#pragma GCC unroll 4
        for (int k = 0; k < STEPS_PER_FETCH; k++) add_products(sums, &of, rows, vectors);
    }
    for (int64_t k = of.depth % STEPS_PER_FETCH; k > 0; k--) add_products(sums, &of, rows, vectors);
}

/* Starts one row of a tile from zeros, unless it `loads`. Here and below, a row's last vector has
 * `last_lanes`. */
INLINE void start_row(vf *sums, bool loads, const float *from, const int vectors, int64_t last_lanes) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = loads ? v_load(from + v * LANES, v == vectors - 1 ? last_lanes : LANES) : v_splat(0);
}

INLINE void store_tile(tile sums, float *to, int64_t stride, const int rows, const int vectors,
                       int64_t last_lanes) {
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            v_store(to + i * stride + v * LANES, sums[i][v], v == vectors - 1 ? last_lanes : LANES);
    }
}

#endif
