/* Ops that make fewer steps of a packed sequence (graph/packed.h), or one vector. */
#ifndef ET_GRAPH_OPS_STEP_POOLING_H
#define ET_GRAPH_OPS_STEP_POOLING_H

#include "base/team.h"
#include "graph/ops.h"
#include "graph/packed.h"

typedef enum {
    ET_STEPS_SUM,
    ET_STEPS_MEAN, /* a window's padding counts, as zeros */
    ET_STEPS_MAX,  /* the first of equal values takes the gradient */
    ET_STEPS_LAST, /* this and the next take whole rows only */
    ET_STEPS_FIRST
} et_step_pooling;

typedef struct {
    et_step_pooling kind;
    int64_t size, stride, before; /* of a window; a size of 0 is the whole row */
    int64_t capacity;             /* of the result */
    float gate_scale;
} et_step_pooling_attrs;

/* (x [T, C], offsets, pooled offsets?) -> [capacity, C]. Whole rows need no pooled offsets. */
extern const et_op et_op_pool_steps;
/* (dy, offsets, pooled offsets?, x?, y?, gate?) -> dx. A maximum needs x and y. With a gate, which fusion
 * sets, dx is scaled where gate > 0 and zero elsewhere. */
extern const et_op et_op_pool_steps_grad;

/* A row's steps, and its windows in the pooled tensor. */
typedef struct {
    et_range steps, windows;
} et_pooled_row;

static inline et_pooled_row et_pooled_row_of(const et_call *call, int64_t row) {
    const int32_t *steps = call->in[1].data, *windows = call->in[2].data;
    return (et_pooled_row){{steps[row], steps[row + 1]},
                           windows ? (et_range){windows[row], windows[row + 1]} : (et_range){row, row + 1}};
}

/* The steps of one of the row's windows. There is always one. */
static inline et_range et_pooled_steps(const et_step_pooling_attrs *attrs, et_pooled_row row,
                                       int64_t window) {
    if (attrs->kind == ET_STEPS_LAST) return (et_range){row.steps.end - 1, row.steps.end};
    if (attrs->kind == ET_STEPS_FIRST) return (et_range){row.steps.begin, row.steps.begin + 1};
    if (attrs->size == 0) return row.steps;
    int64_t first = row.steps.begin + (window - row.windows.begin) * attrs->stride - attrs->before;
    return (et_range){ET_MAX(first, row.steps.begin), ET_MIN(first + attrs->size, row.steps.end)};
}

static inline int64_t et_pooled_divisor(const et_step_pooling_attrs *attrs, et_pooled_row row) {
    return attrs->kind != ET_STEPS_MEAN ? 1 : attrs->size ? attrs->size : row.steps.end - row.steps.begin;
}

typedef struct {
    int64_t longest, capacity; /* of the packed side */
    bool pads_left;
} et_step_padding_attrs;

/* (x [T, C], offsets) -> [B, longest * C], with zeros after each row's steps, or before them. */
extern const et_op et_op_pad_steps;
/* (x [B, longest * C], offsets) -> [capacity, C] */
extern const et_op et_op_unpad_steps;

/* Where a row's first step lies among the padded ones. */
static inline int64_t et_padded_start(const et_step_padding_attrs *attrs, const int32_t *offsets,
                                      int64_t row) {
    return row * attrs->longest + (attrs->pads_left ? attrs->longest - (offsets[row + 1] - offsets[row]) : 0);
}

/* (x [T, C], offsets, scores [T, 1]) -> y [B, C], weights [T, 1]. The weights are the softmax of each row's
 * scores, and y the sum of its steps by them. */
extern const et_op et_op_weigh_steps;
/* (dy, offsets, x, weights) -> dx, dscores */
extern const et_op et_op_weigh_steps_grad;

#endif
