/* The catalogue of ops: inputs, outputs and attrs. Each is defined in one file under ops/.
 * B is the batch, M the members of an ensemble, and `...` any leading dims. `?` marks an optional input. */
#ifndef ET_GRAPH_OPS_H
#define ET_GRAPH_OPS_H

#include "graph/dropout.h"
#include "graph/op.h"

/* ---- activate.c ---- */

typedef enum {
    ET_IDENTITY,
    ET_RELU,
    ET_RELU6,
    ET_LEAKY_RELU,
    ET_ELU,
    ET_SELU,
    ET_SIGMOID,
    ET_LOG_SIGMOID,
    ET_TANH,
    ET_SOFTPLUS,
    ET_GELU,
    ET_SILU,
    ET_MISH,
    ET_HARD_SIGMOID,
    ET_HARD_SWISH,
    ET_ACTIVATION_COUNT
} et_activation;

#define ET_LEAKY_SLOPE 0.01
#define ET_SELU_ALPHA 1.6732632423543772
#define ET_SELU_SCALE 1.0507009873554805

typedef struct {
    et_activation kind;
    et_dropout dropout; /* applied after the activation */
} et_activate_attrs;

/* (x, draw?) -> y */
extern const et_op et_op_activate;
/* (dy, saved?, draw?) -> dx. `saved` is x, except for ReLU: there y alone tells which elements passed both
 * the ReLU and the dropout, so x need not be kept. */
extern const et_op et_op_activate_grad;

/* ---- dense.c ---- */

/* (x [..., K], w [K, N], bias? [N], draw?) -> [..., N], or with a matrix per member,
 * (x [B, M, K], w [M, K, N], bias? [M, N], draw?) -> [B, M, N].
 * The attrs are et_activate_attrs, set by fusion alone and only to identity or ReLU. */
extern const et_op et_op_dense;

typedef struct {
    float gate_scale;
} et_input_grad_attrs;
/* (dy, w, gate?) -> dx. With a gate, which fusion sets, dx is scaled where gate > 0 and zero elsewhere. */
extern const et_op et_op_dense_input_grad;
/* (x, dy) -> dw. The attrs are w's et_shape. */
extern const et_op et_op_dense_weight_grad;

/* ---- layout.c ---- */

/* (a, b) -> a + b */
extern const et_op et_op_add;
/* (x) -> the sum over its leading dims. The attrs are the result's et_shape. */
extern const et_op et_op_sum_rows;
/* (x [..., N], ...) -> [..., sum of N] */
extern const et_op et_op_concat;

typedef struct {
    int64_t first, width;
} et_slice_attrs;
/* (x [..., N]) -> [..., width] */
extern const et_op et_op_slice;
/* (x) -> x rounded to bfloat16. The attrs are the et_dtype in which it is stored. */
extern const et_op et_op_narrow;

/* ---- norm.c ---- */

typedef struct {
    float epsilon;
    bool relu; /* ends a batch norm, after any residual has been added */
} et_norm_attrs;

/* (x [..., N], scale [N], shift [N], share [1], offsets?, residual?) -> y, saved [2, N], mean [N],
 * variance [N]. `saved` holds the mean and the inverse deviation. The last two are this shard's part of the
 * batch's statistics: its mean and unbiased variance, times its share of the rows. */
extern const et_op et_op_batch_norm;
/* (x, scale, shift, saved, offsets?) -> y once more */
extern const et_op et_op_batch_norm_replay;
/* (x, scale, shift, mean [N], variance [N], residual?) -> y */
extern const et_op et_op_batch_norm_frozen;
/* (dy, x, scale, saved, offsets?, shift?) -> dx, dscale, dshift. With the shift, dy is from after a ReLU. */
extern const et_op et_op_batch_norm_grad;

/* (x [..., N], scale [N], shift [N]) -> y, saved [2, rows] */
extern const et_op et_op_layer_norm;
/* (dy, x, scale, saved) -> dx, dscale, dshift */
extern const et_op et_op_layer_norm_grad;

/* ---- embed.c ---- */

/* The columns that one gather serves. The arrays must outlive the graph. */
typedef struct {
    int64_t count;
    const int64_t *sizes;  /* ids of a category column, or bins of a number column */
    const int64_t *widths; /* values per id; embeddings only */
} et_columns;

