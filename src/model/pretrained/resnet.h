/* ResNets from the hub: transformers' and timm's checkpoints of the network in model/image_encoders.c. */
#ifndef ET_MODEL_PRETRAINED_RESNET_H
#define ET_MODEL_PRETRAINED_RESNET_H

#include "model/pretrained/architecture.h"

extern const et_architecture et_resnet, et_timm_resnet;

/* Gives a `resnet` encoder that asks for pretrained weights, but names none, timm's for its depth. */
et_status et_name_resnet(json_t *encoder, et_error *err);

#endif
