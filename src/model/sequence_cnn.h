/* Stacks of convolutions along a sequence, and the encoders that are made of them. */
#ifndef ET_MODEL_SEQUENCE_CNN_H
#define ET_MODEL_SEQUENCE_CNN_H

#include "model/sequences.h"

/* `conv_layers`, `num_conv_layers`, and the keys that only convolutions have. A section that includes it also
 * includes et_stack_schema, for those that they share with dense layers. */
extern const et_schema et_conv_stack_schema;

/* Layers LAYER.conv.0, LAYER.conv.1 and so on: convolution, norm, activation, dropout, pooling. A layer takes
 * each key from its entry in `conv_layers`, or else from the section's `conv_KEY`, or else from its `KEY`.
 * `fallback` is the JSON of `conv_layers` for a section that neither lists nor counts its layers. */
et_sequence et_build_conv_stack(et_builder *builder, const json_t *config, et_sequence input,
                                const char *fallback);
/* For rules of idle keys: the fallback applies, and overrules the keys that it sets. */
#define ET_WITH_OWN_CONVOLUTIONS "num_conv_layers=null conv_layers=null"

extern const et_schema et_parallel_cnn_schema, et_stacked_cnn_schema, et_stacked_parallel_cnn_schema;
et_sequence_layers et_build_parallel_cnn, et_build_stacked_cnn, et_build_stacked_parallel_cnn;

#endif
