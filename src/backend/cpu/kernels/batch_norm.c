/* Batch normalisation. Each kernel streams the rows: once for the columns' sums, and once for its result. */
#include "backend/cpu/kernels/column_sums.h"
#include "graph/ops/resample.h"
#include "graph/packed.h"

enum {
    GROUP = 4, /* rows that share the loads of their columns' constants */
    OFFSETS = 4
};

static column_sums sums_for(const et_call *call) {
    const et_tensor *offsets = &call->in[OFFSETS];
    int64_t rows = offsets->data ? et_packed_steps(offsets) : et_height(&call->in[0].shape);
    return column_sums_in(call->workspace, rows, et_width(&call->in[0].shape));
}

static void clear_spare_steps(const et_call *call, et_worker worker) {
    if (call->in[OFFSETS].data && worker.index == 0) et_clear_spare_steps(&call->out[0], &call->in[OFFSETS]);
}

/* ---- Statistics ---- */

/* Welford's update, for `count` rows that make `seen` in all. Squares are taken around the mean so far, so
 * values far from zero lose nothing. */
INLINE void add_to_moments(const column_sums *sums, float *means, const float *x, int count, int64_t seen) {
    const int64_t width = sums->width;
    float *squares = means + sums->stride, weight = 1 / (float)seen;
    FOR_VECTORS(j, lanes, 0, width, {
        vf mean = v_load(means + j, lanes);
        vf sum = {0};
        vf square = {0};
        for (int r = 0; r < count; r++) {
            vf centred = v_load(x + r * width + j, lanes) - mean;
            sum += centred;
            square = v_fma(centred, centred, square);
        }
        v_store(means + j, mean + sum * weight, lanes);
        v_add_to(squares + j, square - sum * (sum * weight), lanes);
    });
}

static void measure_part(const column_sums *sums, int64_t part, const float *x) {
    et_range rows = part_rows(sums, part);
    float *means = cleared_part_lines(sums, part);
    copy_floats(means, x + rows.begin * sums->width, sums->width);
    FOR_ROW_GROUPS(row, count, 2 * GROUP, rows,
                   { add_to_moments(sums, means, x + row * sums->width, count, row + count - rows.begin); });
}

/* Fills the three outputs that hold statistics, for the whole team. */
static void measure(const et_call *call, const column_sums *sums, et_worker worker) {
    const et_norm_attrs *attrs = call->attrs;
    float *saved = call->out[1].data, *mean_part = call->out[2].data, *variance_part = call->out[3].data;
    float rows = (float)sums->rows, shard_share = *(const float *)call->in[3].data;
    et_range parts = et_worker_share(worker, sums->parts, 1),
             share = et_worker_share(worker, sums->width, LINE);
    for (int64_t part = parts.begin; part < parts.end; part++) measure_part(sums, part, call->in[0].data);
    et_team_wait(worker);
    FOR_VECTORS(j, lanes, share.begin, share.end, {
        vf mean = {0};
        vf squares = {0};
        for (int64_t part = 0; part < sums->parts; part++) {
            et_range own = part_rows(sums, part);
            float weight = (float)(own.end - own.begin) / (float)own.end;
            vf gap = v_load(part_lines(sums, part) + j, lanes) - mean;
            mean += gap * weight;
            squares += v_load(part_lines(sums, part) + sums->stride + j, lanes) +
                       gap * (weight * (float)own.begin) * gap;
        }
        v_store(saved + j, mean, lanes);
        v_store(saved + sums->width + j, 1 / v_sqrt(squares / rows + attrs->epsilon), lanes);
        v_store(mean_part + j, shard_share * mean, lanes);
        v_store(variance_part + j, shard_share * squares / fmaxf(rows - 1, 1), lanes);
    });
    et_team_wait(worker);
}

/* ---- Results ---- */

typedef struct {
    const float *means, *inverses, *scale, *shift; /* [width] */
    int64_t width;
} columns;

/* One vector of them. */
typedef struct {
    vf mean, inverse, factor, shift;
} affine;

