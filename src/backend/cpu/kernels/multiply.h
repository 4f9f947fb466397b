/* The float32 matrix product. A block of b is packed to stay in the second-level cache, and a tile of a's
 * rows stays in the first while it passes along that block. The order of each sum is
 * fixed, so a result's bits depend on neither the blocking, the threads nor the other rows. */
#ifndef ET_KERNELS_MULTIPLY_H
#define ET_KERNELS_MULTIPLY_H

#include "backend/cpu/kernels/skinny.h"

enum {
    TILE_ROWS = 6, /* with TILE_VECTORS, as many sums as the registers hold */
    TILE_WIDTH = TILE_VECTORS * LANES,
    BLOCK_DEPTH = 256,
    SHALLOW = 64, /* up to this depth, packing a transposed a costs more than it saves */
    BLOCK_WIDTH = 256,
    BLOCK_ROWS = 48,       /* of a transposed a, packed together to read whole cache lines */
    NEAR_FLOATS = 1 << 16, /* operands up to this size stay in a core's own cache */
    PACKED_A_FLOATS = BLOCK_ROWS * BLOCK_DEPTH + LINE
};

/* What is fused after a product, in this order. */
typedef struct {
    const float *bias;
    bool relu;
    et_mask mask;
    const float *gate;
    float gate_scale;
} epilogue;

/* `c` is the whole output, so that an offset into it also indexes the mask and the gate. */
static void finish_block(const epilogue *after, const et_product *p, float *c, int64_t member, et_range rows,
                         et_range columns) {
    const epilogue e = *after; /* a copy that stores to c cannot alias */
    if (!e.bias && !e.relu && !e.mask.threshold && !e.gate) return;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t start = member * p->c.member + row * p->c.row, bias_start = member * p->n;
        FOR_VECTORS(j, lanes, columns.begin, columns.end, {
            vf v = v_load(c + start + j, lanes);
            if (e.bias) v += v_load(e.bias + bias_start + j, lanes);
            if (e.relu) v = v_relu(v);
            if (e.mask.threshold) v = v_drop(&e.mask, start + j, v);
            if (e.gate) v = v_where(v_load(e.gate + start + j, lanes) > 0, v * e.gate_scale);
            v_store(c + start + j, v, lanes);
        });
    }
}

/* A matrix that will be read soon. What another core wrote last is far away, and reads across rows defeat the
 * hardware's prefetcher, so each tile asks for a few of its cache lines while it computes. */
typedef struct {
    const float *row; /* the one being fetched */
    int64_t stride, width, rows_left, column;
    int64_t lines_per_tile;
} lookahead;

INLINE lookahead look_at(const float *first, int64_t stride, int64_t rows, int64_t width, int64_t tiles) {
    return (lookahead){first, stride, width, rows, 0, rows * (width / LINE + 1) / tiles + 1};
}

INLINE void fetch_ahead(lookahead *next) {
    for (int64_t line = 0; line < next->lines_per_tile && next->rows_left > 0; line++) {
        __builtin_prefetch(next->row + next->column, 0, 2);
        next->column += LINE;
        if (next->column < next->width) continue;
        next->column = 0;
        if (--next->rows_left > 0) next->row += next->stride;
    }
}

/* Up to TILE_ROWS rows of a, times a packed block of b. */
typedef struct {
    const float *a, *b;
    float *c;
    int64_t a_row, a_column, c_row;
    int64_t depth, width;
    bool accumulate; /* c holds the sums over earlier blocks of k */
    lookahead next_a, next_b;
} strip;

INLINE void multiply_tile(const strip *s, int64_t column, const int rows, const int vectors,
                          int64_t last_lanes) {
    const float *a = s->a, *b = s->b + column * s->depth;
    float *c = s->c + column;
    const int64_t a_row = s->a_row, a_column = s->a_column, c_row = s->c_row;
    vf sums[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) {
            float *at = c + i * c_row + v * LANES;
            sums[i][v] = s->accumulate ? v_load(at, v == vectors - 1 ? last_lanes : LANES) : v_splat(0);
        }
        for (int64_t line = 0; line < TILE_WIDTH; line += LINE)
            prefetch_for_writing(c + i * c_row + TILE_WIDTH + line);
    }
