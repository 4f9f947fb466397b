/* Gathers over many category columns at once, and over the tokens of sets. */
#ifndef ET_GRAPH_OPS_EMBED_H
#define ET_GRAPH_OPS_EMBED_H

#include "graph/op.h"

/* The columns that one gather serves. The arrays must outlive the graph. */
typedef struct {
    int64_t count;
    const int64_t *sizes;  /* ids of a category column, or bins of a number column */
    const int64_t *widths; /* values per id; embeddings only */
} et_columns;

/* (ids [B, C]) -> [B, sum of sizes]. The attrs of this op and the next two are et_columns. */
extern const et_op et_op_one_hot;
/* (ids [B, C], table) -> [B, sum of widths]. The table is each column's [size, width] matrix in turn. */
extern const et_op et_op_embed;
/* (dy, ids) -> dtable */
extern const et_op et_op_embed_grad;
/* (items [B, 2 * L], table [V, E]) -> [B, E], the sum of each item's vector times its count. A row's items
 * are pairs of an id and a count, up to the first count of 0. */
extern const et_op et_op_embed_sum;
/* (dy, items) -> dtable. The attrs are the table's et_shape. */
extern const et_op et_op_embed_sum_grad;

#endif
