/* Encoders of images. */
#ifndef ET_MODEL_IMAGE_ENCODERS_H
#define ET_MODEL_IMAGE_ENCODERS_H

#include "model/builder.h"

extern const et_schema et_image_encoder_schema;

/* [rows, width]. It also leaves the feature's pyramid in `builder->encoded`. */
et_value et_build_image_encoder(et_builder *builder, const json_t *config, const et_feature *feature);

#endif
