/* Recurrent layers over packed sequences (graph/packed.h), with PyTorch's cells. H is the state's width, and
 * G the cell's count of gates: an LSTM's are input, forget, candidate and output, and a GRU's reset, update
 * and candidate. */
#ifndef ET_GRAPH_OPS_RECURRENT_H
#define ET_GRAPH_OPS_RECURRENT_H

#include "graph/ops.h"
#include "graph/ops/steps.h"

typedef enum {
    ET_CELL_RNN,
    ET_CELL_LSTM,
    ET_CELL_GRU
} et_cell_kind;

typedef struct {
    et_cell_kind cell;
    bool reversed;
    bool forward_only; /* nothing is saved for a gradient */
} et_recur_attrs;

static inline int64_t et_gate_count(et_cell_kind cell) {
    return cell == ET_CELL_LSTM ? 4 : cell == ET_CELL_GRU ? 3 : 1;
}

/* (x [T, G * H], w [H, G * H], offsets?, first hidden? [B, H], first cell? [B, H], bias? [G * H])
 * -> states [T, H], last hidden [B, H], last cell [B, H], saved [T, (G + 1) * H].
 *
 * `x` is already projected, and `bias` is added to the product with `w`. Without offsets, each row is one
 * step. Only an LSTM has cells. Gradients pass through `states` alone. `saved` holds the gates, and then an
 * LSTM's cell or the part of a GRU's candidate that the reset gate scales; a plain RNN saves nothing. */
extern const et_op et_op_recur;
/* (dy, w, offsets?, first hidden?, first cell?, states, saved?) -> dx, dfirst hidden, dfirst cell, dproduct.
 * The middle two are zeros if no first state is given. The last is a GRU's alone: in other cells the product
 * with `w` has the gradient dx. */
extern const et_op et_op_recur_grad;
/* (states, offsets?, first hidden?) -> [T, H], the state that each step started from. With it, the gradient
 * of `w` is one product over all steps. The attrs of all three ops are et_recur_attrs. */
extern const et_op et_op_earlier_states;

#endif
