/* The recurrent encoders of sequences. */
#ifndef ET_MODEL_SEQUENCE_RNN_H
#define ET_MODEL_SEQUENCE_RNN_H

#include "model/sequences.h"

/* Layers LAYER.rnn.0, LAYER.rnn.1 and so on. A second direction is LAYER.rnn.N.reverse, and its states follow
 * the first's. */
extern const et_schema et_rnn_schema, et_cnnrnn_schema;
et_sequence_layers et_build_rnn, et_build_cnnrnn;

#endif
