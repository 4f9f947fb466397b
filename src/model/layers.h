/* Single layers. Their weights belong to the builder's present layer. */
#ifndef ET_MODEL_LAYERS_H
#define ET_MODEL_LAYERS_H

#include "model/builder.h"

/* In the order of et_activation from ET_RELU on, and then two other names. */
#define ET_ACTIVATIONS                                                                                       \
    "relu relu6 leakyRelu elu selu sigmoid logSigmoid tanh softplus gelu silu mish hardsigmoid hardswish "   \
    "swish celu"
#define ET_LACKING_ACTIVATIONS "softmax prelu swiglu geglu reglu sparsemax entmax15"
#define ET_NORMS "batch layer"
typedef enum {
    ET_NO_NORM = -1,
    ET_BATCH_NORM,
    ET_LAYER_NORM
} et_norm_kind;

/* From an index into ET_ACTIVATIONS, or -1 for none. */
et_activation et_activation_of(int choice);

typedef struct {
    int64_t width;
    et_initializer weights, bias;
    bool has_bias;
    int64_t members; /* 0: one matrix that all share */
} et_linear;

/* `weight` [inputs, width] and `bias`. */
et_value et_build_linear(et_builder *builder, et_value x, et_linear linear);

typedef struct {
    et_norm_kind kind;
    float epsilon, momentum;
} et_norm;

/* Over the last dim: `norm.weight`, `norm.bias`, and a batch norm's `norm.running_mean` and
 * `norm.running_var`. */
et_value et_build_norm(et_builder *builder, et_value x, et_norm norm);
/* The norm, then the activation and dropout. A batch norm and a ReLU are one op. */
et_value et_build_normed_activation(et_builder *builder, et_value x, et_norm norm, et_activation kind,
                                    double dropout);
/* ReLU(norm(x) + residual), for a batch norm. */
et_value et_build_normed_residual(et_builder *builder, et_value x, et_norm norm, et_value residual);
/* A batch norm that normalises each of so many groups of rows alone. More than one is for training only. */
et_value et_build_ghost_norm(et_builder *builder, et_value x, et_norm norm, int64_t groups);
/* For training only: a batch norm of images, a ReLU and a 2 x 2 max pool. */
et_value et_build_pooled_norm(et_builder *builder, et_value x, et_norm norm);

#endif
