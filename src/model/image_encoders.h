/* Encoders of images. */
#ifndef ET_MODEL_IMAGE_ENCODERS_H
#define ET_MODEL_IMAGE_ENCODERS_H

#include "model/builder.h"

/* ResNet's layers, pretrained or not: [rows, width]. */
et_value et_build_resnet(et_builder *builder, const json_t *config, const et_feature *feature);

enum {
    ET_RESNET_STAGES = 4
};

typedef struct {
    int64_t depth; /* 0 ends the table */
    int blocks[ET_RESNET_STAGES];
    bool bottlenecks;
} et_resnet_variant;

extern const et_resnet_variant et_resnet_variants[];
/* By the encoder's `model_variant`, or NULL. */
const et_resnet_variant *et_resnet_variant_of(const json_t *config);

#endif
