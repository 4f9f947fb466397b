/* The most steps that a plan over sequences will have to hold. Each function raises `size.capacities`. */
#ifndef ET_TRAIN_LONGEST_H
#define ET_TRAIN_LONGEST_H

#include "train/trainer.h"

/* To the shards of `size.rows` that the run will take, in its own order. It uses the trainer's batch. */
void et_fit_training_shards(et_plan_size size, et_trainer *trainer);
/* To the pieces of `size.rows` that these rows, batch after batch, are cut into. */
void et_fit_batches(et_plan_size size, const et_model *model, et_dataset data, size_t batch_size);

#endif
