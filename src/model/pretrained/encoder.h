/* What all pretrained encoders share: freezing, the reduction of their states, and stored outputs. */
#ifndef ET_MODEL_PRETRAINED_ENCODER_H
#define ET_MODEL_PRETRAINED_ENCODER_H

#include "model/builder.h"

/* Fills the feature's `builder->encoded`, and gives its vector or none. */
et_value et_build_pretrained(et_builder *builder, const json_t *config, const et_feature *feature);

#endif