INLINE affine affine_at(const columns *all, int64_t j, int64_t lanes) {
    vf inverse = v_load(all->inverses + j, lanes);
    return (affine){v_load(all->means + j, lanes), inverse, inverse * v_load(all->scale + j, lanes),
                    v_load(all->shift + j, lanes)};
}

/* The gradient finds the ReLU's gate by this same arithmetic. */
INLINE vf normalised(affine by, vf x) {
    return v_fma(x - by.mean, by.factor, by.shift);
}

static void normalise(const et_call *call, const float *means, const float *inverses, const float *residual,
                      et_range rows) {
    const columns all = {means, inverses, call->in[1].data, call->in[2].data, et_width(&call->in[0].shape)};
    const vf lowest = v_splat(((const et_norm_attrs *)call->attrs)->relu ? 0 : -INFINITY);
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    FOR_ROW_GROUPS(row, count, GROUP, rows, FOR_VECTORS(j, lanes, 0, all.width, {
                       affine by = affine_at(&all, j, lanes);
                       for (int r = 0; r < count; r++) {
                           int64_t i = (row + r) * all.width + j;
                           vf v = normalised(by, v_load(x + i, lanes));
                           v_store(y + i, v_max(lowest, residual ? v + v_load(residual + i, lanes) : v),
                                   lanes);
                       }
                   }););
}

KERNEL(batch_norm) {
    column_sums sums = sums_for(call);
    const float *saved = call->out[1].data;
    measure(call, &sums, worker);
    normalise(call, saved, saved + sums.width, call->in[5].data, worker_rows(&sums, worker));
    clear_spare_steps(call, worker);
}

KERNEL(batch_norm_replay) {
    column_sums sums = sums_for(call);
    const float *saved = call->in[3].data;
    normalise(call, saved, saved + sums.width, NULL, worker_rows(&sums, worker));
    clear_spare_steps(call, worker);
}

static size_t one_line(const et_call *call) {
    return (size_t)et_width(&call->in[0].shape);
}

KERNEL(batch_norm_frozen) {
    const et_norm_attrs *attrs = call->attrs;
    const float *variance = call->in[4].data;
    FOR_VECTORS(j, lanes, 0, et_width(&call->in[0].shape),
                { v_store(scratch + j, 1 / v_sqrt(v_load(variance + j, lanes) + attrs->epsilon), lanes); });
    normalise(call, call->in[3].data, scratch, call->in[5].data,
              et_worker_share(worker, et_height(&call->in[0].shape), GROUP));
}

/* ---- Gradients ---- */

typedef struct {
    columns all;
    const float *dy, *x;
    float *dx, *dscale, *dshift;
    vi ungated; /* all ones without a ReLU */
} backward;

static backward backward_of(const et_call *call, const float *shift) {
    const float *scale = call->in[2].data, *saved = call->in[3].data;
    int64_t width = et_width(&call->in[0].shape);
    return (backward){{saved, saved + width, scale, shift ? shift : scale, width},
                      call->in[0].data,
                      call->in[1].data,
                      call->out[0].data,
                      call->out[1].data,
                      call->out[2].data,
                      (vi){0} - !shift};
}

INLINE vf gated(const backward *t, affine by, vf x, vf dy) {
    return v_where((normalised(by, x) > 0) | t->ungated, dy);
}

static void sum_part(backward t, const column_sums *sums, int64_t part) {
    float *alongs = cleared_part_lines(sums, part), *totals = alongs + sums->stride;
    FOR_ROW_GROUPS(row, count, GROUP, part_rows(sums, part), FOR_VECTORS(j, lanes, 0, t.all.width, {
                       affine by = affine_at(&t.all, j, lanes);
                       vf along = {0};
                       vf total = {0};
                       for (int r = 0; r < count; r++) {
                           int64_t i = (row + r) * t.all.width + j;
                           vf x = v_load(t.x + i, lanes);
                           vf dy = gated(&t, by, x, v_load(t.dy + i, lanes));
                           along = v_fma(dy, x - by.mean, along);
                           total += dy;
                       }
                       v_add_to(alongs + j, along * by.inverse, lanes);
                       v_add_to(totals + j, total, lanes);
                   }););
}

