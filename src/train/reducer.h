/* Adds up a step's shards across workers, with the bits that one worker would get.
 *
 * The results are cut into buckets, each of which sets out as soon as the backward pass is done with it. A
 * worker sends each other worker its slice of the subtrees that it holds, adds up its own slice along the
 * tree, and sends that to all. Of a row-sparse gradient only the marked rows travel. */
#ifndef ET_TRAIN_REDUCER_H
#define ET_TRAIN_REDUCER_H

#include "comm/comm.h"
#include "model/executor.h"
#include "train/tree.h"

typedef struct et_reducer et_reducer;

/* For steps of up to `shards` shards. It sends nothing. Free it also after a failure. */
et_status et_reducer_new(et_reducer **out, et_comm *comm, const et_executor *executor, size_t shards,
                         et_error *err);
void et_reducer_free(et_reducer *reducer); /* accepts NULL */

/* What a worker brings to a step of `total` shards. All is lent until the step has finished. */
typedef struct {
    size_t total;
    et_buffer *const *sums; /* [count], or one if that is 0. The first receives the whole batch's results. */
    const et_shards *subtrees; /* [count]: what each holds. They cover the worker's shards. */
    size_t count;
    const et_plan *plan; /* NULL, or the plan that is about to fill the last */
} et_contribution;

void et_reducer_begin(et_reducer *reducer, const et_contribution *own, et_ledger *ledger);
/* The errand for each step of that plan; `user` is the reducer. */
void et_reducer_advance(void *user, size_t step);
et_status et_reducer_finish(et_reducer *reducer, et_error *err);

/* The size of a bucket, for results of `bytes`. */
size_t et_bucket_bytes(size_t bytes, int workers);

#endif
