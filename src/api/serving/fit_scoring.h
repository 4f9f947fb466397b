/* How a trained model's batches are made to fit under the memory limit. */
#ifndef ET_API_SERVING_FIT_SCORING_H
#define ET_API_SERVING_FIT_SCORING_H

#include "train/footprint.h"

/* Lowers `*batch_size` until a trained model can score or predict these rows under the limit. */
et_status et_fit_scoring(size_t *batch_size, const et_model *model, et_dataset data, int threads,
                         bool with_targets, const json_t *options, et_error *err);

#endif
