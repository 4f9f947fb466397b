/* Activations, with dropout. */
#ifndef ET_GRAPH_OPS_ACTIVATE_H
#define ET_GRAPH_OPS_ACTIVATE_H

#include "graph/dropout.h"
#include "graph/op.h"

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

/* The `zeros` of an op whose attrs are et_activate_attrs. */
double et_activation_zeros(const et_call *call);

/* Two forms of `absorb`. A product takes over a ReLU or dropout into `own`, and its input `draw`. */
bool et_absorb_activation(et_node *node, const et_node *next, et_activate_attrs *own, int draw);
/* A gradient takes over a ReLU's: its input `gate` becomes the ReLU's result, and where that is positive the
 * gradient is multiplied by `scale`. */
bool et_absorb_gate(et_node *node, const et_node *next, float *scale, int gate);

#endif
