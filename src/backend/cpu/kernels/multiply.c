/* A block of b is packed to stay in the second-level cache, and a tile of a's rows stays in the first while
 * it passes along that block. */
#include "backend/cpu/kernels/multiply.h"

#include "backend/cpu/kernels/skinny.h"
#include "backend/cpu/kernels/skipping.h"
#include "backend/cpu/kernels/tiles.h"

enum {
    SHALLOW = 64,          /* up to this depth, packing a transposed a costs more than it saves */
    BLOCK_ROWS = 48,       /* of a transposed a, packed together to read whole cache lines */
    NEAR_FLOATS = 1 << 16, /* operands up to this size stay in a core's own cache */
    SHALLOW_FLOATS = 2048, /* of a shallow product, finished while in the first-level cache */
    PACKED_A_FLOATS = BLOCK_ROWS * BLOCK_DEPTH + LINE
};

/* For sums that start at this `element` of the whole output, and this `column` of the bias. */
INLINE vf finished(const epilogue *after, vf sums, int64_t element, int64_t column, int64_t lanes) {
    if (after->bias) sums += v_load(after->bias + column, lanes);
    if (after->relu) sums = v_relu(sums);
    if (after->mask.threshold) sums = v_drop(&after->mask, element, sums);
    if (after->gate) sums = v_where(v_load(after->gate + element, lanes) > 0, sums * after->gate_scale);
    return sums;
}

INLINE void finish_rows(epilogue after, et_product p, float *c, int64_t member, et_range rows,
                        et_range columns) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t start = member * p.c.member + row * p.c.row;
        FOR_VECTORS(j, lanes, columns.begin, columns.end, {
            vf sums = v_load(c + start + j, lanes);
            v_store(c + start + j, finished(&after, sums, start + j, member * p.n + j, lanes), lanes);
        });
    }
}

void finish_block(const epilogue *after, const et_product *p, float *c, int64_t member, et_range rows,
                  et_range columns) {
    const epilogue e = *after;
    /* The two usual kinds get loops of their own, without branches. */
    if (e.gate && !e.bias && !e.relu && !e.mask.threshold)
        finish_rows((epilogue){.gate = e.gate, .gate_scale = e.gate_scale}, *p, c, member, rows, columns);
    else if (e.bias && e.relu && !e.gate)
        finish_rows((epilogue){.bias = e.bias, .relu = true, .mask = e.mask}, *p, c, member, rows, columns);
    else if (e.bias || e.relu || e.mask.threshold || e.gate)
        finish_rows(e, *p, c, member, rows, columns);
}

/* A part of one member's result, and the range of k that is being added to it. */
typedef struct {
    int64_t member;
    et_range rows, columns, depths;
} block;

INLINE int64_t length_of(et_range range) {
    return range.end - range.begin;
}

INLINE const float *b_of(const matrices *of, const et_product *p, const block *part) {
    return of->b + part->member * p->b.member + part->depths.begin * p->b.row +
           part->columns.begin * p->b.column;
}

/* A `far` a is fetched ahead. Doing so for b was slower than leaving it to the processor. */
static void multiply_block(const matrices *of, const et_product *p, const block *part, bool far,
                           const epilogue *after, float *scratch) {
    const float *a = of->a + part->member * p->a.member + part->depths.begin * p->a.column;
    float *c = of->c, *packed_a = scratch, *packed_b = scratch + PACKED_A_FLOATS;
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
        pack_b_rows(b_of(of, p, part), p->b.row, s.depth, s.width, packed_b);
    else
        pack_b_columns(b_of(of, p, part), p->b.column, s.depth, s.width, packed_b);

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

static void multiply_skinny(const matrices *of, const et_product *p, const epilogue *after, et_worker worker,
                            float *scratch) {
    et_range rows = et_worker_share(worker, p->m, LINE);
    for (int64_t member = 0; member < p->members; member++) {
        const float *a = of->a + member * p->a.member;
        const float *b = of->b + member * p->b.member;
        float *c = of->c + member * p->c.member;
        if (p->a.column == 1)
            multiply_by_dots(p, a, b, c, rows, scratch);
        else
            multiply_by_sums(p, a, b, c, rows);
        finish_block(after, p, of->c, member, rows, (et_range){0, p->n});
    }
}

static void multiply_shallow(const matrices *of, const et_product *p, const epilogue *after, et_worker worker,
                             float *scratch) {
    const float *a = of->a, *b = of->b;
    float *c = of->c;
    for (int64_t member = 0; member < p->members; member++)
        for (int64_t k = 0; k < p->k; k++)
            for (int64_t j = 0; j < p->n; j++)
                scratch[(member * p->k + k) * p->n + j] =
                    b[member * p->b.member + k * p->b.row + j * p->b.column];
    et_range share = et_worker_share(worker, p->m, 1);
    int64_t step = ET_MAX(1, SHALLOW_FLOATS / (p->members * p->n));
    for (int64_t first = share.begin; first < share.end; first += step) {
        et_range rows = {first, ET_MIN(first + step, share.end)};
        for (int64_t member = 0; member < p->members; member++) {
            multiply_by_rows(p, a + member * p->a.member, scratch + member * p->k * p->n,
                             c + member * p->c.member, rows);
            finish_block(after, p, c, member, rows, (et_range){0, p->n});
        }
    }
}

static void multiply_tiled(const matrices *of, const et_product *p, const epilogue *after, et_worker worker,
                           float *scratch) {
    block part = share_of_product(p, worker);
    et_range columns = part.columns;
    if (part.rows.begin == part.rows.end || columns.begin == columns.end) return;
    if (multiply_skipping(of, p, part.rows, columns, after, scratch)) return;
    int64_t width = even_block(columns.end - columns.begin, BLOCK_WIDTH, TILE_WIDTH);
    int64_t depth = even_block(p->k, BLOCK_DEPTH, 8);
    bool far = worker.count > 1 || p->k * p->n > NEAR_FLOATS;
    for (part.member = 0; part.member < p->members; part.member++) {
        for (int64_t j = columns.begin; j < columns.end; j += width) {
            part.columns = (et_range){j, ET_MIN(j + width, columns.end)};
            for (int64_t k = 0; k < p->k; k += depth) {
                part.depths = (et_range){k, ET_MIN(k + depth, p->k)};
                multiply_block(of, p, &part, far, after, scratch);
            }
        }
    }
}

void multiply(matrices data, et_product p, epilogue after, et_worker worker, float *scratch) {
    if (p.n <= SKINNY_SIDE)
        multiply_skinny(&data, &p, &after, worker, scratch);
    else if (p.k <= SKINNY_SIDE)
        multiply_shallow(&data, &p, &after, worker, scratch);
    else
        multiply_tiled(&data, &p, &after, worker, scratch);
}

size_t multiply_scratch(et_product p) {
    if (p.n <= SKINNY_SIDE) return p.a.column == 1 ? (size_t)(p.n * round_up(p.k, LANES)) : 0;
    if (p.k <= SKINNY_SIDE) return (size_t)(p.members * p.k * p.n);
    int64_t packed_b = ET_MIN(p.k, BLOCK_DEPTH) * ET_MIN(round_up(p.n, TILE_WIDTH), BLOCK_WIDTH);
    return ET_MAX((size_t)(PACKED_A_FLOATS + packed_b), skipping_scratch(&p));
}
