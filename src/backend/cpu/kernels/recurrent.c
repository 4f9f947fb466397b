/* Recurrent layers. The weights are packed once a call. Rows are ranked by falling length, so those that are
 * still running at any step are the first ones, and a cell is applied to each tile of the product while that
 * is in the cache. */
#include "graph/ops/recurrent.h"
#include "backend/cpu/kernels/tiles.h"

enum {
    NEAR_FLOATS = 1 << 16, /* weights up to this size stay in a core's own cache */
    MANY_ROWS = 24         /* for each worker: enough to hide the reading of weights that do not */
};

/* A call, and a worker's part in it: every `apart`th rank from `first_rank`, and a range of units. Workers
 * that split the rows never wait for each other; those that split the units meet after each step. */
typedef struct {
    const et_call *call;
    const et_tensor *offsets;
    et_cell_kind cell;
    bool reversed;
    int64_t rows, width, gates;

    int64_t first_rank, apart;
    et_range units;
    bool meets;

    /* The workspace. */
    float *packed; /* for each TILE_WIDTH units, [gates * width, TILE_WIDTH] */
    float *
        operand[2]; /* [rows, stride] by rank: what this step's product reads, and what the next one's will */
    float *carried; /* likewise: what passes from step to step outside the product */
    int64_t stride, carried_stride;
    int32_t *order;   /* [rows]: the row of each rank */
    int32_t *running; /* for each step, how many rows have it; ends with 0 */
} sweep;

/* Sets the sizes, and if the call has its workspace, the pointers. Gives the workspace's size. The odd line
 * in each stride keeps a tile's rows out of each other's cache sets. */
static size_t lay_out(sweep *s, const et_call *call, bool backward) {
    const et_recur_attrs *attrs = call->attrs;
    int64_t width = call->in[1].shape.dims[0], gates = et_gate_count(attrs->cell);
    int64_t rows = et_row_count(&call->in[0], &call->in[2]);
    *s = (sweep){call,
                 &call->in[2],
                 attrs->cell,
                 attrs->reversed,
                 rows,
                 width,
                 gates,
                 .stride = round_up(backward ? gates * width : width, LINE) | LINE,
                 .carried_stride = round_up(width, LINE)};
    int64_t packed = round_up(width, TILE_WIDTH) * gates * width, operand = rows * s->stride;
    int64_t first_operand = round_up(packed, LINE),
            order = first_operand + 2 * operand + rows * s->carried_stride;
    if (call->workspace) {
        s->packed = call->workspace;
        s->operand[0] = call->workspace + first_operand;
        s->operand[1] = s->operand[0] + operand;
        s->carried = s->operand[1] + operand;
        s->order = (int32_t *)(call->workspace + order);
        s->running = s->order + rows;
    }
    return (size_t)(order + rows + et_height(&call->in[0].shape) + 1);
}

/* A counting sort. While it runs, running[n] is the next rank for a row of n steps. */
static void rank_rows(const sweep *s) {
    int64_t longest = 0;
    for (int64_t row = 0; row < s->rows; row++) longest = ET_MAX(longest, et_row_length(s->offsets, row));
    memset(s->running, 0, (size_t)(longest + 1) * sizeof *s->running);
    for (int64_t row = 0; row < s->rows; row++) s->running[et_row_length(s->offsets, row) - 1]++;
    for (int64_t step = longest - 1; step >= 0; step--) s->running[step] += s->running[step + 1];
    for (int64_t row = 0; row < s->rows; row++)
        s->order[s->running[et_row_length(s->offsets, row)]++] = (int32_t)row;
    memmove(s->running, s->running + 1, (size_t)longest * sizeof *s->running);
    s->running[longest] = 0;
}

INLINE float *packed_units(const sweep *s, int64_t unit) {
    return s->packed + unit * s->gates * s->width;
}

INLINE int64_t units_from(const sweep *s, int64_t unit) {
    return ET_MIN(TILE_WIDTH, s->width - unit);
}

