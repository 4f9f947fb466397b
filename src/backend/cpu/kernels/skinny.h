/* Products with a side of very few values, as in a model's last layer, where tiles would be mostly idle. */
#ifndef ET_KERNELS_SKINNY_H
#define ET_KERNELS_SKINNY_H

#include "backend/cpu/kernels/vector.h"

enum {
    SKINNY_SIDE = 3,
    SKINNY_CHAINS = 4 /* independent sums, to hide the latency of adding */
};

INLINE void dot_rows(et_product p, const float *a, const float *column, float *c, const int rows) {
    vf sums[SKINNY_CHAINS] = {0};
    FOR_VECTORS(k, lanes, 0, p.k, {
        vf factors = v_load(column + k, lanes);
        for (int64_t i = 0; i < rows; i++)
            sums[i] = v_fma(v_load(a + i * p.a.row + k, lanes), factors, sums[i]);
    });
    for (int64_t i = 0; i < rows; i++) c[i * p.c.row] = v_sum(sums[i]);
}

/* A dot product for each result. `scratch` takes b's columns. */
static void multiply_by_dots(const et_product *p, const float *a, const float *b, float *c, et_range rows,
                             float *scratch) {
    const int64_t pitch = round_up(p->k, LANES);
    for (int64_t j = 0; j < p->n; j++)
        for (int64_t k = 0; k < p->k; k++) scratch[j * pitch + k] = b[k * p->b.row + j * p->b.column];
    for (int64_t row = rows.begin, count; row < rows.end; row += count) {
        count = rows.end - row >= SKINNY_CHAINS ? SKINNY_CHAINS : 1;
        for (int64_t j = 0; j < p->n; j++) {
            if (count == 1)
                dot_rows(*p, a + row * p->a.row, scratch + j * pitch, c + row * p->c.row + j, 1);
            else
                dot_rows(*p, a + row * p->a.row, scratch + j * pitch, c + row * p->c.row + j, SKINNY_CHAINS);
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

INLINE void sum_few_rows(et_product p, const float *a, const float *b, float *c, et_range rows,
                         const int depth) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        vf factors[SKINNY_SIDE];
        for (int64_t k = 0; k < depth; k++) factors[k] = v_splat(a[row * p.a.row + k * p.a.column]);
        FOR_VECTORS(j, lanes, 0, p.n, {
            vf sum = {0};
            for (int64_t k = 0; k < depth; k++) sum = v_fma(factors[k], v_load(b + k * p.n + j, lanes), sum);
            v_store(c + row * p.c.row + j, sum, lanes);
        });
    }
}

/* For a short k: each row of the result is a weighted sum of b's few rows, which are contiguous. */
static void multiply_by_rows(const et_product *p, const float *a, const float *b, float *c, et_range rows) {
#pragma GCC unroll 3
    for (int depth = 1; depth <= SKINNY_SIDE; depth++)
        if (depth == p->k) sum_few_rows(*p, a, b, c, rows, depth);
}

#endif
