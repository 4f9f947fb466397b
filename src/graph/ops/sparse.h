/* A row-sparse gradient is a table [V, E] with `marks`, a bit for each row. An unmarked row counts as zeros,
 * whatever its memory holds, so nothing has to clear it or read it.
 * The ops of update.h and adjust.h take marks too. */
#ifndef ET_GRAPH_OPS_SPARSE_H
#define ET_GRAPH_OPS_SPARSE_H

#include "graph/op.h"

enum {
    ET_MARKS_PER_WORD = 32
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

#endif
