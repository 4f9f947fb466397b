/* Packed operands, and a strip of a product: a register tile (tile.h) that passes along them. */
#ifndef ET_KERNELS_TILES_H
#define ET_KERNELS_TILES_H

#include "backend/cpu/kernels/vector.h"

enum {
    TILE_ROWS = 6, /* with TILE_VECTORS, as many sums as the registers hold */
    TILE_WIDTH = TILE_VECTORS * LANES,
    BLOCK_DEPTH = 256,
    BLOCK_WIDTH = 256
};

/* A matrix that will be read soon. What another core wrote last is far away, and reads across rows defeat the
 * hardware's prefetcher, so each tile asks for a few of its cache lines while it computes. */
typedef struct {
    const float *row; /* the one being fetched */
    int64_t stride, width, rows_left, column;
    int64_t lines_per_tile;
} lookahead;

INLINE lookahead look_at(const float *first, int64_t stride, int64_t rows, int64_t width, int64_t tiles) {
    return (lookahead){first, stride, width, rows, 0, rows * (width / LINE + 1) / tiles + 1};
}

/* Up to TILE_ROWS rows of a, times a packed block of b. */
typedef struct {
    const float *a, *b;
    float *c;
    int64_t a_row, a_column, c_row;
    int64_t depth, width;
    bool accumulate; /* c holds the sums over earlier blocks of k */
    lookahead next_a, next_b;
} strip;

/* Packed b is a row of panels, each [depth, TILE_WIDTH], with zeros up to a whole vector. */
INLINE float *packed_at(float *packed, int64_t depth, int64_t k, int64_t column) {
    uint64_t within = (uint64_t)column % TILE_WIDTH;
    return packed + (column - (int64_t)within) * depth + k * TILE_WIDTH + within;
}

/* The size of the fewest equal blocks, of at most `limit`, that cover `total`. */
INLINE int64_t even_block(int64_t total, int64_t limit, int64_t grain) {
    int64_t blocks = (total + limit - 1) / limit;
    return round_up((total + blocks - 1) / blocks, grain);
}

#define multiply_strip ISA(et_multiply_strip)
void multiply_strip(strip *s, int64_t rows);
/* Any number of rows. Moves `a` and `c` past them. */
#define multiply_downwards ISA(et_multiply_downwards)
void multiply_downwards(strip *s, int64_t rows);

/* From b's rows, or from its columns, that lie `stride` apart. */
#define pack_b_rows ISA(et_pack_b_rows)
void pack_b_rows(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed);
#define pack_b_columns ISA(et_pack_b_columns)
void pack_b_columns(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed);

/* Packs columns of memory into tiles of [depth, TILE_ROWS]. `readable` columns may be read, at least `rows`.
 */
#define pack_a ISA(et_pack_a)
void pack_a(const float *a, int64_t stride, int64_t depth, int64_t rows, int64_t readable, float *packed);

#endif
