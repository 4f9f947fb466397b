/* Attention, for one panel of queries against one block of keys at a time.
 *
 * Everything is held transposed, with a query in each lane. A softmax then needs no sum across lanes, a block
 * of scores is already a packed operand, and keys and values are read where they lie. Lanes never mix, so
 * those beyond the last query may hold anything. */
#include "graph/ops/attention.h"
#include "backend/cpu/kernels/tiles.h"

enum {
    KEY_BLOCK = 48,
    SHORT_ROW_FLOATS = 1 << 15
};

/* Up to TILE_WIDTH queries of one head. */
typedef struct {
    const et_call *call;
    et_head h;
    et_mask mask;
    int64_t head, first, count;
    int64_t lanes; /* `count`, up to a whole vector */
    int64_t keys;  /* that any of them sees */
    bool causal;
} panel;

/* Tiles overlap where a side is no multiple of 8. */
static void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                      int64_t to_stride) {
    if (rows < 8 || columns < 8) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[j * to_stride + i] = from[i * from_stride + j];
        return;
    }
    for (int64_t row = 0; row < rows; row += 8) {
        for (int64_t column = 0; column < columns; column += 8) {
            int64_t i = ET_MIN(row, rows - 8), j = ET_MIN(column, columns - 8);
            transpose_8x8(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
        }
    }
}

/* dots [keys, lanes] = block [keys, width] * by [width, lanes] */
static void dot_with_block(const panel *p, const float *block, int64_t keys, const float *by, float *dots) {
    multiply_downwards(&(strip){block, by, dots, .a_row = p->h.key_stride, .a_column = 1, .c_row = TILE_WIDTH,
                                .depth = p->h.width, .width = p->lanes},
                       keys);
}

/* sums [width, lanes] (+)= the transposed block * weights [keys, lanes] */
static void weigh_block(const panel *p, const float *block, int64_t keys, const float *weights, float *sums,
                        bool accumulate) {
    multiply_downwards(&(strip){block, weights, sums, .a_row = 1, .a_column = p->h.key_stride,
                                .c_row = TILE_WIDTH, .depth = keys, .width = p->lanes,
                                .accumulate = accumulate},
                       p->h.width);
}

INLINE vi sees(const panel *p, int64_t lane, int64_t key) {
    return v_lane_numbers() >= (int32_t)(p->causal ? key - p->first - lane : 0);
}

INLINE vf drop(const panel *p, int64_t lane, int64_t key, vf v) {
    int64_t step = p->h.first_step + p->first + lane;
    return p->mask.threshold ? v_drop(&p->mask, et_attention_element(p->call->attrs, step, p->head, key), v)
                             : v;
}

static void scale_lanes(float *sums, int64_t rows, vf factor) {
    for (float *at = sums; at < sums + rows * TILE_WIDTH; at += TILE_WIDTH)
        v_store(at, v_load(at, LANES) * factor, LANES);
}

/* Turns a vector of queries' scores into weights relative to the largest score so far, and gives the factor
 * that brings earlier sums to that scale. */
INLINE vf soften(const panel *p, int64_t lane, int64_t first_key, int64_t keys, float *scores, vf *most,
                 vf *sum) {
    vf largest = *most, scale = v_splat(p->h.scale);
    for (int64_t j = 0; j < keys; j++)
        largest = v_max(largest, v_select(sees(p, lane, first_key + j),
                                          v_load(scores + j * TILE_WIDTH, LANES) * scale, largest));
    vf shrink = v_exp(*most - largest), total = *sum * shrink;
    for (int64_t j = 0; j < keys; j++) {
        float *at = scores + j * TILE_WIDTH;
        vf weight = v_where(sees(p, lane, first_key + j), v_exp(v_load(at, LANES) * scale - largest));
        total += weight;
        v_store(at, drop(p, lane, first_key + j, weight), LANES);
    }
    *most = largest;
    *sum = total;
    return shrink;
}

/* A panel and a block of keys are only a few distances apart. Along them, the panel's first query meets key j
 * at `keys - 1 - j`, and the other queries follow. */
