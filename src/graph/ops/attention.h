/* Scaled dot-product attention over packed sequences (graph/packed.h). D is the width of all heads together.
 */
#ifndef ET_GRAPH_OPS_ATTENTION_H
#define ET_GRAPH_OPS_ATTENTION_H

#include "graph/ops.h"
#include "graph/ops/distance.h"
#include "graph/ops/steps.h"

typedef struct {
    int64_t heads;
    float scale;        /* of the scores; 0 stands for 1 / sqrt(D / heads) */
    bool causal;        /* a step sees no later one; only without a memory */
    et_dropout dropout; /* of the softmax's weights */
} et_attend_attrs;

/* (x, offsets?, memory?, memory offsets?, draw?, bias?) -> y [T, D], log sums [T, heads].
 *
 * Without a memory, x is [T, 3 * D]: each step's query, key and value. With one, x is the queries [T, D], and
 * the memory is [S, 2 * D], keys and then values, or [S, D] to serve as both. A row's queries see that row's
 * keys. Without offsets each row has one query; with a memory, a row may have none.
 *
 * Only without a memory, a bias by distance (distance.h) may be added to the dot products, before the scale.
 */
extern const et_op et_op_attend;
/* (x, offsets?, memory?, memory offsets?, draw?, y, log sums, dy, bias?) -> dx, dmemory, and each
 * row's dbias [B, heads, distances] */
extern const et_op et_op_attend_grad;

/* One head of one row, as offsets into the tensors. */
typedef struct {
    int64_t width;                     /* of a head */
    int64_t first_step, queries, keys; /* the row's place in x, and its counts */
    int64_t query, key, value, result; /* the first element of each, in x, the keys' tensor and y */
    int64_t query_stride, key_stride, result_stride;
    int keys_input; /* which input holds the keys and values */
    float scale;
    const float *bias; /* this head's, or NULL */
    float *dbias;      /* this row's too */
    int64_t distances; /* in each */
} et_head;

et_head et_head_of(const et_call *call, int64_t row, int64_t head);

/* A weight's place in the dropout mask. Steps lie next to each other, so that shards continue one another. */
static inline et_mask et_attention_mask(const et_call *call) {
    const et_attend_attrs *attrs = call->attrs;
    return et_mask_of(attrs->dropout, call->in[4].data, &ET_SHAPE(ET_F32, 1));
}

static inline int64_t et_attention_element(const et_attend_attrs *attrs, int64_t step, int64_t head,
                                           int64_t key) {
    return step + (key * attrs->heads + head) * 1000003;
}

#endif
