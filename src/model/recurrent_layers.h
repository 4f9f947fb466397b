/* Recurrent layers, as encoders and decoders use them. */
#ifndef ET_MODEL_RECURRENT_LAYERS_H
#define ET_MODEL_RECURRENT_LAYERS_H

#include "graph/ops/recurrent.h"
#include "model/layers.h"

#define ET_CELLS "rnn lstm gru" /* in the order of et_cell_kind */

typedef struct {
    et_cell_kind cell;
    int64_t width;
    bool reversed;
    bool without_bias;
} et_recurrent;

/* Each [rows, width], or none for zeros. Only an LSTM has a cell. */
typedef struct {
    et_value hidden, cell;
} et_recurrent_state;

/* The states [steps, width] over `builder->steps`, or without those, after one step of each row. `state` may
 * be NULL; otherwise it gives the first state and receives the last, through which no gradient passes.
 *
 * The present layer gets `weight` [inputs, gates * width], `bias`, `recurrent_weight` and, in a GRU, whose
 * reset gate scales it, `recurrent_bias`. All start as PyTorch's do. */
et_value et_build_recurrent(et_builder *builder, et_value x, et_recurrent layer, et_recurrent_state *state);

#endif
