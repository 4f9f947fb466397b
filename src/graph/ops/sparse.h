/* A row-sparse gradient is a table [V, E] with `marks`, a bit for each row. An unmarked row counts as zeros,
 * whatever its memory holds, so nothing has to clear it or read it.
 *
 * The optimizers take optional marks at ET_UPDATE_MARKS; et_op_penalise, et_op_sum_squares and et_op_clip
 * take them after their other inputs. A penalty reaches every row, and so marks them all. */
#ifndef ET_GRAPH_OPS_SPARSE_H
#define ET_GRAPH_OPS_SPARSE_H

#include "graph/ops.h"

enum {
    ET_MARKS_PER_WORD = 32,
    ET_UPDATE_MARKS = ET_UPDATE_MOMENTS + ET_MAX_MOMENTS
};

static inline et_shape et_marks_shape(int64_t rows) {
    return ET_SHAPE(ET_I32, (rows + ET_MARKS_PER_WORD - 1) / ET_MARKS_PER_WORD);
}

static inline bool et_is_marked(const uint32_t *marks, int64_t row) {
    return marks[(uint64_t)row / ET_MARKS_PER_WORD] >> (uint64_t)row % ET_MARKS_PER_WORD & 1;
}

/* Gives whether the row was marked before. */
static inline bool et_mark(uint32_t *marks, int64_t row) {
    if (et_is_marked(marks, row)) return true;
    marks[(uint64_t)row / ET_MARKS_PER_WORD] |= 1U << (uint64_t)row % ET_MARKS_PER_WORD;
    return false;
}

/* For shape functions and references. Without marks, a gradient is dense. */
bool et_marks_fit(const et_tensor *gradient, const et_tensor *marks);
bool et_is_held(const et_tensor *gradient, const et_tensor *marks, int64_t element);
double et_gradient_at(const et_tensor *gradient, const et_tensor *marks, int64_t element);

typedef enum {
    ET_ONTO_NOTHING, /* it clears the marks first */
    ET_ONTO_MARKED,
    ET_ONTO_DENSE /* it marks every row first */
} et_scatter_start;

typedef struct {
    et_scatter_start start;
    bool items;            /* `ids` are those of et_op_embed_sum */
    int64_t column, first; /* the table's column of `ids`, and its first one of `dy` */
    float scale;
} et_scatter_attrs;

/* (dy [B, N], ids [B, ...], offsets?, gradient [V, E], marks): adds a lookup's gradient, row by row. */
extern const et_op et_op_scatter;

/* (addend [V, E], its marks, sum [V, E], its marks): adds two shards' gradients. */
extern const et_op et_op_add_marked;

/* PyTorch's SparseAdam, which leaves the weights and moments of unmarked rows alone. It has the inputs of
 * et_op_adam without AMSGrad, and its attrs without weight decay. */
extern const et_op et_op_sparse_adam;

#endif
