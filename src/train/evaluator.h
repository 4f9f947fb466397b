/* Scores a model on rows with targets, batch by batch. */
#ifndef ET_TRAIN_EVALUATOR_H
#define ET_TRAIN_EVALUATOR_H

#include "comm/comm.h"
#include "model/executor.h"
#include "train/metrics.h"
#include "train/mistakes.h"

#include <stdatomic.h>

/* Stands for all outputs together, where an output's name would. */
#define ET_COMBINED "combined"

/* Rows of one table. */
typedef struct {
    const et_source *source;
    et_rows rows;
} et_dataset;

typedef struct {
    et_metrics *metrics;
    double loss; /* summed over `loss_terms`: rows, pixels or tokens */
    size_t loss_terms;
} et_output_score;

typedef struct {
    et_pool pool;
    et_executor *executor;
    size_t batch_size;
    const atomic_bool *cancelled; /* may be NULL; when set, an evaluation ends with ET_CANCELLED */
    bool generates;               /* for the metrics that need it, which is costly; true at first */
    et_mistakes *mistakes;        /* NULL, or where scored rows are added too */
    /* NULL, or workers that take the batches in turn. The coordinator scores all predictions in their order,
     * so every worker gets the bits that one alone would. */
    et_comm *comm;
    /* NULL, or makes a batch's predictions in the executor's place. */
    et_status (*predict)(void *user, const uint32_t *rows, size_t count, float **predictions, et_error *err);
    void *predict_user;
    size_t metric_bytes;
    et_output_score *scores;
    bool overflowed; /* the latest evaluation met a loss that was not finite */
    /* One batch: */
    float **predictions;
    uint32_t *rows, *scored_rows;
    float *presence, *targets;
    int32_t *classes; /* also one mask */
    double *values, *raw_targets;
    et_text text, references; /* of one row */
} et_evaluator;

et_metrics_kind et_metrics_kind_of(et_feature_type type);

/* `most_rows` is the size of the largest set that will be scored. */
et_status et_evaluator_open(et_evaluator *evaluator, et_executor *executor, size_t batch_size,
                            size_t most_rows, et_error *err);
/* Accepts a zeroed evaluator, and one that failed to open. */
void et_evaluator_close(et_evaluator *evaluator);
/* The plan that scores a full batch, `rows` at a time. It is lent, as by et_executor_plan. */
et_status et_evaluator_plan(const et_evaluator *evaluator, const et_plan **plan, size_t *rows, et_error *err);
size_t et_evaluator_bytes(const et_evaluator *evaluator); /* on the host */

/* Sets `splits[name]` to OUTPUT.METRIC, with the weighted sum of the losses as `combined.loss`. */
et_status et_evaluate(et_evaluator *evaluator, et_dataset data, json_t *splits, const char *name,
                      et_error *err);

#endif
