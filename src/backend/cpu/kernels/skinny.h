/* Products with a side of very few values, as in a model's last layer, where tiles would be mostly idle. */
#ifndef ET_KERNELS_SKINNY_H
#define ET_KERNELS_SKINNY_H

#include "backend/cpu/kernels/vector.h"

enum {
    SKINNY_SIDE = 3,
    SKINNY_CHAINS = 4 /* independent sums, to hide the latency of adding */
};

/* A dot product for each result. `scratch` takes one column of b. */
static void multiply_by_dots(const et_product *p, const float *a, const float *b, float *c, et_range rows,
                             float *scratch) {
    for (int64_t j = 0; j < p->n; j++) {
        for (int64_t k = 0; k < p->k; k++) scratch[k] = b[k * p->b.row + j * p->b.column];
        for (int64_t row = rows.begin; row < rows.end; row++) {
            vf sum = {0};
            FOR_VECTORS(k, lanes, 0, p->k, {
                sum = v_fma(v_load(a + row * p->a.row + k, lanes), v_load(scratch + k, lanes), sum);
            });
            c[row * p->c.row + j] = v_sum(sum);
        }
    }
}

INLINE void sum_scaled_rows(const et_product *p, const float *a, const float *b, float *c,
                            const int64_t vectors, int64_t lanes) {
    vf sums[SKINNY_CHAINS] = {0};
    for (int64_t k = 0; k < p->k; k++)
        for (int64_t v = 0; v < vectors; v++)
            sums[v] =
                v_fma(v_load(a + k * p->a.column + v * LANES, lanes), v_splat(b[k * p->b.row]), sums[v]);
    for (int64_t v = 0; v < vectors; v++)
        for (int64_t lane = 0; lane < lanes; lane++) c[(v * LANES + lane) * p->c.row] = sums[v][lane];
}

/* For a transposed a: each column of the result is a weighted sum of rows of memory. */
static void multiply_by_sums(const et_product *p, const float *a, const float *b, float *c, et_range rows) {
    const int64_t span = (int64_t)SKINNY_CHAINS * LANES;
    for (int64_t j = 0; j < p->n; j++, b += p->b.column, c++) {
        int64_t row = rows.begin;
        for (; row + span <= rows.end; row += span)
            sum_scaled_rows(p, a + row, b, c + row * p->c.row, SKINNY_CHAINS, LANES);
        FOR_VECTORS(i, lanes, row, rows.end, { sum_scaled_rows(p, a + i, b, c + i * p->c.row, 1, lanes); });
    }
}

/* For a short k: each row of the result is a weighted sum of b's few rows, which `scratch` holds. */
static void multiply_shallow_row(const et_product *p, const float *a, const float *scratch, float *c) {
    const int64_t n = p->n;
    for (int64_t k = 0; k < p->k; k++, scratch += n) {
        vf factor = v_splat(a[k * p->a.column]);
        FOR_VECTORS(j, lanes, 0, n, {
            v_store(c + j, v_fma(factor, v_load(scratch + j, lanes), k ? v_load(c + j, lanes) : v_splat(0)),
                    lanes);
        });
    }
}

#endif