enum {
    DISTANCES = KEY_BLOCK + TILE_WIDTH
};

INLINE int64_t bias_index(const panel *p, int64_t first_key, int64_t keys, int64_t at) {
    return et_distance_index(p->first - (first_key + keys - 1) + at, p->h.distances);
}

static void add_bias(const panel *p, int64_t first_key, int64_t keys, float *scores) {
    float along[DISTANCES] = {0};
    for (int64_t at = 0; at < keys + p->lanes; at++)
        along[at] = p->h.bias[bias_index(p, first_key, keys, at)];
    for (int64_t j = 0; j < keys; j++)
        for (int64_t lane = 0; lane < p->lanes; lane += LANES)
            v_add_to(scores + j * TILE_WIDTH + lane, v_load(along + keys - 1 - j + lane, LANES), LANES);
}

/* Keys go in strides of a vector, so that a sum is not loaded across the edge of one just stored. */
static void add_to_dbias(const panel *p, int64_t first_key, int64_t keys, const float *dscores) {
    float along[DISTANCES] = {0};
    for (int64_t start = 0; start < LANES; start++)
        for (int64_t j = start; j < keys; j += LANES)
            FOR_VECTORS(lane, lanes, 0, p->count, {
                v_add_to(along + keys - 1 - j + lane, v_load(dscores + j * TILE_WIDTH + lane, lanes), LANES);
            });
    for (int64_t at = 0; at < keys + p->count; at++)
        p->h.dbias[bias_index(p, first_key, keys, at)] += along[at];
}

static void attend_panel(const panel *p, float *scratch) {
    const et_call *call = p->call;
    const et_head *h = &p->h;
    const float *x = call->in[0].data, *memory = call->in[h->keys_input].data;
    float *queries = scratch, *sums = queries + h->width * TILE_WIDTH, *scores = sums + h->width * TILE_WIDTH;
    vf most[TILE_VECTORS], total[TILE_VECTORS] = {0};
    for (int v = 0; v < TILE_VECTORS; v++) most[v] = v_splat(-INFINITY);
    transpose(x + h->query + p->first * h->query_stride, h->query_stride, p->count, h->width, queries,
              TILE_WIDTH);

    for (int64_t first = 0; first < p->keys; first += KEY_BLOCK) {
        int64_t keys = ET_MIN(KEY_BLOCK, p->keys - first);
        const float *block = memory + first * h->key_stride;
        dot_with_block(p, block + h->key, keys, queries, scores);
        if (h->bias) add_bias(p, first, keys, scores);
        for (int64_t lane = 0; lane < p->lanes; lane += LANES) {
            vf shrink =
                soften(p, lane, first, keys, scores + lane, &most[lane / LANES], &total[lane / LANES]);
            if (first) scale_lanes(sums + lane, h->width, shrink);
        }
        weigh_block(p, block + h->value, keys, scores, sums, first > 0);
    }

    for (int64_t lane = 0; lane < p->lanes; lane += LANES)
        scale_lanes(sums + lane, h->width, 1 / total[lane / LANES]);
    float *y = (float *)call->out[0].data + h->result + p->first * h->result_stride,
          *kept = call->out[1].data;
    transpose(sums, TILE_WIDTH, h->width, p->count, y, h->result_stride);
    for (int64_t i = 0; i < p->count; i++)
        kept[(h->first_step + p->first + i) * et_width(&call->out[1].shape) + p->head] =
            most[i / LANES][i % LANES] + logf(total[i / LANES][i % LANES]);
}

/* block [keys, width] (+)= weights [keys, queries] * rows [queries, width], which are packed */
static void add_to_block(const panel *p, const float *weights, int64_t keys, const float *rows,
                         float *block) {
    multiply_downwards(&(strip){weights, rows, block, .a_row = TILE_WIDTH, .a_column = 1,
                                .c_row = p->h.key_stride, .depth = p->count, .width = p->h.width,
                                .accumulate = true},
                       keys);
}

