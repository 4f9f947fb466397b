/* Batch normalisation. Each kernel streams the rows: once for the columns' sums, and once for its result. */
#include "backend/cpu/kernels/column_sums.h"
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

static backward backward_of(const et_call *call) {
    const float *scale = call->in[2].data, *saved = call->in[3].data, *shift = call->in[5].data;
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

KERNEL(batch_norm_grad) {
    const backward t = backward_of(call);
    column_sums sums = sums_for(call);
    et_range parts = et_worker_share(worker, sums.parts, 1);
    for (int64_t part = parts.begin; part < parts.end; part++) sum_part(t, &sums, part);
    merge_parts(&sums, worker, t.dscale, t.dshift);
    et_team_wait(worker);
    const float weight = 1 / (float)sums.rows;
    FOR_ROW_GROUPS(row, count, GROUP, worker_rows(&sums, worker), FOR_VECTORS(j, lanes, 0, t.all.width, {
                       affine by = affine_at(&t.all, j, lanes);
                       vf along = v_load(t.dscale + j, lanes) * by.inverse * weight;
                       vf total = v_load(t.dshift + j, lanes) * weight;
                       for (int r = 0; r < count; r++) {
                           int64_t i = (row + r) * t.all.width + j;
                           vf x = v_load(t.x + i, lanes);
                           vf dy = gated(&t, by, x, v_load(t.dy + i, lanes));
                           v_store(t.dx + i, by.factor * (dy - v_fma(x - by.mean, along, total)), lanes);
                       }
                   }););
    clear_spare_steps(call, worker);
}

KERNELS(batch_norm) = {
    {.op = &et_op_batch_norm, .run = batch_norm, .workspace_floats = column_sums_floats},
    {.op = &et_op_batch_norm_replay, .run = batch_norm_replay},
    {.op = &et_op_batch_norm_frozen, .run = batch_norm_frozen, .scratch_floats = one_line},
    {.op = &et_op_batch_norm_grad, .run = batch_norm_grad, .workspace_floats = column_sums_floats},
    {.op = NULL},
};
