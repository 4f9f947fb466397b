/* Losses. One op gives both the loss and its gradient, which share most of their work. */
#ifndef ET_GRAPH_OPS_LOSS_H
#define ET_GRAPH_OPS_LOSS_H

#include "graph/op.h"

typedef enum {
    ET_LOSS_SQUARED,
    ET_LOSS_ABSOLUTE,
    ET_LOSS_HUBER,
    ET_LOSS_LOGISTIC, /* scores are logits, targets 0 or 1 */
    ET_LOSS_SOFTMAX   /* scores are logits, targets class ids [B] */
} et_loss_kind;

typedef struct {
    et_loss_kind kind;
    float delta; /* where Huber's loss turns linear */
    float focus; /* the focal loss's gamma: a cross-entropy is scaled by (1 - p)^focus */
} et_loss_attrs;

/* (scores [B, N] or [B, M, N], targets [B, N], weights [B]) -> losses [B, 1], dscores.
 * A row's loss is its weight times the mean over members and values. The weights carry the batch's divisor,
 * and are zero where a target is missing. `dscores` is the seed of the backward pass. */
extern const et_op et_op_loss;
/* A cross-entropy's focal form, and in `slope` that form's derivative. */
double et_focal_loss(double cross_entropy, double focus, double *slope);
/* The loss of one value, and its slope, for any kind but softmax. */
double et_value_loss(const et_loss_attrs *attrs, double score, double target, double *slope);

#endif
