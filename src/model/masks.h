/* Image outputs, which give each pixel a class: their decoders and their loss. */
#ifndef ET_MODEL_MASKS_H
#define ET_MODEL_MASKS_H

#include "model/builder.h"

extern const et_schema et_image_decoder_schema;

/* [rows, height, width, classes], from the first image input's pyramid and the combiner's `hidden`. */
et_value et_build_mask_scores(et_builder *builder, const et_output *output, et_value hidden);
/* The probability of each class at each pixel. */
et_value et_build_mask_predictions(et_builder *builder, et_value scores);
/* Gives the shard's weighted loss, and seeds the backward pass. */
et_value et_build_mask_loss(et_builder *builder, const et_output *output, et_value scores);

#endif