#pragma GCC unroll 4
    for (int64_t k = s->depth; k > 0; k--, a += a_column, b += TILE_WIDTH) {
        vf b_row[TILE_VECTORS];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) b_row[v] = v_load(b + v * LANES, LANES);
#pragma GCC unroll 6
        for (int64_t i = 0; i < rows; i++) {
            vf a_value = v_splat(a[i * a_row]);
#pragma GCC unroll 4
            for (int64_t v = 0; v < vectors; v++) sums[i][v] = v_fma(a_value, b_row[v], sums[i][v]);
        }
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            v_store(c + i * c_row + v * LANES, sums[i][v], v == vectors - 1 ? last_lanes : LANES);
    }
}

INLINE void multiply_rows(strip *s, const int rows) {
    int64_t column = 0;
    for (; column + TILE_WIDTH <= s->width; column += TILE_WIDTH) {
        fetch_ahead(&s->next_a);
        fetch_ahead(&s->next_b);
        multiply_tile(s, column, rows, TILE_VECTORS, LANES);
    }
    int64_t left = s->width - column;
#pragma GCC unroll 4
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        int64_t last_lanes = left - (int64_t)(vectors - 1) * LANES;
        if (last_lanes > 0 && last_lanes <= LANES) multiply_tile(s, column, rows, vectors, last_lanes);
    }
}

static __attribute__((noinline)) void multiply_strip(strip *s, int64_t rows) {
    switch (rows) {
    case 1: multiply_rows(s, 1); break;
    case 2: multiply_rows(s, 2); break;
    case 3: multiply_rows(s, 3); break;
    case 4: multiply_rows(s, 4); break;
    case 5: multiply_rows(s, 5); break;
    default: multiply_rows(s, TILE_ROWS);
    }
}

/* Packed b is a row of panels, each [depth, TILE_WIDTH], with zeros up to a whole vector. */
INLINE float *packed_at(float *packed, int64_t depth, int64_t k, int64_t column) {
    uint64_t within = (uint64_t)column % TILE_WIDTH;
    return packed + (column - (int64_t)within) * depth + k * TILE_WIDTH + within;
}

static void pack_b_rows(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed) {
    for (int64_t first = 0; first < depth; first += 8) {
        int64_t last = ET_MIN(first + 8, depth);
        FOR_VECTORS(j, lanes, 0, width, {
            float *to = packed_at(packed, depth, 0, j);
            for (int64_t k = first; k < last; k++)
                v_store(to + k * TILE_WIDTH, v_load(b + k * stride + j, lanes), LANES);
        });
    }
}

