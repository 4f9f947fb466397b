/* Each thread takes some columns, and streams one group's rows at a time while they are in its cache. */
#include "graph/ops/ghost_norm.h"

#include "backend/cpu/kernels/vector.h"

typedef struct {
    int64_t begin, end, width; /* in elements */
    et_range columns;
    float count; /* of rows */
} block;

static block block_of(const et_call *call, et_worker worker, int64_t group) {
    int64_t width = et_width(&call->in[0].shape);
    int64_t begin = et_ghost_start(call, group), end = et_ghost_start(call, group + 1);
    return (block){begin * width, end * width, width, et_worker_share(worker, width, LINE),
                   (float)(end - begin)};
}

static void clear(float *sums, block own) {
    memset(sums + own.columns.begin, 0, (size_t)(own.columns.end - own.columns.begin) * sizeof *sums);
}

#define FOR_COLUMNS(own, c, lanes, ...)                                                                      \
    FOR_VECTORS(c, lanes, (own).columns.begin, (own).columns.end, __VA_ARGS__)
#define FOR_BLOCK(own, row, c, lanes, ...)                                                                   \
    for (int64_t row = (own).begin; (row) < (own).end; (row) += (own).width)                                 \
    FOR_COLUMNS(own, c, lanes, __VA_ARGS__)

/* `squares` is the sum of squared distances from the mean. */
static void measure(const float *x, block own, float *mean, float *squares) {
    clear(mean, own);
    clear(squares, own);
    FOR_BLOCK(own, row, c, lanes, { v_add_to(mean + c, v_load(x + row + c, lanes), lanes); });
    FOR_COLUMNS(own, c, lanes, { v_store(mean + c, v_load(mean + c, lanes) / own.count, lanes); });
    FOR_BLOCK(own, row, c, lanes, {
        vf distance = v_load(x + row + c, lanes) - v_load(mean + c, lanes);
        v_add_to(squares + c, distance * distance, lanes);
    });
}

INLINE vf v_unit(const float *x, const float *saved, int64_t width, int64_t lanes) {
    return (v_load(x, lanes) - v_load(saved, lanes)) * v_load(saved + width, lanes);
}

KERNEL(ghost_norm) {
    const et_ghost_attrs attrs = *(const et_ghost_attrs *)call->attrs;
    const float *x = call->in[0].data, *scale = call->in[1].data, *shift = call->in[2].data;
    float *y = call->out[0].data, *means = call->out[2].data, *variances = call->out[3].data;
    float row_share = *(const float *)call->in[3].data / (float)et_height(&call->in[0].shape);
    clear(means, block_of(call, worker, 0));
    clear(variances, block_of(call, worker, 0));
    for (int64_t group = 0; group < attrs.groups; group++) {
        block own = block_of(call, worker, group);
        float *saved = (float *)call->out[1].data + 2 * group * own.width, share = row_share * own.count;
        measure(x, own, saved, saved + own.width);
        FOR_COLUMNS(own, c, lanes, {
            vf squares = v_load(saved + own.width + c, lanes);
            v_add_to(means + c, share * v_load(saved + c, lanes), lanes);
            v_add_to(variances + c, share / (own.count - 1) * squares, lanes);
            v_store(saved + own.width + c, 1 / v_sqrt(squares / own.count + attrs.epsilon), lanes);
        });
        FOR_BLOCK(own, row, c, lanes, {
            vf unit = v_unit(x + row + c, saved + c, own.width, lanes);
            v_store(y + row + c, v_fma(unit, v_load(scale + c, lanes), v_load(shift + c, lanes)), lanes);
        });
    }
}

static size_t two_rows(const et_call *call) {
    return 2 * (size_t)et_width(&call->in[0].shape);
}

KERNEL(ghost_norm_grad) {
    const float *dy = call->in[0].data, *x = call->in[1].data, *scale = call->in[2].data;
    float *dx = call->out[0].data, *dscale = call->out[1].data, *dshift = call->out[2].data;
    float *total = scratch, *along = scratch + et_width(&call->in[0].shape);
    clear(dscale, block_of(call, worker, 0));
    clear(dshift, block_of(call, worker, 0));
    for (int64_t group = 0; group < ((const et_ghost_attrs *)call->attrs)->groups; group++) {
        block own = block_of(call, worker, group);
        const float *saved = (const float *)call->in[3].data + 2 * group * own.width, each = 1 / own.count;
        clear(total, own);
        clear(along, own);
        FOR_BLOCK(own, row, c, lanes, {
            vf g = v_load(dy + row + c, lanes);
            v_add_to(total + c, g, lanes);
            v_add_to(along + c, g * v_unit(x + row + c, saved + c, own.width, lanes), lanes);
        });
        FOR_BLOCK(own, row, c, lanes, {
            vf unit = v_unit(x + row + c, saved + c, own.width, lanes);
            vf common = v_fma(unit, v_load(along + c, lanes), v_load(total + c, lanes)) * each;
            vf gain = v_load(scale + c, lanes) * v_load(saved + own.width + c, lanes);
            v_store(dx + row + c, gain * (v_load(dy + row + c, lanes) - common), lanes);
        });
        FOR_COLUMNS(own, c, lanes, {
            v_add_to(dscale + c, v_load(along + c, lanes), lanes);
            v_add_to(dshift + c, v_load(total + c, lanes), lanes);
        });
    }
}

KERNELS(ghost_norm) = {
    {.op = &et_op_ghost_norm, .run = ghost_norm},
    {.op = &et_op_ghost_norm_grad, .run = ghost_norm_grad, .scratch_floats = two_rows},
    {.op = NULL},
};
