/* What all encoders of sequences, texts and series share. Each is the same three parts: a feature's steps,
 * layers of its own that turn steps into states, and the states' reduction to a vector. */
#ifndef ET_MODEL_SEQUENCES_H
#define ET_MODEL_SEQUENCES_H

#include "model/stack.h"

/* An encoder's own layers. `builder->steps` is the input's packing at the start, and may be left at any. */
typedef et_sequence et_sequence_layers(et_builder *builder, const json_t *config, et_sequence input);

#define ET_REDUCERS "sum mean max last concat attention none avg"
#define ET_REDUCE_KEY(choice)                                                                                \
    {                                                                                                        \
        "reduce_output", ET_KEY_CHOICE, ET_KEY_NULLABLE, #choice,                                            \
            .choices = ET_REDUCERS, .unsupported = "attention_pooling",                                      \
            .help = "How the steps become one vector. Null leaves them to a decoder of sequences."           \
    }

/* [rows, width] by the section's reducer `key`, or none if that is null. `concat` gives [rows, longest *
 * width], and `attention` has the layers LAYER.reduce.0 and LAYER.reduce.1. */
et_value et_build_reduction(et_builder *builder, const json_t *config, const char *key, et_sequence states);
/* By the `reduce_input` of an output that needs a vector, so null is a sum. */
et_value et_build_input_reduction(et_builder *builder, const et_output *output, et_sequence states);

/* Fills the feature's `states` in `builder->encoded`, and gives its vector or none.
 *
 * Tokens are embedded, with the section's `dropout`. `layers` may be NULL. The vector passes a dense stack if
 * the section has `num_fc_layers`, where null stands for layers of 512 and 256. The stack takes
 * `fc_activation` and `fc_dropout` if the section has them, and otherwise the keys of et_stack_schema. */
et_value et_build_sequence_encoder(et_builder *builder, const json_t *config, const et_feature *feature,
                                   et_sequence_layers *layers);
/* Its last part alone. */
et_value et_build_sequence_vector(et_builder *builder, const json_t *config, et_sequence states);

#endif