/* What every row's gradient loses through the statistics: total + along * (x - mean). */
typedef struct {
    vf total, along;
} correction;

INLINE correction correction_at(const backward *t, affine by, float per_row, int64_t j, int64_t lanes) {
    return (correction){v_load(t->dshift + j, lanes) * per_row,
                        v_load(t->dscale + j, lanes) * by.inverse * per_row};
}

INLINE vf corrected(affine by, correction less, vf x, vf dy) {
    return by.factor * (dy - v_fma(x - by.mean, less.along, less.total));
}

KERNEL(batch_norm_grad) {
    const backward t = backward_of(call, call->in[5].data);
    column_sums sums = sums_for(call);
    et_range parts = et_worker_share(worker, sums.parts, 1);
    for (int64_t part = parts.begin; part < parts.end; part++) sum_part(t, &sums, part);
    merge_parts(&sums, worker, t.dscale, t.dshift);
    et_team_wait(worker);
    const float per_row = 1 / (float)sums.rows;
    FOR_ROW_GROUPS(row, count, GROUP, worker_rows(&sums, worker), FOR_VECTORS(j, lanes, 0, t.all.width, {
                       affine by = affine_at(&t.all, j, lanes);
                       correction less = correction_at(&t, by, per_row, j, lanes);
                       for (int r = 0; r < count; r++) {
                           int64_t i = (row + r) * t.all.width + j;
                           vf x = v_load(t.x + i, lanes);
                           vf dy = gated(&t, by, x, v_load(t.dy + i, lanes));
                           v_store(t.dx + i, corrected(by, less, x, dy), lanes);
                       }
                   }););
    clear_spare_steps(call, worker);
}

/* ---- With a pool ---- */

/* Where a line of windows starts in x. */
INLINE int64_t window_line(const et_shape *x, int64_t line) {
    int64_t lines = x->dims[1] / 2;
    return (line / lines * x->dims[1] + line % lines * 2) * x->dims[2] * x->dims[3];
}

/* Runs the statements for each vector `j` of each window of some lines. It starts at `at` in x, and is
 * element `i` of the pooled tensor. */
#define FOR_WINDOWS(shape, lines, ...)                                                                       \
    for (int64_t line = (lines).begin; line < (lines).end; line++) {                                         \
        const int64_t width = (shape).dims[3], length = (shape).dims[2] / 2 * width,                         \
                      top = window_line(&(shape), line);                                                     \
        for (int64_t first = 0; first < length; first += width)                                              \
            FOR_VECTORS(j, lanes, 0, width, {                                                                \
                const int64_t at = top + 2 * first + j;                                                      \
                const int64_t i = line * length + first + j;                                                 \
                __VA_ARGS__                                                                                  \
            });                                                                                              \
    }

INLINE int64_t cell_offset(const et_shape *x, int cell) {
    return (cell / 2 * x->dims[2] + cell % 2) * x->dims[3];
}

/* The value in a window that the norm makes largest. */
INLINE vf winner(const et_shape *shape, const float *window, affine by, int64_t lanes) {
    for (int cell = 0; cell < 4; cell++) /* the window below */
        __builtin_prefetch(window + cell_offset(shape, cell + 4));
    vi flip = (by.factor < 0) & INT32_MIN;
    vf best = (vf)((vi)v_load(window, lanes) ^ flip);
    for (int cell = 1; cell < 4; cell++)
        best = v_max(best, (vf)((vi)v_load(window + cell_offset(shape, cell), lanes) ^ flip));
    return (vf)((vi)best ^ flip);
}

KERNEL(pooled_norm) {
    const et_shape shape = call->in[0].shape;
    const float *x = call->in[0].data, *saved = call->out[1].data;
    float *y = call->out[0].data;
    column_sums sums = column_sums_in(call->workspace, et_height(&shape), et_width(&shape));
    const columns all = {saved, saved + sums.width, call->in[1].data, call->in[2].data, sums.width};
    measure(call, &sums, worker);
    et_range lines = et_worker_share(worker, shape.dims[0] * (shape.dims[1] / 2), 1);
    FOR_WINDOWS(shape, lines, {
        affine by = affine_at(&all, j, lanes);
        v_store(y + i, v_relu(normalised(by, winner(&shape, x + at, by, lanes))), lanes);
    })
}

