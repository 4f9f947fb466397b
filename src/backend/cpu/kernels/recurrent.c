/* Recurrent layers. The weights are packed once a call. Rows are ranked by falling length, so those that are
 * still running at any step are the first ones. A step is their product with the weights, and then their
 * cells, which stream each row's inputs and results whole. */
#include "graph/ops/recurrent.h"
#include "backend/cpu/kernels/tiles.h"

enum {
    NEAR_FLOATS = 1 << 16, /* weights up to this size stay in a core's own cache */
    MANY_ROWS = 24         /* for each worker: enough to hide the reading of weights that do not */
};

typedef struct {
    float *data;
    int64_t stride;
} matrix;

INLINE float *at_rank(matrix m, int64_t rank) {
    return m.data + rank * m.stride;
}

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

    int64_t depth, parts; /* of the product: its sums' length, and how many results each unit has */

    /* The workspace. Matrices have a row for each rank. */
    float *packed;     /* for each TILE_WIDTH units, [parts, depth, TILE_WIDTH] */
    matrix operand[2]; /* what this step's product reads, and what the next one's will */
    matrix products;   /* each part takes `padded` floats */
    matrix carried;    /* what passes from step to step outside the product */
    int64_t padded;
    int32_t *order;   /* [rows]: the row of each rank */
    int32_t *running; /* for each step, how many rows have it; ends with 0 */
} sweep;

/* The next floats of the workspace, if the call has it yet. */
static float *take(const et_call *call, int64_t *used, int64_t floats) {
    float *start = call->workspace ? call->workspace + *used : NULL;
    *used += round_up(floats, LINE);
    return start;
}

/* An odd count of lines in the stride keeps a tile's rows out of each other's cache sets. */
static matrix take_matrix(const sweep *s, int64_t *used, int64_t width) {
    int64_t stride = round_up(width, LINE) | LINE;
    return (matrix){take(s->call, used, s->rows * stride), stride};
}

