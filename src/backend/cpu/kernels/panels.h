/* The product at the heart of every convolution. A panel of b stays in the first-level cache while a's rows
 * pass along it. Each sum runs in the order of k. */
#ifndef ET_KERNELS_PANELS_H
#define ET_KERNELS_PANELS_H

#include "backend/cpu/kernels/tiles.h"

/* Memory that will be needed soon. A product fetches it at an even pace while it computes. */
typedef struct {
    const float *from;
    int64_t floats;
} stream;

/* What lies from `begin` to `end` when `whole` is cut into `pieces`. */
INLINE stream piece_of(stream whole, int64_t begin, int64_t end, int64_t pieces) {
    if (!whole.floats || begin >= pieces) return (stream){0};
    int64_t first = whole.floats * begin / pieces;
    return (stream){whole.from + first, whole.floats * ET_MIN(end, pieces) / pieces - first};
}

enum {
    STREAMS = 2
};

/* c [rows, width] = a [rows, depth] * b [depth, width]. The bias and the rows of b and c have room for whole
 * vectors. b's panels of TILE_WIDTH columns start `b_panel` apart. */
typedef struct {
    const float *a, *b;
    float *c;
    int64_t rows, depth, width;
    int64_t a_row, a_column, b_row, b_panel, c_row;
    bool accumulate;   /* the sums start from c */
    const float *bias; /* or else from this row; may be NULL */
    stream ahead[STREAMS];
} panel_product;

#define multiply_panels ISA(et_multiply_panels)
void multiply_panels(const panel_product *whole);

/* The distance between rows of `width` floats that keeps a column from crowding a few sets of the cache. */
INLINE int64_t pitch_for(int64_t width) {
    int64_t pitch = round_up(width, LANES);
    return pitch % ((int64_t)8 * LINE) ? pitch : pitch + LINE;
}

#endif
