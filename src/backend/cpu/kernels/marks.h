/* Walking a gradient that may be row-sparse, in runs of rows that are all marked or all unmarked. A dense
 * gradient is one marked run. */
#ifndef ET_KERNELS_MARKS_H
#define ET_KERNELS_MARKS_H

#include "backend/cpu/kernels/vector.h"
#include "graph/ops/sparse.h"

typedef struct {
    int64_t begin, end; /* elements */
    bool marked;

    const float *gradient;
    const uint32_t *marks;
    int64_t width, next_row, limit;
} gradient_run;

/* Threads share a table out by whole words of its marks. */
INLINE et_range own_rows(et_worker worker, const et_tensor *table) {
    return et_worker_share(worker, et_height(&table->shape), ET_MARKS_PER_WORD);
}

INLINE void set_marks(uint32_t *marks, et_range rows, bool marked) {
    for (int64_t row = rows.begin; row < rows.end; row += ET_MARKS_PER_WORD)
        marks[row / ET_MARKS_PER_WORD] = marked ? UINT32_MAX : 0;
}

/* Both give the state before the first run. */
INLINE gradient_run runs_within(const et_tensor *gradient, const et_tensor *marks, et_range elements) {
    int64_t width = et_width(&gradient->shape);
    return (gradient_run){.end = elements.begin,
                          .gradient = gradient->data,
                          .marks = marks->data,
                          .width = width,
                          .next_row = marks->data ? elements.begin / width : 0,
                          .limit = elements.end};
}

INLINE gradient_run own_runs(et_worker worker, const et_tensor *gradient, const et_tensor *marks) {
    int64_t grain = marks->data ? ET_MARKS_PER_WORD * et_width(&gradient->shape) : LINE;
    return runs_within(gradient, marks, et_worker_share(worker, et_elements(&gradient->shape), grain));
}

INLINE bool next_run(gradient_run *run) {
    if (run->end >= run->limit) return false;
    run->begin = run->end;
    run->end = run->limit;
    run->marked = !run->marks || et_is_marked(run->marks, run->next_row);
    if (!run->marks) return true;
    uint32_t same = run->marked ? UINT32_MAX : 0;
    int64_t word = run->next_row / ET_MARKS_PER_WORD;
    uint32_t others = (run->marks[word] ^ same) & UINT32_MAX << run->next_row % ET_MARKS_PER_WORD;
    while (!others) {
        if (++word * ET_MARKS_PER_WORD * run->width >= run->limit) return true;
        others = run->marks[word] ^ same;
    }
    run->next_row = word * ET_MARKS_PER_WORD + __builtin_ctz(others);
    run->end = ET_MIN(run->next_row * run->width, run->limit);
    return true;
}

INLINE vf v_gradient(const gradient_run *run, int64_t element, int64_t lanes) {
    return run->marked ? v_load(run->gradient + element, lanes) : v_splat(0);
}

#endif
