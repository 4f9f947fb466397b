#include "backend/cpu/kernels/tiles.h"

#include "backend/cpu/kernels/tile.h"

INLINE void fetch_ahead(lookahead *next) {
    for (int64_t line = 0; line < next->lines_per_tile && next->rows_left > 0; line++) {
        __builtin_prefetch(next->row + next->column, 0, 2);
        next->column += LINE;
        if (next->column < next->width) continue;
        next->column = 0;
        if (--next->rows_left > 0) next->row += next->stride;
    }
}

INLINE void fetch_for_tile(strip *s) {
    fetch_ahead(&s->next_a);
    fetch_ahead(&s->next_b);
}

INLINE void multiply_at(const strip *s, int64_t column, const int rows, const int vectors,
                        int64_t last_lanes) {
    const factors of = {s->a, s->b + column * s->depth, s->a_row, s->a_column, TILE_WIDTH, LINE, s->depth};
    const int64_t c_row = s->c_row;
    float *c = s->c + column;
    tile sums;
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
        start_row(sums[i], s->accumulate, c + i * c_row, vectors, last_lanes);
        for (int64_t line = 0; line < TILE_WIDTH; line += LINE)
            prefetch_for_writing(c + i * c_row + TILE_WIDTH + line);
    }
    multiply_tile(sums, of, rows, vectors, NULL, 0);
    store_tile(sums, c, c_row, rows, vectors, last_lanes);
}

INLINE void multiply_rows(strip *s, const int rows) {
    int64_t column = 0;
    for (; column + TILE_WIDTH <= s->width; column += TILE_WIDTH) {
        fetch_for_tile(s);
        multiply_at(s, column, rows, TILE_VECTORS, LANES);
    }
    int64_t left = s->width - column;
    if (column == 0) fetch_for_tile(s);
#pragma GCC unroll 4
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        int64_t last_lanes = left - (int64_t)(vectors - 1) * LANES;
        if (last_lanes > 0 && last_lanes <= LANES) multiply_at(s, column, rows, vectors, last_lanes);
    }
}

void multiply_strip(strip *s, int64_t rows) {
    switch (rows) {
    case 1: multiply_rows(s, 1); break;
    case 2: multiply_rows(s, 2); break;
    case 3: multiply_rows(s, 3); break;
    case 4: multiply_rows(s, 4); break;
    case 5: multiply_rows(s, 5); break;
    default: multiply_rows(s, TILE_ROWS);
    }
}

/* A tile of one vector has too few sums to hide the latency of a multiply-add, so two run abreast. */
static void multiply_two_narrow_strips(strip *s) {
    factors upper = {s->a, s->b, s->a_row, s->a_column, TILE_WIDTH, LINE, s->depth}, lower = upper;
    const int64_t c_row = s->c_row, lanes = s->width;
    float *c = s->c;
    tile above, below;
    lower.a += TILE_ROWS * lower.a_row;
    fetch_for_tile(s);
    fetch_for_tile(s);
#pragma GCC unroll 6
    for (int64_t i = 0; i < TILE_ROWS; i++) {
        start_row(above[i], s->accumulate, c + i * c_row, 1, lanes);
        start_row(below[i], s->accumulate, c + (TILE_ROWS + i) * c_row, 1, lanes);
    }
    for (int64_t k = upper.depth; k > 0; k--) {
        add_products(above, &upper, TILE_ROWS, 1);
        add_products(below, &lower, TILE_ROWS, 1);
    }
    store_tile(above, c, c_row, TILE_ROWS, 1, lanes);
    store_tile(below, c + TILE_ROWS * c_row, c_row, TILE_ROWS, 1, lanes);
}

INLINE void move_down(strip *s, int64_t rows) {
    s->a += rows * s->a_row;
    s->c += rows * s->c_row;
}

void multiply_downwards(strip *s, int64_t rows) {
    const int64_t pair = 2 * (int64_t)TILE_ROWS;
    for (; s->width <= LANES && rows >= pair; rows -= pair) {
        multiply_two_narrow_strips(s);
        move_down(s, pair);
    }
    if (!rows) return;
    for (int64_t height = even_block(rows, TILE_ROWS, 1); rows > 0; rows -= height) {
        height = ET_MIN(height, rows);
        multiply_strip(s, height);
        move_down(s, height);
    }
}

void pack_b_rows(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed) {
    for (int64_t first = 0; first < depth; first += 8) {
        int64_t last = ET_MIN(first + 8, depth);
        FOR_VECTORS(j, lanes, 0, width, {
            float *to = packed_at(packed, depth, 0, j);
            for (int64_t k = first; k < last; k++)
                v_store(to + k * TILE_WIDTH, v_load(b + k * stride + j, lanes), LANES);
        });
    }
}

void pack_b_columns(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed) {
    for (int64_t j = 0; j < width; j += 8) {
        int64_t k = 0, count = ET_MIN(8, width - j);
        float *to = packed_at(packed, depth, 0, j);
        for (; count == 8 && k + 8 <= depth; k += 8)
            transpose_8x8(b + j * stride + k, stride, to + k * TILE_WIDTH, TILE_WIDTH);
        for (; k < depth; k++)
            for (int64_t i = 0; i < count; i++) to[k * TILE_WIDTH + i] = b[(j + i) * stride + k];
    }
    for (int64_t j = width; j % LANES; j++)
        for (int64_t k = 0; k < depth; k++) *packed_at(packed, depth, k, j) = 0;
}

/* Copying eight floats is cheaper than copying six; the surplus is overwritten or unused. */
void pack_a(const float *a, int64_t stride, int64_t depth, int64_t rows, int64_t readable, float *packed) {
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t i = 0; i < rows; i += TILE_ROWS) {
            float *to = packed + i * depth + k * TILE_ROWS;
            if (i + 8 <= readable && k + 1 < depth)
                memcpy(to, a + k * stride + i, 8 * sizeof(float));
            else
                copy_floats(to, a + k * stride + i, ET_MIN(TILE_ROWS, rows - i));
        }
    }
}
