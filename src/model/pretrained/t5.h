/* T5 and Flan-T5: an encoder for any output, and the decoder that it was trained with. */
#ifndef ET_MODEL_PRETRAINED_T5_H
#define ET_MODEL_PRETRAINED_T5_H

#include "model/pretrained/architecture.h"
#include "model/pretrained/encoder.h"
#include "model/token_decoders.h"

/* t5.c. `et_t5_keys` are those that BERT's family lacks. */
extern const et_encoder et_t5_encoder;
extern const et_schema et_t5_keys;
extern const et_architecture et_t5;

/* t5_layers.c */
et_sequence et_build_t5_encoder(et_builder *builder, const json_t *config, const et_feature *feature,
                                bool first_steps);
extern const et_generator et_t5_generator;

#endif
