/* Two sums down each column of a matrix that is read row by row. The rows are cut into parts that follow from
 * their count alone. Each part sums into its own two lines of the workspace, and they are merged in order. */
#ifndef ET_KERNELS_COLUMN_SUMS_H
#define ET_KERNELS_COLUMN_SUMS_H

#include "backend/cpu/kernels/vector.h"

enum {
    LEAST_PART_ROWS = 32,
    MOST_PARTS = 64
};

typedef struct {
    float *memory;
    int64_t rows, width, stride, parts;
} column_sums;

INLINE column_sums column_sums_in(float *workspace, int64_t rows, int64_t width) {
    int64_t parts = ET_MIN((rows + LEAST_PART_ROWS - 1) / LEAST_PART_ROWS, MOST_PARTS);
    return (column_sums){workspace, rows, width, round_up(width, LINE), parts};
}

/* For the columns of the first input. */
static inline size_t column_sums_floats(const et_call *call) {
    column_sums sums = column_sums_in(NULL, et_height(&call->in[0].shape), et_width(&call->in[0].shape));
    return (size_t)(2 * sums.parts * sums.stride);
}

INLINE et_range part_rows(const column_sums *sums, int64_t part) {
    return et_worker_share((et_worker){(int)part, (int)sums->parts, NULL}, sums->rows, 8);
}

/* The rows of the worker's parts, which a later phase may still find in its cache. */
INLINE et_range worker_rows(const column_sums *sums, et_worker worker) {
    et_range parts = et_worker_share(worker, sums->parts, 1);
    return (et_range){part_rows(sums, parts.begin).begin, part_rows(sums, parts.end).begin};
}

/* The second line is `stride` further. */
INLINE float *part_lines(const column_sums *sums, int64_t part) {
    return sums->memory + 2 * part * sums->stride;
}

INLINE float *cleared_part_lines(const column_sums *sums, int64_t part) {
    return memset(part_lines(sums, part), 0, (size_t)(2 * sums->stride) * sizeof(float));
}

/* Waits for all parts, and adds up the worker's share of the columns. `seconds` may be NULL. */
static inline void merge_parts(const column_sums *sums, et_worker worker, float *firsts, float *seconds) {
    et_range share = et_worker_share(worker, sums->width, LINE);
    et_team_wait(worker);
    FOR_VECTORS(j, lanes, share.begin, share.end, {
        vf first = {0};
        vf second = {0};
        for (int64_t part = 0; part < sums->parts; part++) {
            first += v_load(part_lines(sums, part) + j, lanes);
            second += v_load(part_lines(sums, part) + sums->stride + j, lanes);
        }
        v_store(firsts + j, first, lanes);
        if (seconds) v_store(seconds + j, second, lanes);
    });
}

/* Runs the statements for groups of `most` rows, and then for single ones. `count` is a constant in both. */
#define FOR_ROW_GROUPS(row, count, most, rows, ...)                                                          \
    do {                                                                                                     \
        int64_t row = (rows).begin, row##_end = (rows).end;                                                  \
        for (; row + (most) <= row##_end; row += (most)) {                                                   \
            const int count = (most);                                                                        \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
        for (; row < row##_end; row++) {                                                                     \
            const int count = 1;                                                                             \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    } while (0)

#endif
