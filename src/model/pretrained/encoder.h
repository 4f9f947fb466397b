/* What all pretrained encoders share: freezing, the reduction of their states, and stored outputs. */
#ifndef ET_MODEL_PRETRAINED_ENCODER_H
#define ET_MODEL_PRETRAINED_ENCODER_H

#include "model/encoders.h"

/* The `encode` of each. */
et_value et_build_pretrained(et_builder *builder, const json_t *config, et_group group);

#endif
