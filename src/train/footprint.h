/* What a run will take, counted by setting it up on a dry device. */
#ifndef ET_TRAIN_FOOTPRINT_H
#define ET_TRAIN_FOOTPRINT_H

#include "base/memory.h"
#include "train/loop.h"

typedef enum {
    ET_PART_WEIGHTS,     /* with their copies: the best, the average, and a small checkpoint's image */
    ET_PART_OPTIMIZER,   /* its state, and the gradients */
    ET_PART_ACTIVATIONS, /* with batches, predictions and generation's cache */
    ET_PART_SCRATCH,
    ET_PART_DATA,    /* the prepared store, kept and staged images, row orders and metrics */
    ET_PART_RUNTIME, /* code, plans, and whatever else the process holds already */
    ET_PART_COUNT
} et_part;

const char *et_part_name(et_part part);

/* A process's resident size at its peak. */
typedef struct {
    size_t parts[ET_PART_COUNT];
    size_t mapped; /* of the data: the prepared store, which processes share and the system can take back */
} et_footprint;

size_t et_footprint_total(const et_footprint *footprint);

/* Work, as the thread that has most of it sees it. */
typedef struct {
    double flops, bytes, ops;
} et_load;

et_load et_step_load(const et_step_facts *step);

typedef struct {
    et_footprint memory;
    int64_t step_rows, shard_rows, steps_per_epoch;
    double flops_per_step, flops_per_epoch; /* an epoch includes its evaluation */
    et_load gradient, update;               /* of a step */
    et_load evaluation;                     /* in an epoch */
} et_forecast;

/* A run's plans, lent for a look. */
typedef struct {
    const et_plan *step, *update; /* a full shard of rows of the mean length; the optimizer */
    const et_plan *largest;       /* of those that train or evaluate */
    bool largest_trains;
    int64_t turns; /* shards that follow each other in a step */
} et_run_plans;

typedef struct {
    et_status (*look)(void *user, const et_run_plans *plans, et_error *err);
    void *user;
} et_onlooker;

/* `job` is a run on a dry device. The memory is only what training adds to the process. `onlooker` may be
 * NULL. */
et_status et_count_training(et_forecast *out, const et_training *job, const et_onlooker *onlooker,
                            et_error *err);
/* The same for a trained model that scores or, without targets, predicts these rows. */
et_status et_count_scoring(et_footprint *out, et_executor *executor, et_dataset data, size_t batch_size,
                           bool with_targets, et_error *err);
/* Adds what the process holds already, and what any run adds to that as it goes. */
void et_count_process(et_footprint *footprint, et_holdings held);

#endif
