#include "backend/cpu/kernels/panels.h"

enum {
    BURST_DEPTH = 64 /* a tile asks for a few lines of each stream once in so many steps of k */
};

typedef struct {
    const float *from;
    int64_t done, floats, per_burst;
} paced_stream;

INLINE void fetch_burst(paced_stream *streams) {
#pragma GCC unroll 4
    for (paced_stream *s = streams; s < streams + STREAMS; s++) {
        int64_t at = s->done, end = ET_MIN(at + s->per_burst, s->floats);
        for (; at < end; at += LINE) __builtin_prefetch(s->from + at, 0, 2);
        s->done = at;
    }
}

INLINE void multiply_tile(const panel_product *p, const float *a, const float *b, float *c,
                          paced_stream *streams, const int rows, const int vectors) {
    const int64_t a_row = p->a_row, a_column = p->a_column, b_row = p->b_row, c_row = p->c_row;
    vf sums[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[i][v] = p->accumulate ? v_load(c + i * c_row + v * LANES, LANES) : v_splat(0);
    }
    for (int64_t left = p->depth; left > 0; left -= BURST_DEPTH) {
        fetch_burst(streams);
#pragma GCC unroll 2
        for (int64_t k = ET_MIN(left, BURST_DEPTH); k > 0; k--, a += a_column, b += b_row) {
            vf b_values[TILE_VECTORS];
#pragma GCC unroll 4
            for (int64_t v = 0; v < vectors; v++) b_values[v] = v_load(b + v * LANES, LANES);
#pragma GCC unroll 6
            for (int64_t i = 0; i < rows; i++) {
                vf a_value = v_splat(a[i * a_row]);
#pragma GCC unroll 4
                for (int64_t v = 0; v < vectors; v++) sums[i][v] = v_fma(a_value, b_values[v], sums[i][v]);
            }
        }
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) v_store(c + i * c_row + v * LANES, sums[i][v], LANES);
    }
}

INLINE void multiply_panel(const panel_product *p, const float *b, float *c, paced_stream *streams,
                           const int vectors) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
        multiply_tile(p, p->a + row * p->a_row, b, c + row * p->c_row, streams, TILE_ROWS, vectors);
#pragma GCC unroll 3
    for (int rows = 4; rows > 0; rows /= 2) {
        if (row + rows > p->rows) continue;
        multiply_tile(p, p->a + row * p->a_row, b, c + row * p->c_row, streams, rows, vectors);
        row += rows;
    }
}

void multiply_panels(const panel_product *p) {
    int64_t panels = (p->width + TILE_WIDTH - 1) / TILE_WIDTH;
    int64_t bursts = panels * ((p->rows + TILE_ROWS - 1) / TILE_ROWS) * ((p->depth - 1) / BURST_DEPTH + 1);
    paced_stream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = (paced_stream){p->ahead[i].from, 0, p->ahead[i].floats, p->ahead[i].floats / bursts + 1};
    for (int64_t panel = 0; panel < panels; panel++) {
        int64_t wanted = ET_MIN((p->width - panel * TILE_WIDTH + LANES - 1) / LANES, TILE_VECTORS);
#pragma GCC unroll 4
        for (int vectors = 1; vectors <= TILE_VECTORS; vectors++)
            if (vectors == wanted)
                multiply_panel(p, p->b + panel * p->b_panel, p->c + panel * p->c_panel, streams, vectors);
    }
}
