/* The image encoder whose layers a config describes one by one. */
#ifndef ET_MODEL_IMAGE_STACK_H
#define ET_MODEL_IMAGE_STACK_H

#include "model/encoders.h"
#include "model/image_layers.h"

/* Layers LAYER.conv.0, LAYER.conv.1 and so on, and then a dense stack over the flattened map. */
extern const et_encoder et_image_stack_encoder;

#endif
