/* Optimizers: their config, and the graph of an update. */
#ifndef ET_TRAIN_OPTIMIZER_H
#define ET_TRAIN_OPTIMIZER_H

#include "graph/ops/update.h"
#include "model/model.h"

/* An et_update_state, then each of the optimizer's moments laid out like the trained weights. */
enum {
    ET_SLOT_OPTIMIZER = ET_SLOT_FIRST_FREE
};

extern const et_schema et_optimizer_schema;

/* Judges a resolved section as a whole. */
et_status et_optimizer_check(const et_config *config, const json_t *section, et_error *err);

/* Gives row-sparse gradients to the tables that gain by them, and for a lazy optimizer to all. */
void et_optimizer_choose_tables(const json_t *section, et_weights *weights);

size_t et_optimizer_bytes(const json_t *section, const et_weights *weights);

/* Adds the nodes that apply a whole batch's results: the optimizer, and the running statistics. */
void et_optimizer_build(et_graph *graph, const json_t *section, const et_weights *weights);

#endif
