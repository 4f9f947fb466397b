#include "backend/cpu/kernels/panels.h"

#include "backend/cpu/kernels/tile.h"

/* `p` is narrowed to one panel. */
INLINE void multiply_at(const panel_product *p, int64_t row, cursor *ahead, const int rows,
                        const int vectors) {
    const factors of = {p->a + row * p->a_row, p->b, p->a_row, p->a_column, p->b_row, LINE, p->depth};
    const int64_t c_row = p->c_row;
    float *c = p->c + row * c_row;
    tile sums;
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++)
        start_row(sums[i], p->accumulate || p->bias, p->accumulate ? c + i * c_row : p->bias, vectors, LANES);
    multiply_tile(sums, of, rows, vectors, ahead, STREAMS);
    store_tile(sums, c, c_row, rows, vectors, LANES);
}

INLINE void multiply_panel(const panel_product *p, cursor *ahead, const int vectors) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS) multiply_at(p, row, ahead, TILE_ROWS, vectors);
#pragma GCC unroll 5
    for (int rows = 1; rows < TILE_ROWS; rows++)
        if (rows == p->rows - row) multiply_at(p, row, ahead, rows, vectors);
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