/* Turns scores into the weights that the forward pass used, and the gradients of those into the scores'.
 * `mean` is the mean of those gradients under the softmax. */
INLINE void differentiate_softmax(const panel *p, int64_t lane, int64_t first_key, int64_t keys,
                                  float *scores, float *dweights, vf log_sum, vf mean) {
    vf scale = v_splat(p->h.scale);
    for (int64_t j = 0; j < keys; j++) {
        float *at = scores + j * TILE_WIDTH, *dat = dweights + j * TILE_WIDTH;
        vf weight = v_where(sees(p, lane, first_key + j), v_exp(v_load(at, LANES) * scale - log_sum));
        vf kept = drop(p, lane, first_key + j, weight);
        v_store(at, kept, LANES);
        v_store(dat, (kept * v_load(dat, LANES) - weight * mean) * scale, LANES);
    }
}

static void differentiate_panel(const panel *p, float *scratch) {
    const et_call *call = p->call;
    const et_head *h = &p->h;
    int64_t query = h->query + p->first * h->query_stride, result = h->result + p->first * h->result_stride;
    const float *x = (const float *)call->in[0].data + query, *memory = call->in[h->keys_input].data;
    const float *y = (const float *)call->in[5].data + result, *dy = (const float *)call->in[7].data + result;
    const float *kept = call->in[6].data;
    float *dx = (float *)call->out[0].data + query, *dmemory = call->out[h->keys_input ? 1 : 0].data;

    int64_t size = round_up(h->width, TILE_WIDTH) * TILE_WIDTH;
    float *queries = scratch, *dresults = queries + size, *query_rows = dresults + size;
    float *dresult_rows = query_rows + size, *dqueries = dresult_rows + size, *scores = dqueries + size;
    float *dscores = scores + (int64_t)KEY_BLOCK * TILE_WIDTH;
    transpose(x, h->query_stride, p->count, h->width, queries, TILE_WIDTH);
    transpose(dy, h->result_stride, p->count, h->width, dresults, TILE_WIDTH);
    pack_b_rows(x, h->query_stride, p->count, h->width, query_rows);
    pack_b_rows(dy, h->result_stride, p->count, h->width, dresult_rows);
    float log_sums[TILE_WIDTH] = {0}, means[TILE_WIDTH] = {0};
    for (int64_t i = 0; i < p->count; i++) {
        vf sum = {0};
        FOR_VECTORS(c, lanes, i * h->result_stride, i * h->result_stride + h->width,
                    { sum = v_fma(v_load(y + c, lanes), v_load(dy + c, lanes), sum); });
        means[i] = v_sum(sum);
        log_sums[i] = kept[(h->first_step + p->first + i) * et_width(&call->in[6].shape) + p->head];
    }

    for (int64_t first = 0; first < p->keys; first += KEY_BLOCK) {
        int64_t keys = ET_MIN(KEY_BLOCK, p->keys - first);
        int64_t key = h->key + first * h->key_stride, value = h->value + first * h->key_stride;
        dot_with_block(p, memory + key, keys, queries, scores);
        if (h->bias) add_bias(p, first, keys, scores);
        dot_with_block(p, memory + value, keys, dresults, dscores);
        for (int64_t lane = 0; lane < p->lanes; lane += LANES)
            differentiate_softmax(p, lane, first, keys, scores + lane, dscores + lane,
                                  v_load(log_sums + lane, LANES), v_load(means + lane, LANES));
        if (h->bias) add_to_dbias(p, first, keys, dscores);
        weigh_block(p, memory + key, keys, dscores, dqueries, first > 0);
        add_to_block(p, dscores, keys, query_rows, dmemory + key);
        add_to_block(p, scores, keys, dresult_rows, dmemory + value);
    }
    transpose(dqueries, TILE_WIDTH, h->width, p->count, dx, h->query_stride);
}

