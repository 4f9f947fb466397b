/* An output feature as the model sees it. */
#ifndef ET_MODEL_OUTPUT_H
#define ET_MODEL_OUTPUT_H

#include "data/feature.h"
#include "graph/ops.h"

typedef struct {
    const et_feature *feature;
    const json_t *config;
    et_loss_attrs loss;
    double loss_weight;
    const float *class_weights; /* [classes], or NULL */
    int64_t width;              /* of a prediction: the probability of each class, or the values */
} et_output;

#endif
