/* A panel of b stays in the first-level cache. Each row of a has a word with a bit for each value that is not
 * zero, and adds just those rows of the panel. To skip b's zeros, the transposed product is computed. */
#include "backend/cpu/kernels/skipping.h"

#include "backend/cpu/kernels/tiles.h"

enum {
    DEPTH = 64,                           /* the bits of a word */
    PANEL_VECTORS = LANES == 16 ? 6 : 12, /* as many as the registers hold, and a cache of 32 KiB */
    PANEL_WIDTH = PANEL_VECTORS * LANES,
    ROWS = 256, /* of c, with COLUMNS, stay in the second-level cache */
    COLUMNS = 3 * PANEL_WIDTH,
    SAMPLES = 32
};

/* ---- Choosing ---- */

static et_product transposed(const et_product *p) {
    return (et_product){
        p->n, p->m, p->k, p->members, et_transposed(p->b), et_transposed(p->a), et_transposed(p->c)};
}

/* et_isa.skips_zeros must agree. */
static bool may_skip(const et_product *p) {
    const int64_t fewest_products = 1 << 17;
    return LANES >= 8 && p->members * p->m * p->n * p->k >= fewest_products;
}

/* Only in a weight gradient is b an activation. */
static bool may_transpose(const et_product *p) {
    return p->a.column != 1;
}

/* Reads whole vectors, along a's rows or its columns. */
static double kept_share(const float *a, const et_product *p) {
    const bool by_rows = p->a.column == 1;
    const int64_t lines = by_rows ? p->m : p->k, stride = by_rows ? p->a.row : p->a.column;
    const int64_t length = by_rows ? p->k : p->m, lanes = ET_MIN(length, LANES);
    vf kept = {0};
    for (int64_t i = 0; i < SAMPLES; i++) {
        int64_t member = i * p->members / SAMPLES, line = (i * 13 % SAMPLES) * lines / SAMPLES;
        int64_t place = i * (length - lanes) / (SAMPLES - 1);
        kept += v_where(v_load(a + member * p->a.member + line * stride + place, lanes) != 0, v_splat(1));
    }
    return v_sum(kept) / (double)(SAMPLES * lanes);
}

/* Of a kept term, of marking any term and of transposing a result, in the tiles' time for a term. */
typedef struct {
    double term, mark, transposition;
} prices;

/* Marking and transposing gain nothing from AVX-512, while the tiles do. Intel's was measured on Ice Lake. */
static prices prices_here(void) {
#if LANES == 16
    return __builtin_cpu_is("intel") ? (prices){1.75, 0.3, 80} : (prices){1.15, 0.3, 32};
#else
    return (prices){1.15, 0.15, 8};
#endif
}

/* The time of skipping a's zeros in so many columns, as a share of the tiles'. In a narrow panel each term
 * waits for the one before. */
static double relative_time(const et_product *p, double kept, int64_t columns) {
    const double fewest_columns = 48;
    if (columns < LANES) return INFINITY;
    const prices of = prices_here();
    double slowness = fmax(1, fewest_columns / (double)columns);
    return slowness * (of.term * kept + of.mark) + (p->c.column == 1 ? 0 : of.transposition / (double)p->k);
}

double skipping_saves(et_product p, double a_zeros, double b_zeros) {
    if (!may_skip(&p)) return 0;
    et_product turned = transposed(&p);
    double indirect = may_transpose(&p) ? relative_time(&turned, 1 - b_zeros, p.m) : INFINITY;
    return fmax(0, 1 - fmin(relative_time(&p, 1 - a_zeros, p.n), indirect));
}

/* ---- Packing ---- */

INLINE void copy_rows(float *to, int64_t pitch, const float *from, int64_t stride, int64_t rows,
                      int64_t columns) {
    for (int64_t first = 0; first < rows; first += 8) {
        int64_t end = ET_MIN(first + 8, rows);
        FOR_VECTORS(j, lanes, 0, columns, {
            for (int64_t i = first; i < end; i++)
                v_store(to + i * pitch + j, v_load(from + i * stride + j, lanes), lanes);
        });
    }
}

