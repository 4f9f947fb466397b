#include "backend/cpu/kernels/panels.h"

enum {
    STEPS_PER_FETCH = 2 /* of k */
};

typedef struct {
    const char *at;
    int64_t step;
} cursor;

/* `p` is narrowed to one panel. */
INLINE void multiply_tile(const panel_product *p, int64_t row, cursor *ahead, const int rows,
                          const int vectors) {
    const int64_t a_row = p->a_row, a_column = p->a_column, b_row = p->b_row, c_row = p->c_row;
    const float *a = p->a + row * a_row, *b = p->b;
    float *c = p->c + row * c_row;
    vf sums[TILE_ROWS][TILE_VECTORS] = {0};
    if (p->accumulate || p->bias) {
        const float *start = p->accumulate ? c : p->bias;
#pragma GCC unroll 6
        for (int64_t i = 0; i < rows; i++, start += p->accumulate ? c_row : 0) {
#pragma GCC unroll 4
            for (int64_t v = 0; v < vectors; v++) sums[i][v] = v_load(start + v * LANES, LANES);
        }
    }
    for (int64_t fetches = p->depth / STEPS_PER_FETCH; fetches > 0; fetches--) {
#pragma GCC unroll 2
        for (cursor *next = ahead; next < ahead + STREAMS; next->at += next->step, next++)
            __builtin_prefetch(next->at, 0, 2);
#pragma GCC unroll 4
        for (int k = 0; k < STEPS_PER_FETCH; k++, a += a_column, b += b_row)
            add_products(sums, a, a_row, b, rows, vectors);
    }
    for (int64_t k = p->depth % STEPS_PER_FETCH; k > 0; k--, a += a_column, b += b_row)
        add_products(sums, a, a_row, b, rows, vectors);
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) v_store(c + i * c_row + v * LANES, sums[i][v], LANES);
    }
}

INLINE void multiply_panel(const panel_product *p, cursor *ahead, const int vectors) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS) multiply_tile(p, row, ahead, TILE_ROWS, vectors);
    switch (p->rows - row) {
    case 1: multiply_tile(p, row, ahead, 1, vectors); break;
    case 2: multiply_tile(p, row, ahead, 2, vectors); break;
    case 3: multiply_tile(p, row, ahead, 3, vectors); break;
    case 4: multiply_tile(p, row, ahead, 4, vectors); break;
    case 5: multiply_tile(p, row, ahead, 5, vectors); break;
    default: break;
    }
}

void multiply_panels(const panel_product *whole) {
    panel_product p = *whole;
    int64_t panels = (p.width + TILE_WIDTH - 1) / TILE_WIDTH;
    int64_t fetches = panels * ((p.rows + TILE_ROWS - 1) / TILE_ROWS) * ET_MAX(p.depth / STEPS_PER_FETCH, 1);
    cursor ahead[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        ahead[i] = (cursor){(const char *)(p.ahead[i].floats ? p.ahead[i].from : p.b),
                            p.ahead[i].floats * (int64_t)sizeof(float) / fetches};
    for (int64_t panel = 0; panel < panels; panel++) {
        int64_t first = panel * TILE_WIDTH,
                wanted = ET_MIN((p.width - first + LANES - 1) / LANES, TILE_VECTORS);
        p.b = whole->b + panel * p.b_panel;
        p.c = whole->c + first;
        p.bias = whole->bias ? whole->bias + first : NULL;
#pragma GCC unroll 4
        for (int vectors = 1; vectors <= TILE_VECTORS; vectors++)
            if (vectors == wanted) multiply_panel(&p, ahead, vectors);
    }
}
