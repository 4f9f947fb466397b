/* The optimizers, with PyTorch's rules. Each is an op et_op_NAME that changes persistent state in place, with
 * attrs et_NAME_attrs. Its reference applies et_NAME_rule to one weight after another. */
#ifndef ET_GRAPH_OPS_UPDATE_H
#define ET_GRAPH_OPS_UPDATE_H

#include "graph/op.h"

#include <math.h>

typedef struct {
    double learning_rate;
    int64_t step;         /* this update's number, from 1 */
    int32_t diverged;     /* an optimizer sets it when it makes a weight or a moment non-finite */
    float average_intake; /* for the blend that averages the weights */
} et_update_state;

#define ET_UPDATE_STATE_SHAPE ET_SHAPE(ET_I32, sizeof(et_update_state) / 4)

enum {
    ET_MAX_MOMENTS = 3
};

/* The inputs. The marks, which are optional, are those of a row-sparse gradient (sparse.h). */
enum {
    ET_UPDATE_GRADIENT,
    ET_UPDATE_STATE,
    ET_UPDATE_WEIGHTS,
    ET_UPDATE_MOMENTS,
    ET_UPDATE_MARKS = ET_UPDATE_MOMENTS + ET_MAX_MOMENTS
};

/* One weight's update. A rule changes the weight and the moments, which start as zeros. */
typedef struct {
    double weight, moments[ET_MAX_MOMENTS];
    int moment_count;
    double gradient, rate, step;
    bool is_marked; /* otherwise the gradient is zero */
} et_update;

/* A moving average that keeps the share `keep`. */
static inline double et_decay_towards(double *average, double value, double keep) {
    return *average = keep * *average + (1 - keep) * value;
}

typedef struct {
    double weight_decay, momentum, dampening;
    bool nesterov;
} et_sgd_attrs;

/* Moments: velocity? */
static inline void et_sgd_rule(const et_sgd_attrs *sgd, et_update *u) {
    double g = u->gradient + sgd->weight_decay * u->weight, *velocity = &u->moments[0];
    if (u->moment_count) {
        *velocity = u->step == 1 ? g : sgd->momentum * *velocity + (1 - sgd->dampening) * g;
        g = sgd->nesterov ? g + sgd->momentum * *velocity : *velocity;
    }
    u->weight -= u->rate * g;
}

typedef struct {
    double weight_decay, beta1, beta2, epsilon;
    bool decoupled; /* AdamW */
} et_adam_attrs;

/* Moments: mean, square, largest square? (AMSGrad) */
static inline void et_adam_rule(const et_adam_attrs *adam, et_update *u) {
    double g = u->gradient;
    if (adam->decoupled)
        u->weight *= 1 - u->rate * adam->weight_decay;
    else
        g += adam->weight_decay * u->weight;
    double mean = et_decay_towards(&u->moments[0], g, adam->beta1);
    double square = et_decay_towards(&u->moments[1], g * g, adam->beta2);
    if (u->moment_count > 2) square = u->moments[2] = fmax(u->moments[2], square);
    mean /= 1 - pow(adam->beta1, u->step);
    square /= 1 - pow(adam->beta2, u->step);
    u->weight -= u->rate * mean / (sqrt(square) + adam->epsilon);
}

typedef et_adam_attrs et_sparse_adam_attrs; /* without weight decay */

/* Moments: mean, square. Unmarked rows are left alone. */
static inline void et_sparse_adam_rule(const et_sparse_adam_attrs *adam, et_update *u) {
    if (!u->is_marked) return;
    double rate = u->rate * sqrt(1 - pow(adam->beta2, u->step)) / (1 - pow(adam->beta1, u->step));
    double mean = et_decay_towards(&u->moments[0], u->gradient, adam->beta1);
    double square = et_decay_towards(&u->moments[1], u->gradient * u->gradient, adam->beta2);
    u->weight -= rate * mean / (sqrt(square) + adam->epsilon);
}

typedef struct {
    double weight_decay, alpha, epsilon, momentum;
    bool centered;
} et_rmsprop_attrs;

/* Moments: square, then a mean if centered, then a velocity if there is momentum */
static inline void et_rmsprop_rule(const et_rmsprop_attrs *rms, et_update *u) {
    double g = u->gradient + rms->weight_decay * u->weight, *velocity = &u->moments[1 + rms->centered];
    double square = et_decay_towards(&u->moments[0], g * g, rms->alpha);
    if (rms->centered) square -= pow(et_decay_towards(&u->moments[1], g, rms->alpha), 2);
    double change = g / (sqrt(square < 0 ? 0 : square) + rms->epsilon);
    if (u->moment_count > 1 + rms->centered) change = *velocity = rms->momentum * *velocity + change;
    u->weight -= u->rate * change;
}

typedef struct {
    double weight_decay, rate_decay, initial_sum, epsilon;
} et_adagrad_attrs;

/* Moments: the sum of squares, without its initial value */
static inline void et_adagrad_rule(const et_adagrad_attrs *adagrad, et_update *u) {
    double g = u->gradient + adagrad->weight_decay * u->weight;
    double rate = u->rate / (1 + (u->step - 1) * adagrad->rate_decay);
    u->moments[0] += g * g;
    u->weight -= rate * g / (sqrt(adagrad->initial_sum + u->moments[0]) + adagrad->epsilon);
}

/* Each one's name, and its operations for each weight: none for one that reaches only a few rows. */
#define ET_OPTIMIZERS(each)                                                                                  \
    each(sgd, 16) each(adam, 16) each(sparse_adam, 0) each(rmsprop, 16) each(adagrad, 16)

#define ET_DECLARE_OPTIMIZER(name, flops) extern const et_op et_op_##name;
ET_OPTIMIZERS(ET_DECLARE_OPTIMIZER)

#endif
