/* The weights that a model starts from. Checkpoints are mapped, so a machine's processes share one copy. */
#ifndef ET_MODEL_PRETRAINED_BASE_H
#define ET_MODEL_PRETRAINED_BASE_H

#include "model/pretrained/architecture.h"

/* A new run's first weights: the pretrained ones, and the others by the seed and their names. */
et_status et_model_initialise(const et_model *model, uint64_t seed, et_buffer *buffer,
                              const et_notices *notices, et_error *err);
/* Downloads the checkpoints that this would read, and checks their layout. */
et_status et_fetch_bases(const et_model *model, const et_notices *notices, et_error *err);

/* Writes the weights that `model` borrows into `host`, at the offsets that `layout` gives them. That is the
 * model's own, or that of the same model without borrowing. */
et_status et_read_borrowed(const et_model *model, const et_weights *layout, char *host, et_error *err);
/* Mixes into `*hash` what changes whenever the files that lend an encoder's weights do. */
et_status et_hash_lender(const et_model *model, const json_t *encoder, uint64_t *hash,
                         const et_notices *notices, et_error *err);
/* A positive digest of the content of all those files, the same on any machine. Refuses another than
 * `expected`, unless that is 0. */
et_status et_identify_lenders(int64_t *out, const et_model *model, int64_t expected,
                              const et_notices *notices, et_error *err);

#endif