/* (ids [B, C]) -> [B, sum of sizes]. The attrs of this op and the next four are et_columns. */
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

/* ---- piecewise.c ---- */

/* (position [B, C], steps [sum of sizes, E], bias [C, E], missing [C, E], value? [B, C], slope? [C, E])
 * -> [B, C * E]. A position is a bin's index plus the fraction of that bin, or negative for a missing value.
 * The result is bias + the steps of the bins passed + that fraction of the next + value * slope. */
extern const et_op et_op_piecewise;
/* (dy, position, value?) -> dsteps, dbias, dmissing, dslope */
extern const et_op et_op_piecewise_grad;

/* ---- members.c ---- */

/* (x [B, N], scale [M, N]) -> [B, M, N] */
extern const et_op et_op_member_scale;
/* (dy, x, scale) -> dx, dscale */
extern const et_op et_op_member_scale_grad;

typedef enum {
    ET_LINK_IDENTITY,
    ET_LINK_SIGMOID,
    ET_LINK_SOFTMAX
} et_link;

/* (scores [B, N] or [B, M, N]) -> [B, N], the members' mean of link(scores). The sigmoid takes N = 1 and
 * gives [B, 2], the probabilities of false and true. The attrs are an et_link. */
extern const et_op et_op_predict;

/* ---- loss.c ---- */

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

/* ---- update.c: optimizers change persistent state in place, and have no outputs ---- */

typedef struct {
    double learning_rate;
    int64_t step;         /* this update's number, from 1 */
    int32_t diverged;     /* an optimizer sets it when it makes a weight or a moment non-finite */
    float average_intake; /* for the blend that averages the weights */
} et_update_state;

#define ET_UPDATE_STATE_SHAPE ET_SHAPE(ET_I32, sizeof(et_update_state) / 4)

/* Optimizers follow PyTorch's rules. Each takes (gradient, state, weights, moments...). */
enum {
    ET_UPDATE_GRADIENT,
    ET_UPDATE_STATE,
    ET_UPDATE_WEIGHTS,
    ET_UPDATE_MOMENTS,
    ET_MAX_MOMENTS = 3
};

typedef struct {
    double weight_decay, momentum, dampening;
    bool nesterov;
} et_sgd_attrs;
/* Moments: velocity? */
extern const et_op et_op_sgd;

typedef struct {
    double weight_decay, beta1, beta2, epsilon;
    bool decoupled; /* AdamW */
} et_adam_attrs;
/* Moments: mean, square, largest square? (AMSGrad) */
extern const et_op et_op_adam;

typedef struct {
    double weight_decay, alpha, epsilon, momentum;
    bool centered;
} et_rmsprop_attrs;
/* Moments: square, then a mean if centered, then a velocity if there is momentum */
extern const et_op et_op_rmsprop;

typedef struct {
    double weight_decay, rate_decay, initial_sum, epsilon;
} et_adagrad_attrs;
/* Moments: the sum of squares, without its initial value */
extern const et_op et_op_adagrad;

/* ---- adjust.c: so do these ---- */

typedef struct {
    float l1, l2;
} et_penalty_attrs;
/* (weights, gradient): adds the gradient of l1 * |w| + l2 * w^2. */
extern const et_op et_op_penalise;

enum {
    ET_NORM_PARTS = 64
};
/* (x) -> [ET_NORM_PARTS], the sums of squares of that many runs of x. It alone here has an output. */
extern const et_op et_op_sum_squares;

typedef struct {
    float norm, value; /* the limits; `value` may be infinite */
} et_clip_attrs;
/* (gradient, squares?): scales it down to the norm, then clamps it. What is not finite stays so. */
extern const et_op et_op_clip;

typedef struct {
    float keep, take;
} et_blend_attrs;
/* (x, into, take? [1]): into = keep * into + take * x. A `take` that is an input replaces both attrs, and
 * keeps the rest of 1. Adds shards' gradients, and moves running statistics and averaged weights. */
extern const et_op et_op_blend;

static inline et_blend_attrs et_blend_of(const et_call *call) {
    const float *take = call->in[2].data;
    return take ? (et_blend_attrs){1 - *take, *take} : *(const et_blend_attrs *)call->attrs;
}

#endif
