/* What restrains a whole batch's gradient before the optimizer sees it: regularisation, then clipping. */
#ifndef ET_TRAIN_RESTRAINT_H
#define ET_TRAIN_RESTRAINT_H

#include "model/model.h"

/* Keys of `trainer`. */
extern const et_schema et_restraint_schema;

/* Adds the nodes that the resolved `trainer` section asks for. */
void et_restraint_build(et_graph *graph, const json_t *trainer, const et_weights *weights);

#endif
