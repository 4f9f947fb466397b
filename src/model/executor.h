/* A model on a device: its weights' values, and a bounded cache of plans by mode and size. */
#ifndef ET_MODEL_EXECUTOR_H
#define ET_MODEL_EXECUTOR_H

#include "model/backward.h"

/* The operands of training's matrix products. Weights, sums and predictions are always float32. */
typedef enum {
    ET_FLOAT32,
    ET_BFLOAT16,
    ET_SIMULATED_BFLOAT16 /* rounds what AMX would, and computes in float32 */
} et_precision;

const char *et_precision_name(et_precision precision);

enum {
    ET_CACHED_PLANS = 32,
    ET_GENERATED_SIZES = 8,  /* the capacities of one input for which plans in bfloat16 keep generated code */
    ET_MOST_FORCED_ROWS = 64 /* in a plan that scores text: each step has a score for the whole vocabulary */
};

typedef struct {
    et_plan *plan; /* NULL in a free entry */
    et_batch_layout layout;
    et_results_layout results;
    et_plan_size size;
    uint64_t last_use;
} et_cached_plan;

typedef struct {
    const et_model *model;
    et_device *device;
    et_precision precision;
    bool recomputes; /* whole segments, in training; its owner may set this before the first plan */
    et_buffer *weights, *batch, *predictions;
    et_buffer *cache, *panels;   /* for generation */
    size_t step_arena_bytes;     /* the most that one of its steps has needed */
    const et_output *panels_for; /* the decoder whose present weights they hold, if that is known */
    bool weights_are_final;      /* its owner may promise this once they are loaded */
    et_cached_plan plans[ET_CACHED_PLANS];
    int64_t *capacities; /* those of each entry's size, and then of the size that is wanted now */
    uint64_t uses;
    void (*errand)(void *user, size_t step); /* may be NULL; run after each step of a plan */
    void *errand_user;
    bool is_lane; /* then it owns its device, and not its weights */
} et_executor;

/* The weights start as zeros. The model and the device must outlive the executor. */
et_status et_executor_open(et_executor *executor, const et_model *model, et_device *device,
                           et_precision precision, et_error *err);
/* An executor with a thread's worth of `parent`'s device, which reads `parent`'s weights. */
et_status et_executor_open_lane(et_executor *lane, const et_executor *parent, et_error *err);
/* The same on any device of that kind, which it takes. */
et_status et_executor_open_beside(et_executor *lane, const et_executor *parent, et_device *device,
                                  et_error *err);
void et_executor_close(et_executor *executor); /* accepts a zeroed executor, and one that failed to open */

/* Such as "avx2 in float32". Executors that differ in it round differently. */
typedef struct {
    char text[48];
} et_arithmetic;

et_arithmetic et_arithmetic_of(const et_device *device, et_precision precision);

/* Makes a plan ahead of its first use, so that using it allocates nothing. Plans over sequences depend on the
 * rows' lengths, so this one is for rows of the mean length, and others are made as they are needed. */
et_status et_executor_prepare(et_executor *executor, et_mode mode, size_t rows, et_error *err);
/* Takes all the memory that running a plan of this size does, generation's too. The plan is lent, until
 * ET_GENERATED_SIZES others have been used. */
et_status et_executor_reserve(et_executor *executor, et_plan_size size, const et_plan **out, et_error *err);
/* The plan that runs this shard, lent likewise. Without a source, its rows have the mean length. */
et_status et_executor_plan(et_executor *executor, et_mode mode, const et_shard *shard, const et_plan **out,
                           et_error *err);
/* The device memory that it holds now, arena included. */
size_t et_executor_bytes(const et_executor *executor);

/* Overwrites `results`, of et_gradient_bytes, with the shard's gradient, statistics and losses. */
et_status et_executor_gradient(et_executor *executor, const et_shard *shard, et_buffer *results,
                               et_ledger *ledger, et_error *err);

/* Fills `predictions[o]`, [count][width], for each output. Text is generated, which is costly. */
et_status et_executor_predict(et_executor *executor, const et_source *source, const uint32_t *rows,
                              size_t count, float *const *predictions, et_error *err);
/* The same, except that text is scored against the source's targets instead. Each of the two leaves the
 * other's part of an et_token_row alone. */
et_status et_executor_score(et_executor *executor, const et_source *source, const uint32_t *rows,
                            size_t count, float *const *predictions, et_error *err);
/* Allocates such an array for up to `count` rows. */
et_status et_predictions_new(float ***out, et_pool *pool, const et_model *model, size_t count, et_error *err);

#endif
