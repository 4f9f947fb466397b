/* What a run will take, counted by setting it up on a dry device. */
#ifndef ET_TRAIN_FOOTPRINT_H
#define ET_TRAIN_FOOTPRINT_H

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

typedef struct {
    et_footprint memory;
    int64_t step_rows, shard_rows, steps_per_epoch;
    double flops_per_step, flops_per_epoch; /* an epoch includes its evaluation */
    et_load step, evaluation;
} et_forecast;

/* `job` is a run on a dry device. The memory is only what training adds to the process. */
et_status et_count_training(et_forecast *out, const et_training *job, et_error *err);

#endif
