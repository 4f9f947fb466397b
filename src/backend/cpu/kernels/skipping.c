/* A panel of b stays in the first-level cache. Each row of a has a word with a bit for each value that is not
 * zero, and adds just those rows of the panel. */
#include "backend/cpu/kernels/skipping.h"

#include "backend/cpu/kernels/tiles.h"

enum {
    DEPTH = 64, /* the bits of a word */
    HALF = DEPTH / 2,
    GRAIN_VECTORS = 4,
    GRAIN = GRAIN_VECTORS * LANES,
    PANEL_VECTORS = 12, /* as many sums as the registers hold */
    ROWS = 256,         /* of c, with COLUMNS, stay in the second-level cache */
    COLUMNS = 3 * PANEL_VECTORS * LANES,
    SAMPLES = 128
};

bool pays_to_skip(const matrices *of, const et_product *p) {
    const int64_t fewest_products = 1 << 17, most_kept = SAMPLES * 9 / 16;
    /* The sizes are AVX2's; with wider vectors a panel would outgrow the cache. */
    if (LANES != 8 || p->n < 2 * (int64_t)GRAIN || p->members * p->m * p->n * p->k < fewest_products)
        return false;
    int64_t kept = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        int64_t member = i * p->members / SAMPLES, row = (i * 37 % SAMPLES) * p->m / SAMPLES,
                k = (i * 79 % SAMPLES) * p->k / SAMPLES;
        kept += of->a[member * p->a.member + row * p->a.row + k * p->a.column] != 0;
    }
    return kept <= most_kept;
}

INLINE uint32_t half_word_of(const float *values, int64_t count) {
    vu bits = {0}, places = (vu)(((vi){0} + 1) << v_lane_numbers());
    FOR_VECTORS(k, lanes, 0, count,
                { bits |= (vu)(v_load(values + k, lanes) != 0) & (places << (uint32_t)k); });
    uint64_t pairs[LANES / 2], all = 0;
    memcpy(pairs, &bits, sizeof bits);
    for (int i = 0; i < LANES / 2; i++) all |= pairs[i];
    return (uint32_t)(all | all >> HALF);
}

static void mark_rows(const float *a, int64_t stride, int64_t rows, int64_t depth, uint64_t *words) {
    for (int64_t row = 0; row < rows; row++, a += stride) {
        words[row] = half_word_of(a, ET_MIN(depth, HALF));
        if (depth > HALF) words[row] |= (uint64_t)half_word_of(a + HALF, depth - HALF) << HALF;
    }
}

/* For a transposed a. */
static void mark_columns(const float *a, int64_t stride, int64_t rows, int64_t depth, uint64_t *words) {
    FOR_VECTORS(row, lanes, 0, rows, {
        vu halves[2] = {0};
        for (int64_t half = 0; half < 2; half++)
            for (int64_t k = ET_MIN(depth, HALF * (half + 1)); k-- > HALF * half;)
                halves[half] = 2 * halves[half] - (vu)(v_load(a + k * stride + row, lanes) != 0);
        for (int64_t lane = 0; lane < lanes; lane++)
            words[row + lane] = halves[0][lane] | (uint64_t)halves[1][lane] << HALF;
    });
}

static void pack_panel(const float *b, const et_product *p, int64_t depth, int64_t width, float *packed) {
    for (int64_t j = 0; j < width; j += TILE_WIDTH) {
        if (p->b.column == 1)
            pack_b_rows(b + j, p->b.row, depth, TILE_WIDTH, packed + j * DEPTH);
        else
            pack_b_columns(b + j * p->b.column, p->b.column, depth, TILE_WIDTH, packed + j * DEPTH);
    }
}

INLINE vf panel_vector(const float *row, int64_t v) {
    return v_load(row + v / TILE_VECTORS * DEPTH * TILE_WIDTH + v % TILE_VECTORS * LANES, LANES);
}

/* `s->a` and `s->c` are at the first of the rows. */
INLINE void add_marked(const strip *s, const uint64_t *words, int64_t rows, const int vectors) {
    const strip at = *s; /* a copy that stores to c cannot alias */
    for (int64_t row = 0; row < rows; row++) {
        const float *a = at.a + row * at.a_row;
        float *c = at.c + row * at.c_row;
        if (at.accumulate && !words[row]) continue;
        vf sums[PANEL_VECTORS];
#pragma GCC unroll 12
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = at.accumulate ? v_load(c + v * LANES, LANES) : v_splat(0);
        for (uint64_t word = words[row]; word; word &= word - 1) {
            int64_t k = __builtin_ctzll(word);
            const float *b = at.b + k * TILE_WIDTH;
            vf factor = v_splat(a[k * at.a_column]);
#pragma GCC unroll 12
            for (int64_t v = 0; v < vectors; v++) sums[v] = v_fma(factor, panel_vector(b, v), sums[v]);
        }
#pragma GCC unroll 12
        for (int64_t v = 0; v < vectors; v++) v_store(c + v * LANES, sums[v], LANES);
    }
}

static void add_panel(const strip *s, const uint64_t *words, int64_t rows) {
    switch (s->width / GRAIN) {
    case 1: add_marked(s, words, rows, GRAIN_VECTORS); break;
    case 2: add_marked(s, words, rows, 2 * GRAIN_VECTORS); break;
    default: add_marked(s, words, rows, PANEL_VECTORS);
    }
}

static void multiply_rows(matrices of, const et_product *p, int64_t rows, int64_t width, float *packed) {
    const int64_t widest = (int64_t)PANEL_VECTORS * LANES, block = even_block(p->k, DEPTH, 8);
    uint64_t words[ROWS];
    strip s = {.b = packed, .a_row = p->a.row, .a_column = p->a.column, .c_row = p->c.row};
    for (int64_t k = 0; k < p->k; k += block) {
        s.a = of.a + k * p->a.column;
        s.depth = ET_MIN(block, p->k - k);
        s.accumulate = k > 0;
        if (p->a.column == 1)
            mark_rows(s.a, p->a.row, rows, s.depth, words);
        else
            mark_columns(s.a, p->a.column, rows, s.depth, words);
        for (int64_t j = 0; j < width; j += s.width) {
            s.c = of.c + j;
            s.width = even_block(width - j, widest, GRAIN);
            pack_panel(of.b + k * p->b.row + j * p->b.column, p, s.depth, s.width, packed);
            add_panel(&s, words, rows);
        }
    }
}

int64_t multiply_skipping(const matrices *of, const et_product *p, et_range rows, et_range columns,
                          const epilogue *after, float *scratch) {
    int64_t end = columns.end - (columns.end - columns.begin) % GRAIN;
    for (int64_t member = 0; member < p->members; member++) {
        for (int64_t j = columns.begin; j < end; j += COLUMNS) {
            for (int64_t i = rows.begin; i < rows.end; i += ROWS) {
                et_range down = {i, ET_MIN(i + ROWS, rows.end)}, across = {j, ET_MIN(j + COLUMNS, end)};
                matrices part = {of->a + member * p->a.member + i * p->a.row,
                                 of->b + member * p->b.member + j * p->b.column,
                                 of->c + member * p->c.member + i * p->c.row + j};
                multiply_rows(part, p, down.end - i, across.end - j, scratch);
                finish_block(after, p, of->c, member, down, across);
            }
        }
    }
    return end;
}
