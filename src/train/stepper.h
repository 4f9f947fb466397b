/* One training step. The batch is cut into shards, each shard's gradient is computed from zero, and they are
 * added along a fixed binary tree over shard numbers. So where a shard runs changes no bit. */
#ifndef ET_TRAIN_STEPPER_H
#define ET_TRAIN_STEPPER_H

#include "train/reducer.h"

enum {
    ET_MAX_SHARDS = 1 << 16
};

typedef struct {
    const json_t *trainer; /* the resolved section, for the optimizer, restraints and averaging */
    size_t batch_size;     /* the largest that the run can reach */
    size_t shards;
    uint64_t seed;
    /* Runs as many shards at once as the device has threads, each on one. Otherwise shards take turns, and
     * the threads share each op. */
    bool side_by_side;
    et_comm *comm; /* the workers that share each step's shards, or NULL */
} et_step_settings;

typedef struct {
    et_executor executor;
    et_status status;
    et_error error;
} et_lane;

typedef struct {
    et_pool pool;
    et_executor *executor;
    et_step_settings settings;
    size_t batch_size; /* of a full batch now; the caller may lower it from the largest, and raise it again */
    uint64_t dropout_key;
    et_lane *lanes; /* NULL when shards take turns */
    size_t lane_count;
    et_buffer **sums;    /* the open subtrees' results; the whole batch's end up in the first */
    et_shards *subtrees; /* what each holds */
    size_t sum_count;
    et_reducer *reducer; /* NULL for a worker that is alone */
    size_t *targets;     /* [workers] */
    et_buffer *optimizer;
    et_buffer *average; /* of the weights; NULL unless `trainer` asks for it */
    et_plan *merge, *update;
    float *row_weights, *losses;
} et_stepper;

et_status et_stepper_open(et_stepper *stepper, et_executor *executor, et_step_settings settings,
                          et_error *err);
void et_stepper_close(et_stepper *stepper); /* accepts a zeroed stepper, and one that failed to open */

/* Makes the plans for a batch of `count` rows, after which such a step allocates nothing. */
et_status et_stepper_prepare(et_stepper *stepper, size_t count, et_error *err);
/* The places that this worker computes, in a batch of `count` rows. */
et_range et_stepper_own_rows(const et_stepper *stepper, size_t count);

typedef struct {
    const et_source *source;
    const uint32_t *rows;
    size_t count;  /* at most the batch size */
    int64_t index; /* steps done before this one */
    double learning_rate;
    const double *sample_weights; /* by row number, or NULL */
    et_rows upcoming;             /* the next step's, if known: only a hint */
} et_step_input;

typedef struct {
    double loss;
    bool diverged; /* the loss, or what the update made, is not finite; the weights are then unusable */
} et_step_outcome;

et_status et_stepper_step(et_stepper *stepper, const et_step_input *input, et_ledger *ledger,
                          et_step_outcome *outcome, et_error *err);

#endif