static void clear_sums(const et_call *call, const et_head *h) {
    float *dmemory = call->out[h->keys_input ? 1 : 0].data;
    if (h->dbias) memset(h->dbias, 0, (size_t)h->distances * sizeof *h->dbias);
    for (float *step = dmemory; step < dmemory + h->keys * h->key_stride; step += h->key_stride) {
        FOR_VECTORS(c, lanes, 0, h->width, {
            v_store(step + h->key + c, v_splat(0), lanes);
            v_store(step + h->value + c, v_splat(0), lanes);
        });
    }
}

/* A head reads a little of each step, which the hardware does not foresee. So while the heads of one short
 * row are at work, each fetches a part of the next. */
INLINE void fetch_part(const et_tensor *tensor, const et_tensor *offsets, int64_t row, et_worker part) {
    if (!tensor->data) return;
    int64_t width = et_width(&tensor->shape), floats = et_row_length(offsets, row) * width;
    const float *start = (const float *)tensor->data + et_row_start(offsets, row) * width;
    et_range share = et_worker_share(part, floats <= SHORT_ROW_FLOATS ? floats : 0, LINE);
    for (int64_t i = share.begin; i < share.end; i += LINE) __builtin_prefetch(start + i, 0, 2);
}

INLINE void fetch_row(const et_call *call, int64_t row, et_worker part, bool backward) {
    fetch_part(&call->in[0], &call->in[1], row, part);
    fetch_part(&call->in[2], &call->in[3], row, part);
    fetch_part(&call->out[0], &call->in[1], row, part);
    if (!backward) return;
    fetch_part(&call->in[5], &call->in[1], row, part);
    fetch_part(&call->in[7], &call->in[1], row, part);
    fetch_part(&call->out[1], &call->in[3], row, part);
}

/* A worker takes whole heads: those that start within its share of the keys of all heads. */
static void for_each_panel(const et_call *call, et_worker worker, bool backward, float *scratch) {
    const et_attend_attrs *attrs = call->attrs;
    const et_tensor *key_offsets = &call->in[call->in[2].data ? 3 : 1];
    int64_t rows = et_row_count(&call->in[0], &call->in[1]);
    et_range share = et_worker_share(worker, et_row_start(key_offsets, rows) * attrs->heads, 1);
    panel p = {call, .mask = et_attention_mask(call), .causal = attrs->causal};
    for (int64_t row = 0, start = 0; row < rows; row++) {
        for (p.head = 0; p.head < attrs->heads; p.head++, start += et_row_length(key_offsets, row)) {
            if (start < share.begin || start >= share.end) continue;
            if (row + 1 < rows)
                fetch_row(call, row + 1, (et_worker){(int)p.head, (int)attrs->heads, NULL}, backward);
            p.h = et_head_of(call, row, p.head);
            if (backward) clear_sums(call, &p.h);
            for (p.first = 0; p.first < p.h.queries; p.first += TILE_WIDTH) {
                p.count = ET_MIN(TILE_WIDTH, p.h.queries - p.first);
                p.lanes = round_up(p.count, LANES);
                p.keys = p.causal ? p.first + p.count : p.h.keys;
                (backward ? differentiate_panel : attend_panel)(&p, scratch);
            }
        }
    }
    if (worker.index < worker.count - 1) return;
    et_clear_any_spare_steps(&call->out[0], &call->in[1]);
    et_clear_any_spare_steps(&call->out[1], &call->in[backward ? 3 : 1]);
}

KERNEL(attend) {
    for_each_panel(call, worker, false, scratch);
}

KERNEL(attend_grad) {
    for_each_panel(call, worker, true, scratch);
}

static size_t panel_scratch(const et_call *call) {
    int64_t width = et_width(&call->in[0].shape) / ((const et_attend_attrs *)call->attrs)->heads;
    return (size_t)((5 * round_up(width, TILE_WIDTH) + 2L * KEY_BLOCK) * TILE_WIDTH);
}

KERNELS(attention) = {
    {&et_op_attend, attend, .scratch_floats = panel_scratch},
    {&et_op_attend_grad, attend_grad, .scratch_floats = panel_scratch},
    {.op = NULL},
};