/* It writes whole cache lines at a time. The last square in each direction overlaps the one before. */
INLINE void copy_columns(float *to, int64_t pitch, const float *from, int64_t stride, int64_t rows,
                         int64_t columns) {
    for (int64_t first = 0; first < columns; first += LINE) {
        for (int64_t down = 0; down < rows; down += 8) {
            for (int64_t across = first; across < ET_MIN(first + LINE, columns); across += 8) {
                int64_t i = ET_MIN(down, rows - 8), j = ET_MIN(across, columns - 8);
                transpose_8x8(from + j * stride + i, stride, to + i * pitch + j, pitch);
            }
        }
    }
}

/* Copies a matrix into rows that lie `pitch` apart. */
__attribute__((noinline)) static void copy_matrix(float *to, int64_t pitch, const float *from,
                                                  et_strides strides, int64_t rows, int64_t columns) {
    if (strides.column == 1)
        copy_rows(to, pitch, from, strides.row, rows, columns);
    else if (rows >= 8 && columns >= 8)
        copy_columns(to, pitch, from, strides.column, rows, columns);
    else
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[i * pitch + j] = from[j * strides.column + i];
}

INLINE uint64_t word_of(const float *values, int64_t count) {
    uint64_t word = 0;
    FOR_VECTORS(k, lanes, 0, count, { word |= v_nonzero_bits(v_load(values + k, lanes)) << k; });
    return word;
}

/* Returns how many values are marked. */
static int64_t mark_rows(const float *a, int64_t stride, int64_t rows, int64_t depth, uint64_t *words) {
    int64_t marked = 0;
    for (int64_t row = 0; row < rows; row++, a += stride) {
        words[row] = depth == DEPTH ? word_of(a, DEPTH) : word_of(a, depth);
        marked += __builtin_popcountll(words[row]);
    }
    return marked;
}

/* ---- Multiplying ---- */

/* Some rows of a, times one panel. */
typedef struct {
    const float *a, *panel;
    const uint64_t *words;
    float *c;
    int64_t a_row, panel_row, c_row, rows, width;
    bool accumulate; /* c holds the sums over earlier blocks of k */
} pass;

/* The last vector ends at the width, and so may repeat some sums of the one before. */
INLINE int64_t place_of(const pass *s, int64_t v, const int vectors) {
    return v < vectors - 1 ? v * LANES : s->width - LANES;
}

INLINE void add_marked(const pass *whole, const int vectors) {
    pass s = *whole; /* a copy that stores to c cannot alias */
    for (int64_t row = 0; row < s.rows; row++, s.a += s.a_row, s.c += s.c_row) {
        if (s.accumulate && !s.words[row]) continue;
        vf sums[PANEL_VECTORS];
#pragma GCC unroll 12
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = s.accumulate ? v_load(s.c + place_of(&s, v, vectors), LANES) : v_splat(0);
        for (uint64_t word = s.words[row]; word; word &= word - 1) {
            int64_t k = __builtin_ctzll(word);
            const float *b = s.panel + k * s.panel_row;
            vf factor = v_splat(s.a[k]);
#pragma GCC unroll 12
            for (int64_t v = 0; v < vectors; v++)
                sums[v] = v_fma(factor, v_load(b + place_of(&s, v, vectors), LANES), sums[v]);
        }
#pragma GCC unroll 12
        for (int64_t v = 0; v < vectors; v++) v_store(s.c + place_of(&s, v, vectors), sums[v], LANES);
    }
}

/* On its own, its loops have the registers to themselves. */
__attribute__((noinline)) static void add_panel(const pass *s) {
#pragma GCC unroll 12
    for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++)
        if (vectors == (s->width + LANES - 1) / LANES) add_marked(s, vectors);
}

/* The worker's scratch. */
typedef struct {
    uint64_t words[ROWS];
    float panel[DEPTH * PANEL_WIDTH];
    float turned[]; /* for a transposed a, a block of it; then for a transposed c, one of that */
} workspace;

/* b is used where it lies if its rows are whole vectors that spread over the sets of the cache, or if each
 * has too few `uses` to repay a copy. */
static void take_panel(pass *s, const float *b, et_strides strides, int64_t depth, int64_t uses,
                       float *copy) {
    const int64_t fewest_uses = 4, crowding = (int64_t)8 * LINE;
    bool spreads = strides.row % LANES == 0 && strides.row % crowding != 0;
    bool usable = strides.column == 1 && (spreads || uses < fewest_uses);
    s->panel = usable ? b : copy;
    s->panel_row = usable ? strides.row : round_up(s->width, LANES);
    if (!usable) copy_matrix(copy, s->panel_row, b, strides, depth, s->width);
}

