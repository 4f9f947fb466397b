/* Between a weight of Etude's and the tensors of a checkpoint that it consists of, in both directions. */
#ifndef ET_MODEL_PRETRAINED_NAMES_H
#define ET_MODEL_PRETRAINED_NAMES_H

#include "model/pretrained/architecture.h"
#include "model/safetensors.h"

typedef struct {
    char names[ET_MOST_JOINED][192]; /* each starts with `/` if it lies outside the prefix */
    int count;
    bool optional;
    et_named_tensor each; /* their shape */
    /* Each is [outputs, inputs, taps], and together they are [taps, inputs, count * outputs]. */
    int64_t outputs, inputs, taps;
} et_counterpart;

/* Whether the weight's name continues the layer's. */
bool et_weight_is_within(const et_weight *weight, const char *layer);

/* Finds the first row from `*row` on that names a weight within `layer`, and moves `*row` past it. */
bool et_next_counterpart(et_counterpart *out, const et_layer_name **row, const char *layer,
                         const et_weight *weight);

void et_copy_from_counterpart(const et_counterpart *counterpart, int part, const et_named_tensor *theirs,
                              float *ours);
void et_copy_to_counterpart(const et_counterpart *counterpart, int part, const float *ours, float *theirs);

#endif