static void pack_b_columns(const float *b, int64_t stride, int64_t depth, int64_t width, float *packed) {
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

/* Packs columns of memory into tiles of [depth, TILE_ROWS]. `readable` columns may be read, at least `rows`.
 * Copying eight floats is cheaper than copying six; the surplus is overwritten or unused. */
static void pack_a(const float *a, int64_t stride, int64_t depth, int64_t rows, int64_t readable,
                   float *packed) {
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

/* The size of the fewest equal blocks, of at most `limit`, that cover `total`. */
INLINE int64_t even_block(int64_t total, int64_t limit, int64_t grain) {
    int64_t blocks = (total + limit - 1) / limit;
    return round_up((total + blocks - 1) / blocks, grain);
}

/* A part of one member's result, and the range of k that is being added to it. */
typedef struct {
    int64_t member;
    et_range rows, columns, depths;
} block;

INLINE int64_t length_of(et_range range) {
    return range.end - range.begin;
}

INLINE const float *b_of(const et_call *call, const et_product *p, const block *part) {
    return (const float *)call->in[1].data + part->member * p->b.member + part->depths.begin * p->b.row +
           part->columns.begin * p->b.column;
}

INLINE lookahead look_at_b(const et_call *call, const et_product *p, const block *next, int64_t tiles) {
    int64_t depth = length_of(next->depths), width = length_of(next->columns);
    return p->b.column == 1 ? look_at(b_of(call, p, next), p->b.row, depth, width, tiles)
                            : look_at(b_of(call, p, next), p->b.column, width, depth, tiles);
}

/* `next` is the block after this one, or NULL. `far` operands are fetched ahead. */
static void multiply_block(const et_call *call, const et_product *p, const block *part, const block *next,
                           bool far, const epilogue *after, float *scratch) {
    const float *a =
        (const float *)call->in[0].data + part->member * p->a.member + part->depths.begin * p->a.column;
    float *c = call->out[0].data, *packed_a = scratch, *packed_b = scratch + PACKED_A_FLOATS;
    bool a_transposed = p->a.column != 1;
    bool packs_a = a_transposed && (far || length_of(part->depths) > SHALLOW);
    strip s = {.b = packed_b,
               .a_row = p->a.row,
               .a_column = packs_a ? TILE_ROWS : p->a.column,
               .c_row = p->c.row,
               .depth = length_of(part->depths),
               .width = length_of(part->columns),
               .accumulate = part->depths.begin > 0};
    int64_t across = s.width / TILE_WIDTH + (s.width < TILE_WIDTH);
    if (p->b.column == 1)
        pack_b_rows(b_of(call, p, part), p->b.row, s.depth, s.width, packed_b);
    else
        pack_b_columns(b_of(call, p, part), p->b.column, s.depth, s.width, packed_b);
    if (next && far) s.next_b = look_at_b(call, p, next, across * (length_of(part->rows) / TILE_ROWS + 1));

    for (int64_t first = part->rows.begin; first < part->rows.end; first += BLOCK_ROWS) {
        int64_t end = ET_MIN(first + BLOCK_ROWS, part->rows.end),
                coming = ET_MIN(BLOCK_ROWS, part->rows.end - end);
        if (packs_a) pack_a(a + first, p->a.column, s.depth, end - first, p->m - first, packed_a);
        if (far && coming)
            s.next_a = a_transposed
                           ? look_at(a + end, p->a.column, s.depth, coming, across * (BLOCK_ROWS / TILE_ROWS))
                           : look_at(a + end * p->a.row, p->a.row, coming, s.depth,
                                     across * (BLOCK_ROWS / TILE_ROWS));
        for (int64_t row = first; row < end; row += TILE_ROWS) {
            et_range tile = {row, ET_MIN(row + TILE_ROWS, end)};
            s.a = packs_a ? packed_a + (row - first) * s.depth : a + row * p->a.row;
            s.c = c + part->member * p->c.member + row * p->c.row + part->columns.begin;
            multiply_strip(&s, length_of(tile));
            if (part->depths.end == p->k) finish_block(after, p, c, part->member, tile, part->columns);
        }
    }
}

/* Cuts the result into a grid with a cell for each worker, so that each reads as little as it can. */
static block share_of_product(const et_product *p, et_worker worker) {
    int best_across = 1;
    int64_t best_cost = INT64_MAX;
    for (int across = 1; across <= worker.count; across++) {
        int down = worker.count / across;
        int64_t rows = (p->m + down - 1) / down, columns = round_up((p->n + across - 1) / across, LINE);
        int64_t cost = rows * columns + 8 * (rows + 2 * columns); /* packing b costs about twice reading a */
        if (down * across == worker.count && cost < best_cost) {
            best_cost = cost;
            best_across = across;
        }
    }
    et_worker down = {.index = worker.index / best_across, .count = worker.count / best_across};
    et_worker across = {.index = worker.index % best_across, .count = best_across};
    return (block){.rows = et_worker_share(down, p->m, 1), .columns = et_worker_share(across, p->n, LINE)};
}

static void multiply_skinny(const et_call *call, const et_product *p, const epilogue *after, et_worker worker,
                            float *scratch) {
    et_range rows = et_worker_share(worker, p->m, LINE);
    for (int64_t member = 0; member < p->members; member++) {
        const float *a = (const float *)call->in[0].data + member * p->a.member;
        const float *b = (const float *)call->in[1].data + member * p->b.member;
        float *c = (float *)call->out[0].data + member * p->c.member;
        if (p->a.column == 1)
            multiply_by_dots(p, a, b, c, rows, scratch);
        else
            multiply_by_sums(p, a, b, c, rows);
        finish_block(after, p, call->out[0].data, member, rows, (et_range){0, p->n});
    }
}

static void multiply_shallow(const et_call *call, const et_product *p, const epilogue *after,
                             et_worker worker, float *scratch) {
    const float *a = call->in[0].data, *b = call->in[1].data;
    float *c = call->out[0].data;
    for (int64_t member = 0; member < p->members; member++)
        for (int64_t k = 0; k < p->k; k++)
            for (int64_t j = 0; j < p->n; j++)
                scratch[(member * p->k + k) * p->n + j] =
                    b[member * p->b.member + k * p->b.row + j * p->b.column];
    et_range rows = et_worker_share(worker, p->m, 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t member = 0; member < p->members; member++) {
            multiply_shallow_row(p, a + member * p->a.member + row * p->a.row, scratch + member * p->k * p->n,
                                 c + member * p->c.member + row * p->c.row);
            finish_block(after, p, c, member, (et_range){row, row + 1}, (et_range){0, p->n});
        }
    }
}

static void multiply_tiled(const et_call *call, const et_product *p, const epilogue *after, et_worker worker,
                           float *scratch) {
    block part = share_of_product(p, worker);
    et_range columns = part.columns;
    if (part.rows.begin == part.rows.end || columns.begin == columns.end) return;
    int64_t width = even_block(columns.end - columns.begin, BLOCK_WIDTH, TILE_WIDTH);
    int64_t depth = even_block(p->k, BLOCK_DEPTH, 8);
    bool far = worker.count > 1 || p->k * p->n > NEAR_FLOATS;
    block next = part;
    next.columns.end = ET_MIN(columns.begin + width, columns.end);
    next.depths = (et_range){0, ET_MIN(depth, p->k)};
    while (next.member < p->members) {
        part = next;
        next.depths.begin = part.depths.end < p->k ? part.depths.end : 0;
        if (next.depths.begin == 0)
            next.columns.begin = part.columns.end < columns.end ? part.columns.end : columns.begin;
        next.member += next.depths.begin == 0 && next.columns.begin == columns.begin;
        next.depths.end = ET_MIN(next.depths.begin + depth, p->k);
        next.columns.end = ET_MIN(next.columns.begin + width, columns.end);
        multiply_block(call, p, &part, next.member < p->members ? &next : NULL, far, after, scratch);
    }
}

static void multiply(const et_call *call, et_product p, epilogue after, et_worker worker, float *scratch) {
    if (p.n <= SKINNY_SIDE)
        multiply_skinny(call, &p, &after, worker, scratch);
    else if (p.k <= SKINNY_SIDE)
        multiply_shallow(call, &p, &after, worker, scratch);
    else
        multiply_tiled(call, &p, &after, worker, scratch);
}

static size_t multiply_scratch(et_product p) {
    if (p.n <= SKINNY_SIDE) return p.a.column == 1 ? (size_t)p.k : 0;
    if (p.k <= SKINNY_SIDE) return (size_t)(p.members * p.k * p.n);
    return (size_t)(PACKED_A_FLOATS +
                    ET_MIN(p.k, BLOCK_DEPTH) * ET_MIN(round_up(p.n, TILE_WIDTH), BLOCK_WIDTH));
}

#endif