/* Packs the weights and ranks the rows. The team must meet before it uses either. */
static sweep prepare(const et_call *call, et_worker worker, bool backward) {
    sweep s;
    lay_out(&s, call, backward);
    const float *w = call->in[1].data;
    int64_t columns = s.gates * s.width;
    et_range share = et_worker_share(worker, s.width, TILE_WIDTH);
    for (int64_t unit = share.begin; unit < share.end; unit += TILE_WIDTH) {
        float *to = packed_units(&s, unit);
        if (backward) pack_b_columns(w + unit * columns, columns, columns, units_from(&s, unit), to);
        for (int64_t g = 0; !backward && g < s.gates; g++)
            pack_b_rows(w + g * s.width + unit, columns, s.width, units_from(&s, unit),
                        to + g * s.width * TILE_WIDTH);
    }
    if (worker.index == 0) rank_rows(&s);
    s.meets =
        worker.count > 1 && s.width * columns > NEAR_FLOATS && s.rows < (int64_t)MANY_ROWS * worker.count;
    s.first_rank = s.meets ? 0 : worker.index;
    s.apart = s.meets ? 1 : worker.count;
    s.units = s.meets ? share : (et_range){0, s.width};
    return s;
}

static void meet(et_worker worker) {
    if (worker.count > 1) et_team_wait(worker);
}

/* How many of the first `count` ranks are this worker's. */
INLINE int64_t own_ranks(const sweep *s, int64_t count) {
    return (count - s->first_rank + s->apart - 1) / s->apart;
}

/* NULL for a tensor that is absent. */
INLINE float *row_of(const et_tensor *tensor, int64_t row) {
    return tensor->data ? (float *)tensor->data + row * et_width(&tensor->shape) : NULL;
}

INLINE vf load_or_zero(const float *from, int64_t at, int64_t lanes) {
    return from ? v_load(from + at, lanes) : v_splat(0);
}

static void copy_or_clear(float *to, const float *from, et_range range) {
    FOR_VECTORS(i, lanes, range.begin, range.end, { v_store(to + i, load_or_zero(from, i, lanes), lanes); });
}

/* The next units' weights, if they are far, to be fetched over this many tiles. */
INLINE lookahead look_at_next_units(const sweep *s, int64_t unit, int64_t tiles) {
    int64_t size = s->gates * s->width * TILE_WIDTH;
    if (s->gates * s->width * (s->units.end - s->units.begin) <= NEAR_FLOATS) return (lookahead){0};
    unit += TILE_WIDTH;
    return look_at(packed_units(s, unit < s->units.end ? unit : s->units.begin), 0, 1, size, tiles);
}

/* ---- Forward ---- */

/* One row's step for TILE_WIDTH units. `products` is [gates, TILE_WIDTH]. */
static void advance(const sweep *s, int64_t rank, int64_t step, int64_t unit, const float *products) {
    const et_call *call = s->call;
    const int64_t width = s->width, gates = s->gates, end = unit + units_from(s, unit);
    int64_t at = et_row_step(s->offsets, s->order[rank], step, s->reversed);
    const float *x = row_of(&call->in[0], at), *bias = call->in[5].data;
    const float *before = s->operand[step & 1] + rank * s->stride;
    float *after = s->operand[~step & 1] + rank * s->stride, *cell = s->carried + rank * s->carried_stride;
    float *states = row_of(&call->out[0], at), *saved = row_of(&call->out[3], at);
    for (int64_t i = unit; i < end; i += LANES) {
        int64_t lanes = ET_MIN(LANES, end - i);
#define INPUT(g) v_load(x + (g)*width + i, lanes)
#define PRODUCT(g)                                                                                           \
    (v_load(products + (int64_t)(g)*TILE_WIDTH + i - unit, LANES) + load_or_zero(bias, (g)*width + i, lanes))
        vf kept[5], state;
        if (s->cell == ET_CELL_LSTM) {
            kept[0] = v_sigmoid(INPUT(0) + PRODUCT(0));
            kept[1] = v_sigmoid(INPUT(1) + PRODUCT(1));
            kept[2] = v_tanh(INPUT(2) + PRODUCT(2));
            kept[3] = v_sigmoid(INPUT(3) + PRODUCT(3));
            kept[4] = v_fma(kept[1], v_load(cell + i, LANES), kept[0] * kept[2]);
            v_store(cell + i, kept[4], LANES);
            state = kept[3] * v_tanh(kept[4]);
        } else if (s->cell == ET_CELL_GRU) {
            kept[0] = v_sigmoid(INPUT(0) + PRODUCT(0));
            kept[1] = v_sigmoid(INPUT(1) + PRODUCT(1));
            kept[3] = PRODUCT(2);
            kept[2] = v_tanh(v_fma(kept[0], kept[3], INPUT(2)));
            state = v_fma(kept[1], v_load(before + i, LANES) - kept[2], kept[2]);
        } else {
            state = v_tanh(INPUT(0) + PRODUCT(0));
        }
#undef INPUT
#undef PRODUCT
        v_store(after + i, state, LANES);
        v_store(states + i, state, lanes);
        for (int64_t g = 0; saved && g <= gates; g++) v_store(saved + g * width + i, kept[g], lanes);
    }
}

