/* Saved models whose predictions are averaged: the members of an ensemble, or one model alone. They code
 * their outputs alike, so the first stands for all. */
#ifndef ET_API_SERVING_BLEND_H
#define ET_API_SERVING_BLEND_H

#include "model/saved.h"
#include "train/evaluator.h"

typedef struct {
    et_saved_model saved;
    float weight;
    et_source *source;
    et_device *device;
    et_executor executor;
} et_member;

/* Starts zeroed. et_blend_close releases it, also after a failure. */
typedef struct et_blend {
    et_pool pool;
    et_member *members;
    size_t count;
    size_t batch_size;             /* the most rows at a time */
    float **own;                   /* one member's predictions */
    const struct et_blend *lender; /* NULL, or the one whose models and weights it uses */
} et_blend;

/* `folder` holds a run, a model or an ensemble. */
et_status et_blend_open(et_blend *blend, const char *folder, et_error *err);
/* One that predicts beside others with the models and weights of `lender`, which is started and outlives it.
 */
et_status et_blend_borrow(et_blend *blend, const et_blend *lender, et_error *err);
void et_blend_close(et_blend *blend);

et_status et_blend_bind(et_blend *blend, const et_table *table, bool with_targets, const et_notices *notices,
                        et_error *err);
void et_blend_unbind(et_blend *blend);

/* Gives each member its device and its weights. */
et_status et_blend_start(et_blend *blend, size_t batch_size, int threads, et_error *err);
/* The same, but sizes the batch for these rows under the options `threads` and `memory_limit`. */
et_status et_blend_load(et_blend *blend, et_rows rows, bool with_targets, const json_t *options,
                        et_error *err);

/* As et_executor_predict, for the et_blend `user`. */
et_status et_blend_predict(void *user, const uint32_t *rows, size_t count, float **predictions,
                           et_error *err);
/* Sets `splits[name]`, as et_evaluate does. `cancelled` may be NULL. */
et_status et_blend_evaluate(et_blend *blend, et_rows rows, const atomic_bool *cancelled, json_t *splits,
                            const char *name, et_error *err);

/* The first output that holds tokens or a mask, and so cannot be averaged; or NULL. */
const et_feature *et_unblendable_output(const et_features *features);
et_status et_outputs_agree(bool *agree, const et_features *a, const et_features *b, et_error *err);

/* Completes an ensemble's folder. `members` is a list of {trial, weight}, whose models are already in it. */
et_status et_blend_save(const char *folder, const json_t *members, et_error *err);
et_status et_member_folder(et_path *out, const char *folder, int64_t trial, et_error *err);

#endif
