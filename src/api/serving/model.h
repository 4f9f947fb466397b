/* The inside of a model. Once it is open, only its count of holders changes. */
#ifndef ET_API_SERVING_MODEL_H
#define ET_API_SERVING_MODEL_H

#include "api/serving/blend.h"
#include "etude/model.h"

struct etude_model {
    atomic_size_t holders; /* its opener, and each predictor */
    et_config *options;
    et_blend blend; /* only ever borrowed from */
};

#endif