/* What `advance` will read and write far from the cache. */
INLINE void fetch_for_advance(const sweep *s, int64_t rank, int64_t step, int64_t unit) {
    int64_t at = et_row_step(s->offsets, s->order[rank], step, s->reversed);
    const float *x = row_of(&s->call->in[0], at), *saved = row_of(&s->call->out[3], at);
    for (int64_t i = unit; i < unit + units_from(s, unit); i += LINE) {
        prefetch_for_writing(row_of(&s->call->out[0], at) + i);
        for (int64_t g = 0; g < s->gates; g++) __builtin_prefetch(x + g * s->width + i);
        for (int64_t g = 0; saved && g <= s->gates; g++) prefetch_for_writing(saved + g * s->width + i);
    }
}

static void step_forward(const sweep *s, int64_t step, float *products) {
    int64_t count = own_ranks(s, s->running[step]), row_size = s->gates * TILE_WIDTH;
    if (count == 0) return;
    int64_t height = even_block(count, TILE_ROWS, 1);
    bool from_zero = step == 0 && !s->call->in[3].data;
    if (from_zero) memset(products, 0, (size_t)(TILE_ROWS * row_size) * sizeof *products);
    for (int64_t unit = s->units.begin; unit < s->units.end; unit += TILE_WIDTH) {
        strip tile = {.a_row = s->apart * s->stride,
                      .a_column = 1,
                      .c_row = row_size,
                      .depth = s->width,
                      .width = round_up(units_from(s, unit), LANES),
                      .next_b = look_at_next_units(s, unit, s->gates * ((count + height - 1) / height))};
        for (int64_t first = 0; first < count; first += height) {
            int64_t rank = s->first_rank + first * s->apart, rows = ET_MIN(height, count - first);
            for (int64_t i = 0; i < rows; i++) fetch_for_advance(s, rank + i * s->apart, step, unit);
            tile.a = s->operand[step & 1] + rank * s->stride;
            for (int64_t g = 0; g < s->gates && !from_zero; g++) {
                tile.b = packed_units(s, unit) + g * s->width * TILE_WIDTH;
                tile.c = products + g * TILE_WIDTH;
                multiply_strip(&tile, rows);
            }
            for (int64_t i = 0; i < rows; i++)
                advance(s, rank + i * s->apart, step, unit, products + i * row_size);
        }
    }
}

KERNEL(recur) {
    const sweep s = prepare(call, worker, false);
    meet(worker);
    for (int64_t rank = s.first_rank; rank < s.rows; rank += s.apart) {
        copy_or_clear(s.operand[0] + rank * s.stride, row_of(&call->in[3], s.order[rank]), s.units);
        copy_or_clear(s.carried + rank * s.carried_stride, row_of(&call->in[4], s.order[rank]), s.units);
    }
    for (int64_t step = 0; s.running[step]; step++) {
        if (s.meets) meet(worker);
        step_forward(&s, step, scratch);
    }
    for (int64_t rank = s.first_rank; rank < s.rows; rank += s.apart) {
        int64_t row = s.order[rank];
        const float *last = s.operand[et_row_length(s.offsets, row) & 1] + rank * s.stride;
        copy_or_clear(row_of(&call->out[1], row), last, s.units);
        if (s.cell == ET_CELL_LSTM)
            copy_or_clear(row_of(&call->out[2], row), s.carried + rank * s.carried_stride, s.units);
    }
    if (worker.index < worker.count - 1) return;
    et_clear_any_spare_steps(&call->out[0], s.offsets);
    et_clear_any_spare_steps(&call->out[3], s.offsets);
}

