/* A model's named tensors. They lie in one buffer, so that an optimizer is one pass over it. */
#ifndef ET_MODEL_WEIGHTS_H
#define ET_MODEL_WEIGHTS_H

#include "backend/device.h"
#include "graph/ops.h"
#include "model/safetensors.h"

#define ET_INITIALIZERS                                                                                      \
    "zeros ones uniform normal xavier_uniform xavier_normal kaiming_uniform kaiming_normal fan_in_uniform"
#define ET_LACKING_INITIALIZERS "constant eye identity dirac orthogonal sparse"
typedef enum {
    ET_INIT_ZEROS,
    ET_INIT_ONES,
    ET_INIT_UNIFORM,
    ET_INIT_NORMAL,
    ET_INIT_XAVIER_UNIFORM,
    ET_INIT_XAVIER_NORMAL,
    ET_INIT_KAIMING_UNIFORM,
    ET_INIT_KAIMING_NORMAL,
    ET_INIT_FAN_IN_UNIFORM
} et_initializer;

typedef struct {
    const char *name;
    et_shape shape;
    et_initializer initializer;
    int64_t fan_in, fan_out;
    /* A running statistic is not trained: each step moves it this far towards the batch's value. */
    bool is_statistic;
    float momentum;
    bool spans_places; /* it is taken over pixels or steps, of which even one row has many */
    bool frozen;
    bool borrowed; /* frozen, and no plan reads it, so it stays in its checkpoint until the model is saved */
    et_columns tables; /* the matrices that it consists of, if ids look up their rows */
    size_t offset;     /* in bytes */
    size_t marks;      /* where their marks start in a shard's results; 0 if its gradient is dense */
} et_weight;

/* The trained tensors come first in the buffer, then the statistics, then the frozen tensors. Borrowed
 * ones have offsets beyond it. */
typedef struct {
    et_weight *items;
    int count;
    int64_t parameters;
    size_t trained_bytes, changing_bytes, bytes; /* where each of the three parts ends */
    size_t mark_bytes;
    size_t whole_bytes; /* where the borrowed tensors end */
    /* Writes those at their offsets. */
    et_status (*lend)(const void *lender, char *host, et_error *err);
    const void *lender;
} et_weights;

/* Sets the offsets and the totals, once every item is there. */
void et_weights_lay_out(et_weights *weights);

/* Freezes the trained tensors whose names contain a match of the regular expression, and lays them out anew.
 * Do it before any graph is built. Refuses a pattern that matches none of them, or all. */
et_status et_weights_freeze(et_weights *weights, const char *pattern, et_error *err);

/* Gives row-sparse gradients (graph/ops/sparse.h) to the trained tensors whose tables have at least this many
 * values, on average. Do it after freezing, and before any graph is built. */
void et_weights_make_sparse(et_weights *weights, int64_t least_values);
size_t et_mark_bytes(int64_t rows);

/* A tensor's first values depend on the seed and its name alone. */
void et_weight_draw(const et_weight *weight, uint64_t seed, float *values);
/* Its name and shape. */
et_named_tensor et_weight_tensor(const et_weight *weight);
et_status et_weights_save(const et_weights *weights, const et_buffer *buffer, const char *path,
                          et_error *err);
et_status et_weights_load(const et_weights *weights, et_buffer *buffer, const char *path, et_error *err);

#endif
