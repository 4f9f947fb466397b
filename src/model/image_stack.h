/* The image encoder whose layers a config describes one by one. */
#ifndef ET_MODEL_IMAGE_STACK_H
#define ET_MODEL_IMAGE_STACK_H

#include "model/image_layers.h"

extern const et_schema et_image_stack_schema;

/* Layers LAYER.conv.0, LAYER.conv.1 and so on, and then a dense stack over the flattened map. */
et_value et_build_image_stack(et_builder *builder, const json_t *config, et_value x, et_pyramid *pyramid);

#endif