/* The first of the fewest equal pieces, of at most `limit`, that cover `total`. */
static int64_t first_piece(int64_t total, int64_t limit, int64_t grain) {
    return ET_MIN(even_block(total, limit, grain), total);
}

static void multiply_block(const matrices *of, const et_product *p, int64_t member, et_range rows,
                           et_range columns, workspace *space) {
    const float *a = of->a + member * p->a.member + rows.begin * p->a.row;
    const float *b = of->b + member * p->b.member + columns.begin * p->b.column;
    const int64_t first = member * p->c.member + rows.begin * p->c.row + columns.begin * p->c.column;
    const int64_t width = columns.end - columns.begin;
    const bool turns_a = p->a.column != 1, turns_c = p->c.column != 1;
    float *c = turns_c ? space->turned + (rows.end - rows.begin) * DEPTH : of->c + first;
    pass s = {.words = space->words,
              .a_row = turns_a ? DEPTH : p->a.row,
              .c_row = turns_c ? round_up(width, LANES) : p->c.row,
              .rows = rows.end - rows.begin};
    for (int64_t k = 0, depth; k < p->k; k += depth) {
        depth = first_piece(p->k - k, DEPTH, 8);
        s.a = turns_a ? space->turned : a + k;
        s.accumulate = k > 0;
        if (turns_a) copy_matrix(space->turned, DEPTH, a + k * p->a.column, p->a, s.rows, depth);
        int64_t uses = mark_rows(s.a, s.a_row, s.rows, depth, space->words) / depth;
        for (int64_t j = 0; j < width; j += s.width) {
            s.c = c + j;
            s.width = first_piece(width - j, PANEL_WIDTH, LANES);
            take_panel(&s, b + k * p->b.row + j * p->b.column, p->b, depth, uses, space->panel);
            add_panel(&s);
            if (turns_c && k + depth == p->k)
                copy_matrix(of->c + first + j * p->c.column, p->c.column, s.c, (et_strides){1, s.c_row, 0},
                            s.width, s.rows);
        }
    }
}

static void multiply_blocks(matrices of, const et_product *p, et_range rows, et_range columns,
                            const epilogue *after, float *scratch) {
    for (int64_t member = 0; member < p->members; member++) {
        for (et_range across = {.end = columns.begin}; (across.begin = across.end) < columns.end;) {
            across.end += first_piece(columns.end - across.begin, COLUMNS, LINE);
            for (et_range down = {.end = rows.begin}; (down.begin = down.end) < rows.end;) {
                down.end += first_piece(rows.end - down.begin, ROWS, LINE);
                multiply_block(&of, p, member, down, across, (workspace *)scratch);
                finish_block(after, p, of.c, member, down, across);
            }
        }
    }
}

bool multiply_skipping(const matrices *of, const et_product *p, et_range rows, et_range columns,
                       const epilogue *after, float *scratch) {
    if (!may_skip(p)) return false;
    et_product turned = transposed(p);
    bool is_plain = !after->bias && !after->relu && !after->mask.threshold && !after->gate;
    double direct = relative_time(p, kept_share(of->a, p), columns.end - columns.begin);
    double indirect = may_transpose(p) && is_plain
                          ? relative_time(&turned, kept_share(of->b, &turned), rows.end - rows.begin)
                          : INFINITY;
    if (fmin(direct, indirect) >= 1) return false;
    if (direct <= indirect)
        multiply_blocks(*of, p, rows, columns, after, scratch);
    else
        multiply_blocks((matrices){of->b, of->a, of->c}, &turned, columns, rows, after, scratch);
    return true;
}

size_t skipping_scratch(const et_product *p) {
    if (!may_skip(p)) return 0;
    int64_t direct = ET_MIN(p->m, ROWS) * DEPTH;
    int64_t indirect = ET_MIN(p->n, ROWS) * (DEPTH + ET_MIN(round_up(p->m, LANES), COLUMNS));
    return sizeof(workspace) / sizeof(float) + (size_t)(may_transpose(p) ? ET_MAX(direct, indirect) : 0);
}
