/* Trained models, and predictions for rows in memory. */
#ifndef ETUDE_MODEL_H
#define ETUDE_MODEL_H

#include "data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model never changes and no longer needs its folder. Any number of threads may share it. */
typedef struct etude_model etude_model;

/* `options` is a JSON object with `model`, the folder of a run, a model or an ensemble. The context's result
 * describes the inputs and outputs. */
ETUDE_API etude_status etude_model_open(etude_context *context, const char *options, etude_model **out);
ETUDE_API void etude_model_free(etude_model *model); /* accepts NULL */

/* The working memory and the results of one thread at a time. It keeps its model alive. */
typedef struct etude_predictor etude_predictor;

ETUDE_API etude_status etude_predictor_new(etude_context *context, etude_model *model, etude_predictor **out);
ETUDE_API void etude_predictor_free(etude_predictor *predictor); /* accepts NULL */

/* Each predicts every row, from raw values. Columns are found by name, and those that are no input are passed
 * over. */
ETUDE_API etude_status etude_predictor_run(etude_context *context, etude_predictor *predictor,
                                           const etude_column *columns, size_t count);
ETUDE_API etude_status etude_predictor_run_data(etude_context *context, etude_predictor *predictor,
                                                etude_data *data);

/* The columns that etude_predict would write, in the same order; NULL past the last. Each stays in its place,
 * and its values are lent until the next run. It has no rows before the first run or after one that failed.
 * Its stride is never 0. */
ETUDE_API const etude_column *etude_predictor_column(const etude_predictor *predictor, size_t index);

#ifdef __cplusplus
}
#endif

#endif