/* Gives the workspace's size. */
static size_t lay_out(sweep *s, const et_call *call, bool backward) {
    const et_recur_attrs *attrs = call->attrs;
    int64_t width = call->in[1].shape.dims[0], gates = et_gate_count(attrs->cell), used = 0;
    *s = (sweep){call,
                 &call->in[2],
                 attrs->cell,
                 attrs->reversed,
                 et_row_count(&call->in[0], &call->in[2]),
                 width,
                 gates,
                 .depth = backward ? gates * width : width,
                 .parts = backward ? 1 : gates,
                 .padded = round_up(width, LINE)};
    s->packed = take(call, &used, round_up(width, TILE_WIDTH) * gates * width);
    s->operand[0] = take_matrix(s, &used, s->depth);
    s->operand[1] = take_matrix(s, &used, s->depth);
    s->products = take_matrix(s, &used, s->parts * s->padded);
    s->carried = take_matrix(s, &used, width);
    s->order = (int32_t *)take(call, &used, s->rows);
    s->running = (int32_t *)take(call, &used, et_height(&call->in[0].shape) + 1);
    return (size_t)used;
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
    if (!s.order || !s.running) __builtin_unreachable(); /* a kernel runs with its workspace */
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

/* The products of the worker's share of the first `ranks` rows of `operand`. */
static void multiply_ranks(const sweep *s, matrix operand, int64_t ranks) {
    int64_t count = (ranks - s->first_rank + s->apart - 1) / s->apart,
            size = s->parts * s->depth * TILE_WIDTH;
    if (count == 0) return;
    int64_t down = (count + TILE_ROWS - 1) / TILE_ROWS, tiles = s->parts * down;
    int64_t height = count / down, taller = count % down; /* a tile of a row or two would wait for its sums */
    bool far = s->parts * s->depth * (s->units.end - s->units.begin) > NEAR_FLOATS;
    for (int64_t unit = s->units.begin; unit < s->units.end; unit += TILE_WIDTH) {
        strip tile = {.a_row = s->apart * operand.stride,
                      .a_column = 1,
                      .c_row = s->apart * s->products.stride,
                      .depth = s->depth,
                      .width = round_up(units_from(s, unit), LANES)};
        if (far && unit + TILE_WIDTH < s->units.end && tiles > 4 * s->parts)
            tile.next_b = look_at(packed_units(s, unit + TILE_WIDTH), 0, 1, size, tiles);
        for (int64_t part = 0; part < s->parts; part++) {
            tile.b = packed_units(s, unit) + part * s->depth * TILE_WIDTH;
            for (int64_t i = 0; i < down; i++) {
                int64_t first = i * height + ET_MIN(i, taller);
                int64_t rank = s->first_rank + first * s->apart;
                tile.a = at_rank(operand, rank);
                tile.c = at_rank(s->products, rank) + part * s->padded + unit;
                multiply_strip(&tile, height + (i < taller));
            }
        }
    }
}

/* ---- Forward ---- */

/* One row's step. Its products are all zero unless `multiplied`. */
INLINE void advance(const sweep *s, const et_cell_kind kind, int64_t rank, int64_t step, bool multiplied) {
    const et_call *call = s->call;
    const int64_t width = s->width, padded = s->padded, gates = et_gate_count(kind);
    int64_t at = et_row_step(s->offsets, s->order[rank], step, s->reversed);
    const float *x = row_of(&call->in[0], at), *bias = call->in[5].data;
    const float *products = multiplied ? at_rank(s->products, rank) : NULL;
    const float *before = at_rank(s->operand[step & 1], rank);
    float *after = at_rank(s->operand[~step & 1], rank), *cell = at_rank(s->carried, rank);
    float *states = row_of(&call->out[0], at), *saved = row_of(&call->out[3], at);
    FOR_VECTORS(i, lanes, s->units.begin, s->units.end, {
        vf in[4], product[4], kept[5], state;
        for (int64_t g = 0; g < gates; g++) {
            in[g] = v_load(x + g * width + i, lanes);
            product[g] =
                load_or_zero(products, g * padded + i, LANES) + load_or_zero(bias, g * width + i, lanes);
        }
        if (kind == ET_CELL_LSTM) {
            kept[0] = v_sigmoid(in[0] + product[0]);
            kept[1] = v_sigmoid(in[1] + product[1]);
            kept[2] = v_tanh(in[2] + product[2]);
            kept[3] = v_sigmoid(in[3] + product[3]);
            kept[4] = v_fma(kept[1], v_load(cell + i, LANES), kept[0] * kept[2]);
            v_store(cell + i, kept[4], LANES);
            state = kept[3] * v_tanh(kept[4]);
        } else if (kind == ET_CELL_GRU) {
            kept[0] = v_sigmoid(in[0] + product[0]);
            kept[1] = v_sigmoid(in[1] + product[1]);
            kept[2] = v_tanh(v_fma(kept[0], product[2], in[2]));
            kept[3] = product[2];
            state = v_fma(kept[1], v_load(before + i, LANES) - kept[2], kept[2]);
        } else {
            state = v_tanh(in[0] + product[0]);
        }
        v_store(after + i, state, LANES);
        v_store(states + i, state, lanes);
        if (kind != ET_CELL_RNN && saved)
            for (int64_t g = 0; g <= gates; g++) v_store(saved + g * width + i, kept[g], lanes);
    });
}

static void step_forward(const sweep *s, int64_t step) {
    bool multiplies = step > 0 || s->call->in[3].data;
    if (multiplies) multiply_ranks(s, s->operand[step & 1], s->running[step]);
    for (int64_t rank = s->first_rank; rank < s->running[step]; rank += s->apart) {
        switch (s->cell) {
        case ET_CELL_LSTM: advance(s, ET_CELL_LSTM, rank, step, multiplies); break;
        case ET_CELL_GRU: advance(s, ET_CELL_GRU, rank, step, multiplies); break;
        default: advance(s, ET_CELL_RNN, rank, step, multiplies);
        }
    }
}

KERNEL(recur) {
    const sweep s = prepare(call, worker, false);
    meet(worker);
    for (int64_t rank = s.first_rank; rank < s.rows; rank += s.apart) {
        copy_or_clear(at_rank(s.operand[0], rank), row_of(&call->in[3], s.order[rank]), s.units);
        copy_or_clear(at_rank(s.carried, rank), row_of(&call->in[4], s.order[rank]), s.units);
    }
    for (int64_t step = 0; s.running[step]; step++) {
        if (s.meets) meet(worker);
        step_forward(&s, step);
    }
    for (int64_t rank = s.first_rank; rank < s.rows; rank += s.apart) {
        int64_t row = s.order[rank];
        const float *last = at_rank(s.operand[et_row_length(s.offsets, row) & 1], rank);
        copy_or_clear(row_of(&call->out[1], row), last, s.units);
        if (s.cell == ET_CELL_LSTM)
            copy_or_clear(row_of(&call->out[2], row), at_rank(s.carried, rank), s.units);
    }
    if (worker.index < worker.count - 1) return;
    et_clear_any_spare_steps(&call->out[0], s.offsets);
    et_clear_any_spare_steps(&call->out[3], s.offsets);
}

/* ---- Backward ---- */

/* One row's step. Unless it is the row's last, the later step passes gradients back through the product, and
 * beside it: an LSTM that of its cell, and a GRU the state's that bypasses the gates. */
INLINE void retreat(const sweep *s, const et_cell_kind kind, int64_t rank, int64_t step) {
    const et_call *call = s->call;
    const int64_t width = s->width, gates = et_gate_count(kind), row = s->order[rank];
    int64_t at = et_row_step(s->offsets, row, step, s->reversed), before = s->reversed ? at + 1 : at - 1;
    const float *dy = row_of(&call->in[0], at), *saved = row_of(&call->in[kind == ET_CELL_RNN ? 5 : 6], at);
    const float *earlier = kind == ET_CELL_LSTM
                               ? (step ? row_of(&call->in[6], before) + 4 * width : row_of(&call->in[4], row))
                               : (step ? row_of(&call->in[5], before) : row_of(&call->in[3], row));
    const float *product = rank < s->running[step + 1] ? at_rank(s->products, rank) : NULL;
    float *dx = row_of(&call->out[0], at), *dproduct = row_of(&call->out[3], at);
    float *operand = at_rank(s->operand[step & 1], rank), *carried = at_rank(s->carried, rank);
    FOR_VECTORS(i, lanes, s->units.begin, s->units.end, {
        vf dh = v_load(dy + i, lanes) + load_or_zero(product, i, LANES), kept[5], d[4];
        vf carry = product ? v_load(carried + i, LANES) : v_splat(0);
        for (int64_t g = 0; g < gates + (kind != ET_CELL_RNN); g++)
            kept[g] = v_load(saved + g * width + i, lanes);
        if (kind == ET_CELL_LSTM) {
            vf squashed = v_tanh(kept[4]), dc = v_fma(dh * kept[3], 1 - squashed * squashed, carry);
            d[0] = dc * kept[2] * kept[0] * (1 - kept[0]);
            d[1] = dc * load_or_zero(earlier, i, lanes) * kept[1] * (1 - kept[1]);
            d[2] = dc * kept[0] * (1 - kept[2] * kept[2]);
            d[3] = dh * squashed * kept[3] * (1 - kept[3]);
            carry = dc * kept[1];
        } else if (kind == ET_CELL_GRU) {
            dh += carry;
            d[2] = dh * (1 - kept[1]) * (1 - kept[2] * kept[2]);
            d[1] = dh * (load_or_zero(earlier, i, lanes) - kept[2]) * kept[1] * (1 - kept[1]);
            d[0] = d[2] * kept[3] * kept[0] * (1 - kept[0]);
            carry = dh * kept[1];
        } else {
            d[0] = dh * (1 - kept[0] * kept[0]);
        }
        v_store(carried + i, carry, LANES);
        for (int64_t g = 0; g < gates; g++) {
            vf through_weights = kind == ET_CELL_GRU && g == 2 ? d[g] * kept[0] : d[g];
            v_store(dx + g * width + i, d[g], lanes);
            v_store(operand + g * width + i, through_weights, lanes);
            if (kind == ET_CELL_GRU) v_store(dproduct + g * width + i, through_weights, lanes);
        }
    });
}

static void step_backward(const sweep *s, int64_t step) {
    multiply_ranks(s, s->operand[~step & 1], s->running[step + 1]);
    for (int64_t rank = s->first_rank; rank < s->running[step]; rank += s->apart) {
        switch (s->cell) {
        case ET_CELL_LSTM: retreat(s, ET_CELL_LSTM, rank, step); break;
        case ET_CELL_GRU: retreat(s, ET_CELL_GRU, rank, step); break;
        default: retreat(s, ET_CELL_RNN, rank, step);
        }
    }
}

static void deliver_first_gradients(const sweep *s) {
    const et_call *call = s->call;
    bool wanted = call->in[3].data || call->in[4].data;
    if (wanted) multiply_ranks(s, s->operand[0], s->rows);
    for (int64_t rank = s->first_rank; rank < s->rows; rank += s->apart) {
        float *dhidden = row_of(&call->out[1], s->order[rank]),
              *dcell = row_of(&call->out[2], s->order[rank]);
        const float *product = wanted ? at_rank(s->products, rank) : NULL;
        const float *carried = wanted ? at_rank(s->carried, rank) : NULL;
        FOR_VECTORS(i, lanes, s->units.begin, s->units.end, {
            vf dh = load_or_zero(product, i, LANES), carry = load_or_zero(carried, i, LANES);
            v_store(dhidden + i, s->cell == ET_CELL_GRU ? dh + carry : dh, lanes);
            if (dcell) v_store(dcell + i, carry, lanes);
        });
    }
}

KERNEL(recur_grad) {
    const sweep s = prepare(call, worker, true);
    meet(worker);
    for (int64_t step = et_row_length(s.offsets, s.order[0]) - 1; step >= 0; step--) {
        step_backward(&s, step);
        if (s.meets) meet(worker);
    }
    deliver_first_gradients(&s);
    if (worker.index < worker.count - 1) return;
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

static size_t forward_workspace(const et_call *call) {
    return lay_out(&(sweep){0}, call, false);
}

static size_t backward_workspace(const et_call *call) {
    return lay_out(&(sweep){0}, call, true);
}

KERNELS(recurrent) = {
    {&et_op_recur, recur, .workspace_floats = forward_workspace},
    {&et_op_recur_grad, recur_grad, .workspace_floats = backward_workspace},
    {&et_op_earlier_states, .run = earlier_states},
    {.op = NULL},
};
