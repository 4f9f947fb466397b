/* Products with a matrix in panels. Workers share the panels, so each weight is read once, in the order of
 * memory. A panel stays in the first-level cache while all rows pass it, and the next is fetched meanwhile.
 */
#include "graph/ops/prepacked.h"

#include "backend/cpu/kernels/tile.h"

KERNEL(prepack) {
    const bool transposed = *(const int *)call->attrs;
    const int64_t inputs = call->in[0].shape.dims[transposed], outputs = call->in[0].shape.dims[!transposed];
    const float *w = call->in[0].data;
    float *panels = call->out[0].data;
    et_range columns = et_worker_share(worker, call->out[0].shape.dims[0] * ET_PANEL_WIDTH, ET_PANEL_WIDTH);
    for (int64_t first = 0; first < inputs; first += 8) {
        for (int64_t n = columns.begin; n < columns.end; n += 8) {
            float *to = panels + et_panel_element(inputs, first, n);
            bool whole = first + 8 <= inputs && n + 8 <= outputs;
            if (whole && transposed) {
                transpose_8x8(w + n * inputs + first, inputs, to, ET_PANEL_WIDTH);
                continue;
            }
            for (int64_t k = first; k < ET_MIN(first + 8, inputs); k++, to += ET_PANEL_WIDTH) {
                if (whole) memcpy(to, w + k * outputs + n, 8 * sizeof *to);
                for (int64_t i = n; !whole && i < n + 8; i++)
                    to[i - n] = i < outputs ? w[transposed ? i * inputs + k : k * outputs + i] : 0;
            }
        }
    }
}

typedef struct {
    const float *x, *panels, *bias;
    float *y;
    int64_t inputs, outputs;
    bool relu;
} layer;

INLINE void multiply_at(const layer *l, int64_t row, int64_t column, const int rows) {
    enum {
        PANELS = (TILE_WIDTH + ET_PANEL_WIDTH - 1) / ET_PANEL_WIDTH,
        STREAMS = PANELS * STEPS_PER_FETCH
    };
    const int64_t inputs = l->inputs, panel = inputs * ET_PANEL_WIDTH;
    const float *w = l->panels + et_panel_element(inputs, 0, column);
    float *y = l->y + row * l->outputs + column;
    cursor ahead[STREAMS];
    for (int64_t i = 0; i < STREAMS; i++)
        ahead[i] = (cursor){(const char *)(w + (PANELS + i % PANELS) * panel + i / PANELS * ET_PANEL_WIDTH),
                            sizeof(float) * STEPS_PER_FETCH * ET_PANEL_WIDTH};
    tile sums;
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
        start_row(sums[i], false, y, TILE_VECTORS, LANES);
        prefetch_for_writing(y + i * l->outputs + TILE_WIDTH);
    }
    multiply_tile(sums, (factors){l->x + row * inputs, w, inputs, 1, ET_PANEL_WIDTH, panel, inputs}, rows,
                  TILE_VECTORS, ahead, STREAMS);
#pragma GCC unroll 4
    for (int64_t v = 0; v < TILE_VECTORS; v++) {
        int64_t lanes = ET_MIN(l->outputs - column - v * LANES, LANES);
        if (lanes <= 0) break;
        vf bias = l->bias ? v_load(l->bias + column + v * LANES, lanes) : v_splat(0);
#pragma GCC unroll 6
        for (int64_t i = 0; i < rows; i++)
            v_store(y + i * l->outputs + v * LANES, l->relu ? v_relu(sums[i][v] + bias) : sums[i][v] + bias,
                    lanes);
    }
}

KERNEL(dense_prepacked) {
    const et_dense_prepacked_attrs *attrs = call->attrs;
    const layer l = {
        call->in[0].data, call->in[1].data, call->in[2].data, call->out[0].data, et_width(&call->in[0].shape),
        attrs->width,     attrs->relu};
    int64_t height = et_height(&call->in[0].shape), tiles = (height + TILE_ROWS - 1) / TILE_ROWS;
    et_range columns = et_worker_share(worker, l.outputs, round_up(TILE_WIDTH, LINE));
    for (int64_t column = columns.begin; column < columns.end; column += TILE_WIDTH) {
        /* Tiles of nearly equal height: a last one of a row or two would wait for its few sums. */
        for (int64_t row = 0, left = tiles, rows; left > 0; row += rows, left--) {
            rows = (height - row + left - 1) / left;
            switch (rows) {
            case 1: multiply_at(&l, row, column, 1); break;
            case 2: multiply_at(&l, row, column, 2); break;
            case 3: multiply_at(&l, row, column, 3); break;
            case 4: multiply_at(&l, row, column, 4); break;
            case 5: multiply_at(&l, row, column, 5); break;
            default: multiply_at(&l, row, column, TILE_ROWS);
            }
        }
    }
}

KERNELS(prepacked) = {
    {.op = &et_op_prepack, .run = prepack},
    {.op = &et_op_dense_prepacked, .run = dense_prepacked},
    {.op = NULL},
};
