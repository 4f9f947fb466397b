/* Generation: a loop outside the graph. A model's plan has read the inputs once; from there a small plan
 * takes each step of a search (search.h). */
#ifndef ET_MODEL_GENERATION_H
#define ET_MODEL_GENERATION_H

#include "model/executor.h"

/* Fills the output's `predictions`, [rows.count] of et_token_row, from what a predicting plan has just left
 * in the executor's results. */
et_status et_generate(et_executor *executor, const et_output *output, const et_handover *handover,
                      const et_shard *rows, float *predictions, et_error *err);

/* Takes the device memory that generating for so many rows does. */
et_status et_reserve_generation(et_executor *executor, const et_output *output, const et_handover *handover,
                                size_t rows, et_error *err);

#endif