static void sum_pooled_part(backward t, et_shape shape, const column_sums *sums, int64_t part) {
    float *alongs = cleared_part_lines(sums, part), *totals = alongs + sums->stride;
    et_range lines = part_rows(sums, part);
    FOR_WINDOWS(shape, lines, {
        affine by = affine_at(&t.all, j, lanes);
        vf x = winner(&shape, t.x + at, by, lanes);
        vf dy = gated(&t, by, x, v_load(t.dy + i, lanes));
        v_add_to(alongs + j, dy * (x - by.mean) * by.inverse, lanes);
        v_add_to(totals + j, dy, lanes);
    })
}

/* Pixels of an odd last row or column, which reach the result through the statistics alone. */
static void correct_unpooled(backward t, float per_row, int64_t first, int64_t pixels) {
    for (int64_t at = first; at < first + pixels * t.all.width; at += t.all.width) {
        FOR_VECTORS(j, lanes, 0, t.all.width, {
            affine by = affine_at(&t.all, j, lanes);
            correction less = correction_at(&t, by, per_row, j, lanes);
            v_store(t.dx + at + j, corrected(by, less, v_load(t.x + at + j, lanes), v_splat(0)), lanes);
        });
    }
}

KERNEL(pooled_norm_grad) {
    const backward t = backward_of(call, call->in[4].data);
    const et_shape shape = call->in[1].shape;
    const int64_t *dims = shape.dims, x_line = dims[2] * dims[3];
    column_sums sums = column_sums_in(call->workspace, dims[0] * (dims[1] / 2), dims[3]);
    et_range parts = et_worker_share(worker, sums.parts, 1), lines = worker_rows(&sums, worker);
    for (int64_t part = parts.begin; part < parts.end; part++) sum_pooled_part(t, shape, &sums, part);
    merge_parts(&sums, worker, t.dscale, t.dshift);
    et_team_wait(worker);
    const float per_row = 1 / (float)et_height(&shape);
    FOR_WINDOWS(shape, lines, {
        affine by = affine_at(&t.all, j, lanes);
        correction less = correction_at(&t, by, per_row, j, lanes);
        vf best = winner(&shape, t.x + at, by, lanes);
        vf dy = gated(&t, by, best, v_load(t.dy + i, lanes));
        for (int cell = 0; cell < 4; cell++) {
            vf x = v_load(t.x + at + cell_offset(&shape, cell), lanes);
            v_store(t.dx + at + cell_offset(&shape, cell), corrected(by, less, x, v_where(x == best, dy)),
                    lanes);
            dy = v_where(x != best, dy); /* among equals, the first takes all */
        }
    })
    for (int64_t line = lines.begin; line < lines.end; line++) {
        int64_t top = window_line(&shape, line);
        for (int row = 1; row <= 2 && dims[2] % 2; row++)
            correct_unpooled(t, per_row, top + row * x_line - dims[3], 1);
        if (dims[1] % 2 && (line + 1) % (dims[1] / 2) == 0)
            correct_unpooled(t, per_row, top + 2 * x_line, dims[2]);
    }
}

KERNELS(batch_norm) = {
    {.op = &et_op_batch_norm, .run = batch_norm, .workspace_floats = column_sums_floats},
    {.op = &et_op_batch_norm_replay, .run = batch_norm_replay},
    {.op = &et_op_batch_norm_frozen, .run = batch_norm_frozen, .scratch_floats = one_line},
    {.op = &et_op_batch_norm_grad, .run = batch_norm_grad, .workspace_floats = column_sums_floats},
    {.op = &et_op_pooled_norm, .run = pooled_norm, .workspace_floats = column_sums_floats},
    {.op = &et_op_pooled_norm_grad, .run = pooled_norm_grad, .workspace_floats = column_sums_floats},
    {.op = NULL},
};
