/* Piecewise-linear embeddings by running sums: a value costs two table rows, however many bins there are.
 * Both directions work on one column and one vector of the embedding at a time. */
#include "backend/cpu/kernels/vector.h"

/* A vector for each bin edge, after one for missing values and before one that pads the last edge. */
static size_t piecewise_scratch(const et_call *call) {
    const et_columns *columns = call->attrs;
    int64_t most = 0;
    for (int64_t c = 0; c < columns->count; c++) most = ET_MAX(most, columns->sizes[c]);
    return (size_t)(most + 3) * LANES;
}

/* One column's part of a call. Its rows of `steps` start at `first_bin`. */
typedef struct {
    int64_t column, columns, rows, width, first_bin, bins;
} piecewise_part;

INLINE void piecewise_vector(const et_call *call, const piecewise_part *part, int64_t e, int64_t lanes,
                             vf *edges) {
    const float *position = call->in[0].data, *steps = call->in[1].data, *bias = call->in[2].data;
    const float *missing = call->in[3].data, *value = call->in[4].data, *slopes = call->in[5].data;
    float *y = call->out[0].data;
    const piecewise_part p = *part;
    int64_t own = p.column * p.width + e;
    edges[0] = v_load(bias + own, lanes);
    edges[-1] = edges[0] + v_load(missing + own, lanes);
    for (int64_t bin = 0; bin < p.bins; bin++)
        edges[bin + 1] = edges[bin] + v_load(steps + (p.first_bin + bin) * p.width + e, lanes);
    edges[p.bins + 1] = edges[p.bins];
    vf slope = value ? v_load(slopes + own, lanes) : v_splat(0);
    for (int64_t i = p.column; i < p.rows * p.columns; i += p.columns) {
        int64_t bin = (int64_t)position[i];
        vf v = v_fma(v_splat(position[i] - (float)bin), edges[bin + 1] - edges[bin], edges[bin]);
        v_store(y + i * p.width + e, value ? v_fma(v_splat(value[i]), slope, v) : v, lanes);
    }
}

/* Spreads each gradient over the two edges beside its position; a step's gradient is the sum above it. */
INLINE void piecewise_grad_vector(const et_call *call, const piecewise_part *part, int64_t e, int64_t lanes,
                                  vf *edges) {
    const float *dy = call->in[0].data, *position = call->in[1].data, *value = call->in[2].data;
    float *dsteps = call->out[0].data, *dbias = call->out[1].data;
    float *dmissing = call->out[2].data, *dslopes = call->out[3].data;
    const piecewise_part p = *part;
    memset(edges - 1, 0, (size_t)(p.bins + 3) * sizeof *edges);
    vf dslope = {0}, above = {0};
    for (int64_t i = p.column; i < p.rows * p.columns; i += p.columns) {
        int64_t bin = (int64_t)position[i];
        vf gradient = v_load(dy + i * p.width + e, lanes), upper = gradient * (position[i] - (float)bin);
        edges[bin] += gradient - upper;
        edges[bin + 1] += upper;
        if (value) dslope = v_fma(gradient, v_splat(value[i]), dslope);
    }
    for (int64_t bin = p.bins - 1; bin >= 0; bin--) {
        above += edges[bin + 1];
        v_store(dsteps + (p.first_bin + bin) * p.width + e, above, lanes);
    }
    int64_t own = p.column * p.width + e;
    v_store(dbias + own, above + edges[0] + edges[-1], lanes);
    v_store(dmissing + own, edges[-1], lanes);
    v_store(dslopes + own, dslope, lanes);
}

INLINE void piecewise_columns(const et_call *call, et_worker worker, float *scratch, const bool backward) {
    const et_columns *columns = call->attrs;
    const et_shape *steps = backward ? &call->out[0].shape : &call->in[1].shape;
    piecewise_part part = {
        .columns = columns->count, .rows = et_height(&call->in[0].shape), .width = et_width(steps)};
    et_range share = et_worker_share(worker, columns->count, 1);
    for (; part.column < share.end; part.column++, part.first_bin += part.bins) {
        part.bins = columns->sizes[part.column];
        if (part.column < share.begin) continue;
        FOR_VECTORS(e, lanes, 0, part.width, {
            if (backward)
                piecewise_grad_vector(call, &part, e, lanes, (vf *)scratch + 1);
            else
                piecewise_vector(call, &part, e, lanes, (vf *)scratch + 1);
        });
    }
}

KERNEL(piecewise) {
    piecewise_columns(call, worker, scratch, false);
}

KERNEL(piecewise_grad) {
    piecewise_columns(call, worker, scratch, true);
}

KERNELS(piecewise) = {
    {.op = &et_op_piecewise, .run = piecewise, .scratch_floats = piecewise_scratch},
    {.op = &et_op_piecewise_grad, .run = piecewise_grad, .scratch_floats = piecewise_scratch},
    {.op = NULL},
};
