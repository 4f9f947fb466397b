/* Whole models on a small generated table, with a column for every encoder and every type of output. */
#ifndef ET_TESTS_API_MODELS_H
#define ET_TESTS_API_MODELS_H

#include "api/prepare/prepare.h"
#include "support/devices.h"
#include "train/stepper.h"

enum {
    TABLE_ROWS = 96
};

/* A group's set-up and tear-down: they write and remove the table. */
int write_table(void **state);
int remove_table(void **state);

/* Parts of configs. The outputs' targets are missing in uneven patterns. */
extern const char every_input[], every_output[];
/* Between them: both norms, residuals, dropout, fused and plain activations, and an ensemble. */
extern const char *const combiners[]; /* ends with NULL */

typedef struct {
    et_preparation prepared;
    const et_model *model;
    const et_source *source;
    uint32_t rows[TABLE_ROWS]; /* 0, 1, 2 and so on */
    et_pool pool;
} test_model;

/* The config is the three parts in turn. */
void open_model(test_model *m, const char *inputs, const char *outputs, const char *rest);
/* The same on another file of TABLE_ROWS rows. */
void open_model_on(test_model *m, const char *data, const char *inputs, const char *outputs,
                   const char *rest);
void close_model(test_model *m);
/* Both results live as long as the model. */
float *new_floats(test_model *m, size_t bytes);
float *read_floats(test_model *m, const et_buffer *buffer);

typedef struct {
    test_model *model;
    et_device *device;
    et_executor executor;
    et_stepper stepper;
} learner;

/* Takes the device. Of `settings`, only the shards and how they run are read. No weight starts at zero. */
void open_learner(learner *l, test_model *m, et_device *device, et_step_settings settings);
void close_learner(learner *l);
/* A step on the first `count` rows. Afterwards the stepper's first sum holds the gradient. */
et_step_outcome take_step(learner *l, size_t count, int64_t index, double rate);
float **predict(learner *l, size_t count);

/* |actual - expected| / |expected| */
double relative_distance(const float *actual, const float *expected, size_t count);

#endif
