/* Pooling, on vectors of channels. Threads share out the lines of the result, and each pixel gathers. */
#include "backend/cpu/kernels/vector.h"
#include "graph/ops/resample.h"

typedef uint8_t vb __attribute__((vector_size(LANES)));

INLINE vi load_places(const uint8_t *from, int64_t lanes) {
    vb bytes = {0};
    memcpy(&bytes, from, (size_t)lanes);
#if LANES == 8
    return (vi)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)bytes)); /* GCC would go lane by lane */
#else
    return __builtin_convertvector(bytes, vi);
#endif
}

/* With zeros up to a whole int32. */
INLINE void store_places(uint8_t *to, vi places, int64_t lanes) {
    places &= v_first(lanes);
#if LANES == 8
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)places),
                                     _mm256_extracti128_si256((__m256i)places, 1));
    __m128i bytes = _mm_packus_epi16(halves, halves);
#else
    vb bytes = __builtin_convertvector(places, vb);
#endif
    memcpy(to, &bytes, (size_t)round_up(lanes, 4));
}

/* The cells that window i covers, without the padding. */
INLINE et_range cells_of(et_pool_axis axis, int64_t i, int64_t cells) {
    int64_t first = i * axis.stride - axis.padding;
    return (et_range){ET_MAX(first, 0), ET_MIN(first + axis.size, cells)};
}

/* The windows that cover a cell. */
INLINE et_range windows_of(et_pool_axis axis, int64_t cell, int64_t windows) {
    int64_t padded = cell + axis.padding;
    return (et_range){ET_MAX(padded - axis.size + axis.stride, 0) / axis.stride,
                      ET_MIN(padded / axis.stride + 1, windows)};
}

INLINE int32_t place_in(const et_pool_attrs *attrs, int64_t window_row, int64_t window_column, int64_t row,
                        int64_t column) {
    return (int32_t)((row + attrs->down.padding - window_row * attrs->down.stride) * attrs->across.size +
                     column + attrs->across.padding - window_column * attrs->across.stride);
}

typedef enum {
    MAXIMUM,
    AT_PLACE,
    AVERAGE
} rule;

/* One window of one image. `corner` is the place of its first cell outside the padding. */
typedef struct {
    const float *first;
    int64_t rows, columns, line, channels;
    int32_t corner, size_across;
} window;

/* Gives the result for a vector of channels. The places are written for MAXIMUM and read for AT_PLACE. */
INLINE vf pool_vector(rule by, window w, int64_t j, int64_t lanes, uint8_t *places) {
    vf result = by == MAXIMUM ? v_load(w.first + j, lanes) : v_splat(0);
    vi chosen = by == AT_PLACE ? load_places(places + j, lanes) : (vi){0} + w.corner;
    for (int32_t r = 0; r < w.rows; r++) {
        for (int32_t c = 0; c < w.columns; c++) {
            vf v = v_load(w.first + r * w.line + c * w.channels + j, lanes);
            vi place = (vi){0} + (w.corner + r * w.size_across + c);
            if (by == MAXIMUM) {
                vi wins = (v > result) | (v != v); /* NOLINT(misc-redundant-expression): a NaN stays */
                result = v_select(wins, v, result);
                chosen = (vi)v_select(wins, (vf)place, (vf)chosen);
            } else {
                result += by == AT_PLACE ? v_where(chosen == place, v) : v;
            }
        }
    }
    if (by == MAXIMUM) store_places(places + j, chosen, lanes);
    return result;
}

INLINE void pool_pixel(rule by, window w, float share, float *y, uint8_t *places) {
    FOR_VECTORS(j, lanes, 0, w.channels, {
        vf v = pool_vector(by, w, j, lanes, places);
        v_store(y + j, by == AVERAGE ? v * share : v, lanes);
    });
}