/* ---- Backward ---- */

/* One row's step for TILE_WIDTH units. `product` is what the later step passes back through the weights, or
 * NULL at the row's last step. An LSTM carries the gradient of its cell, and a GRU the state's that bypasses
 * the gates. */
static void retreat(const sweep *s, int64_t rank, int64_t step, int64_t unit, const float *product) {
    const et_call *call = s->call;
    const int64_t width = s->width, gates = s->gates, end = unit + units_from(s, unit), row = s->order[rank];
    int64_t at = et_row_step(s->offsets, row, step, s->reversed), before = s->reversed ? at + 1 : at - 1;
    const float *dy = row_of(&call->in[0], at), *saved = row_of(&call->in[6], at);
    const float *earlier = s->cell == ET_CELL_LSTM
                               ? (step ? row_of(&call->in[6], before) + 4 * width : row_of(&call->in[4], row))
                               : (step ? row_of(&call->in[5], before) : row_of(&call->in[3], row));
    float *dx = row_of(&call->out[0], at), *dproduct = row_of(&call->out[3], at);
    float *operand = s->operand[step & 1] + rank * s->stride,
          *carried = s->carried + rank * s->carried_stride;
    for (int64_t i = unit; i < end; i += LANES) {
        int64_t lanes = ET_MIN(LANES, end - i);
        vf dh = v_load(dy + i, lanes) + load_or_zero(product, i - unit, LANES), d[4];
        vf carry = product ? v_load(carried + i, LANES) : v_splat(0), reset = v_splat(1);
#define SAVED(g) v_load(saved + (g)*width + i, lanes)
        if (s->cell == ET_CELL_LSTM) {
            vf in = SAVED(0), forget = SAVED(1), candidate = SAVED(2), out = SAVED(3),
               squashed = v_tanh(SAVED(4));
            vf dc = v_fma(dh * out, 1 - squashed * squashed, carry);
            d[0] = dc * candidate * in * (1 - in);
            d[1] = dc * load_or_zero(earlier, i, lanes) * forget * (1 - forget);
            d[2] = dc * in * (1 - candidate * candidate);
            d[3] = dh * squashed * out * (1 - out);
            carry = dc * forget;
        } else if (s->cell == ET_CELL_GRU) {
            vf update = SAVED(1), candidate = SAVED(2);
            reset = SAVED(0);
            dh += carry;
            d[2] = dh * (1 - update) * (1 - candidate * candidate);
            d[1] = dh * (load_or_zero(earlier, i, lanes) - candidate) * update * (1 - update);
            d[0] = d[2] * SAVED(3) * reset * (1 - reset);
            carry = dh * update;
        } else {
            vf state = v_load(row_of(&call->in[5], at) + i, lanes);
            d[0] = dh * (1 - state * state);
        }
#undef SAVED
        v_store(carried + i, carry, LANES);
        for (int64_t g = 0; g < gates; g++) {
            vf through_weights = g == 2 ? d[g] * reset : d[g];
            v_store(dx + g * width + i, d[g], lanes);
            v_store(operand + g * width + i, through_weights, lanes);
            if (dproduct) v_store(dproduct + g * width + i, through_weights, lanes);
        }
    }
}

/* The step before the first. */
static void deliver_first_gradients(const sweep *s, int64_t rank, int64_t unit, const float *product) {
    float *dhidden = row_of(&s->call->out[1], s->order[rank]),
          *dcell = row_of(&s->call->out[2], s->order[rank]);
    FOR_VECTORS(i, lanes, unit, unit + units_from(s, unit), {
        vf dh = v_load(product + i - unit, LANES),
           carry = v_load(s->carried + rank * s->carried_stride + i, LANES);
        v_store(dhidden + i, s->cell == ET_CELL_GRU ? dh + carry : dh, lanes);
        if (dcell) v_store(dcell + i, carry, lanes);
    });
}

