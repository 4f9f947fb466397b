/* A sweep is a kernel's pass over images: the one form in which convolutions are computed. A convolution is
 * one sweep. Its adjoint is a sweep for each remainder of the result's position modulo the stride, with just
 * the taps that reach such positions, so no zeros are multiplied. */
#ifndef ET_KERNELS_SWEEP_H
#define ET_KERNELS_SWEEP_H

#include "backend/cpu/kernels/multiply.h"
#include "backend/cpu/kernels/panels.h"

typedef struct {
    int64_t inputs, outputs, taps;
    int64_t origin, stride, dilation;  /* tap t of output i reads input origin + i * stride + t * dilation */
    int64_t first_weight, weight_step; /* that tap's weights start first_weight + t * weight_step into w */
    int64_t first_place, place_step, places; /* that output is number first_place + i * place_step of y's */
} sweep_axis;

typedef struct {
    int64_t batch, channels, filters; /* of x and of y */
    sweep_axis down, across;
    const float *x, *w;
    float *y;
    bool adjoint; /* a tap's weights are [filters, channels] */
    epilogue after;
} sweep;

INLINE int64_t sweep_pixels(const sweep *s) {
    return s->batch * s->down.outputs * s->across.outputs;
}

/* The terms of one output, in the order of taps down, taps across and channels. */
INLINE int64_t sweep_depth(const sweep *s) {
    return s->down.taps * s->across.taps * s->channels;
}

INLINE stream sweep_input(const sweep *s) {
    return (stream){s->x, s->batch * s->down.inputs * s->across.inputs * s->channels};
}

INLINE stream sweep_result(const sweep *s) {
    return (stream){s->y, s->batch * s->down.places * s->across.places * s->filters};
}

/* Copies the weights of some terms, for the filters from `first` on, into a panel [terms, TILE_WIDTH]. */
INLINE void pack_weights(const sweep *s, et_range terms, int64_t first, float *panel) {
    int64_t width = ET_MIN(TILE_WIDTH, s->filters - first);
    for (int64_t k = terms.begin, count; k < terms.end; k += count, panel += count * TILE_WIDTH) {
        int64_t tap = k / s->channels, channel = k % s->channels;
        const float *w = s->w + s->down.first_weight + tap / s->across.taps * s->down.weight_step +
                         s->across.first_weight + tap % s->across.taps * s->across.weight_step;
        count = ET_MIN(s->channels - channel, terms.end - k);
        if (s->adjoint)
            pack_b_columns(w + first * s->channels + channel, s->channels, count, width, panel);
        else
            pack_b_rows(w + channel * s->filters + first, s->filters, count, width, panel);
    }
}

/* Stores sums at `y + at`, with what was fused after them. `filter` is the first one's. */
INLINE void store_result(const epilogue *after, float *y, int64_t at, int64_t filter, vf v, int64_t lanes) {
    if (after->bias) v += v_load(after->bias + filter, lanes);
    if (after->relu) v = v_relu(v);
    if (after->gate) v = v_where(v_load(after->gate + at, lanes) > 0, v * after->gate_scale);
    v_store(y + at, v, lanes);
}

/* The gradient of a sweep's weights, with dy as its y, is a sum over `places` for each cell of a matrix. What
 * places and rows are is up to the method; the columns are the filters. */
typedef struct {
    int64_t places, rows;
    int64_t cell_rows, cell_columns; /* the most that one job takes */
    int64_t least_places;            /* that earn a partial sum of their own */
    size_t scratch_floats;
} gradient_layout;

typedef struct {
    et_range places, rows, columns;
    float *dw; /* the whole tensor; the job sets its cell */
} gradient_job;

INLINE int64_t size_of(et_range range) {
    return range.end - range.begin;
}

/* At most `size` from `begin` on, short of `end`. */
INLINE et_range block_at(int64_t begin, int64_t size, int64_t end) {
    return (et_range){begin, ET_MIN(begin + size, end)};
}

#endif