INLINE void shrink(rule by, const et_call *call, et_worker worker, uint8_t *places) {
    const et_pool_attrs attrs = *(const et_pool_attrs *)call->attrs;
    const et_shape large = call->in[0].shape, small = call->out[0].shape;
    const int64_t channels = large.dims[3], x_line = large.dims[2] * channels;
    const float cell_share = 1 / (float)(attrs.down.size * attrs.across.size);
    et_range share = et_worker_share(worker, small.dims[0] * small.dims[1], 1);
    for (int64_t line = share.begin; line < share.end; line++) {
        int64_t row = line % small.dims[1];
        et_range down = cells_of(attrs.down, row, large.dims[1]);
        const float *x =
            (const float *)call->in[0].data + (line / small.dims[1] * large.dims[1] + down.begin) * x_line;
        for (int64_t column = 0, pixel = line * small.dims[2]; column < small.dims[2]; column++, pixel++) {
            et_range across = cells_of(attrs.across, column, large.dims[2]);
            window w = {x + across.begin * channels,
                        down.end - down.begin,
                        across.end - across.begin,
                        x_line,
                        channels,
                        place_in(&attrs, row, column, down.begin, across.begin),
                        (int32_t)attrs.across.size};
            float *y = (float *)call->out[0].data + pixel * channels;
            uint8_t *own = by == AVERAGE ? NULL : places + pixel * round_up(channels, 4);
            /* NOLINTBEGIN(bugprone-branch-clone): the compiler unrolls the usual windows */
            if (by == MAXIMUM && w.rows == 2 && w.columns == 2)
                pool_pixel(by, w, cell_share, y, own);
            else if (by == MAXIMUM && w.rows == 3 && w.columns == 3)
                pool_pixel(by, w, cell_share, y, own);
            else
                pool_pixel(by, w, cell_share, y, own);
            /* NOLINTEND(bugprone-branch-clone) */
        }
    }
}

KERNEL(max_pool) {
    shrink(MAXIMUM, call, worker, call->out[1].data);
}

KERNEL(unpool_grad) {
    shrink(AT_PLACE, call, worker, call->in[1].data);
}

KERNEL(average_pool) {
    shrink(AVERAGE, call, worker, NULL);
}

/* For the windows of each column. */
static size_t grow_scratch(const et_call *call) {
    return (size_t)call->out[0].shape.dims[2] * sizeof(et_range) / sizeof(float);
}

/* A cell takes one window's values: the first replaces what it holds. */
INLINE void take_window(rule by, float *x, const float *y, const uint8_t *places, int32_t place, float share,
                        bool first, int64_t channels) {
    FOR_VECTORS(j, lanes, 0, channels, {
        vf v = v_load(y + j, lanes);
        v = by == AVERAGE ? v * share : v_where(load_places(places + j, lanes) == place, v);
        v_store(x + j, first ? v : v + v_load(x + j, lanes), lanes);
    });
}

INLINE void grow(rule by, const et_call *call, et_worker worker, const uint8_t *places, et_range *across) {
    const et_pool_attrs attrs = *(const et_pool_attrs *)call->attrs;
    const et_shape large = call->out[0].shape, small = call->in[0].shape;
    const int64_t channels = large.dims[3];
    const float *y = call->in[0].data, cell_share = 1 / (float)(attrs.down.size * attrs.across.size);
    for (int64_t column = 0; column < large.dims[2]; column++)
        across[column] = windows_of(attrs.across, column, small.dims[2]);
    et_range share = et_worker_share(worker, large.dims[0] * large.dims[1], 1);
    for (int64_t line = share.begin; line < share.end; line++) {
        int64_t row = line % large.dims[1], top = line / large.dims[1] * small.dims[1];
        et_range down = windows_of(attrs.down, row, small.dims[1]);
        float *x = (float *)call->out[0].data + line * large.dims[2] * channels;
        for (int64_t column = 0; column < large.dims[2]; column++, x += channels) {
            bool first = true;
            for (int64_t r = down.begin; r < down.end; r++) {
                for (int64_t c = across[column].begin; c < across[column].end; c++, first = false) {
                    int64_t pixel = (top + r) * small.dims[2] + c;
                    take_window(by, x, y + pixel * channels,
                                by == AVERAGE ? NULL : places + pixel * round_up(channels, 4),
                                place_in(&attrs, r, c, row, column), cell_share, first, channels);
                }
            }
            if (first) memset(x, 0, (size_t)channels * sizeof(float));
        }
    }
}

KERNEL(unpool) {
    grow(AT_PLACE, call, worker, call->in[1].data, (et_range *)scratch);
}

KERNEL(average_pool_grad) {
    grow(AVERAGE, call, worker, NULL, (et_range *)scratch);
}

KERNELS(pool) = {
    {.op = &et_op_max_pool, .run = max_pool},
    {.op = &et_op_unpool, .run = unpool, .scratch_floats = grow_scratch},
    {.op = &et_op_unpool_grad, .run = unpool_grad},
    {.op = &et_op_average_pool, .run = average_pool},
    {.op = &et_op_average_pool_grad, .run = average_pool_grad, .scratch_floats = grow_scratch},
    {.op = NULL},
};