INLINE void fetch_for_retreat(const sweep *s, int64_t rank, int64_t step, int64_t unit) {
    int64_t at = et_row_step(s->offsets, s->order[rank], step, s->reversed);
    const float *saved = row_of(&s->call->in[6], at), *dx = row_of(&s->call->out[0], at);
    for (int64_t i = unit; i < unit + units_from(s, unit); i += LINE) {
        __builtin_prefetch(row_of(&s->call->in[0], at) + i);
        for (int64_t g = 0; g < s->gates; g++) prefetch_for_writing(dx + g * s->width + i);
        for (int64_t g = 0; saved && g <= s->gates; g++) __builtin_prefetch(saved + g * s->width + i);
    }
}

static void step_backward(const sweep *s, int64_t step, float *products) {
    int64_t later = own_ranks(s, s->running[step + 1]),
            count = step < 0 ? later : own_ranks(s, s->running[step]);
    int64_t height = even_block(ET_MAX(later, 1), TILE_ROWS, 1);
    for (int64_t unit = s->units.begin; unit < s->units.end; unit += TILE_WIDTH) {
        strip tile = {.b = packed_units(s, unit),
                      .c = products,
                      .a_row = s->apart * s->stride,
                      .a_column = 1,
                      .c_row = TILE_WIDTH,
                      .depth = s->gates * s->width,
                      .width = round_up(units_from(s, unit), LANES)};
        for (int64_t first = 0; first < later; first += height) {
            int64_t rank = s->first_rank + first * s->apart, rows = ET_MIN(height, later - first);
            for (int64_t i = 0; i < rows && step >= 0; i++)
                fetch_for_retreat(s, rank + i * s->apart, step, unit);
            tile.a = s->operand[~step & 1] + rank * s->stride;
            multiply_strip(&tile, rows);
            for (int64_t i = 0; i < rows; i++, rank += s->apart) {
                if (step < 0)
                    deliver_first_gradients(s, rank, unit, products + i * TILE_WIDTH);
                else
                    retreat(s, rank, step, unit, products + i * TILE_WIDTH);
            }
        }
        for (int64_t i = later; i < count; i++) retreat(s, s->first_rank + i * s->apart, step, unit, NULL);
    }
}

KERNEL(recur_grad) {
    const sweep s = prepare(call, worker, true);
    meet(worker);
    int64_t last = call->in[3].data || call->in[4].data ? -1 : 0;
    for (int64_t step = et_row_length(s.offsets, s.order[0]) - 1; step >= last; step--) {
        step_backward(&s, step, scratch);
        if (s.meets && step > last) meet(worker);
    }
    if (worker.index < worker.count - 1) return;
    for (int o = 1; o <= 2 && last == 0; o++)
        if (call->out[o].data) memset(call->out[o].data, 0, et_bytes(&call->out[o].shape));
    et_clear_any_spare_steps(&call->out[0], s.offsets);
    et_clear_any_spare_steps(&call->out[3], s.offsets);
}

KERNEL(earlier_states) {
    bool reversed = ((const et_recur_attrs *)call->attrs)->reversed;
    const et_tensor *states = &call->in[0], *offsets = &call->in[1];
    int64_t width = et_width(&states->shape);
    et_range rows = et_worker_share(worker, et_row_count(states, offsets), 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t start = et_row_start(offsets, row), moved = et_row_length(offsets, row) - 1;
        copy_or_clear(row_of(&call->out[0], et_row_step(offsets, row, 0, reversed)),
                      row_of(&call->in[2], row), (et_range){0, width});
        copy_floats(row_of(&call->out[0], start + !reversed), row_of(states, start + reversed),
                    moved * width);
    }
    if (worker.index == worker.count - 1) et_clear_any_spare_steps(&call->out[0], offsets);
}

static size_t tile_of_products(const et_call *call) {
    return (size_t)(et_gate_count(((const et_recur_attrs *)call->attrs)->cell) * TILE_ROWS * TILE_WIDTH);
}

static size_t forward_workspace(const et_call *call) {
    return lay_out(&(sweep){0}, call, false);
}

static size_t backward_workspace(const et_call *call) {
    return lay_out(&(sweep){0}, call, true);
}

KERNELS(recurrent) = {
    {&et_op_recur, recur, tile_of_products, .workspace_floats = forward_workspace},
    {&et_op_recur_grad, recur_grad, tile_of_products, .workspace_floats = backward_workspace},
    {&et_op_earlier_states, .run = earlier_states},
    {.op = NULL},
};
