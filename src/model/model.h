/* A model: a resolved config, fitted features and the weights that they imply. It holds no values; an
 * executor does. */
#ifndef ET_MODEL_MODEL_H
#define ET_MODEL_MODEL_H

#include "data/derived.h"
#include "graph/ops.h"
#include "model/batch.h"
#include "model/weights.h"

/* The buffers of a model's plans. */
enum {
    ET_SLOT_WEIGHTS = 1,
    ET_SLOT_BATCH,
    /* Each output's predictions, or in training a shard's results (backward.h). */
    ET_SLOT_RESULTS,
    ET_SLOT_FIRST_FREE
};

typedef struct {
    et_pool pool;
    const json_t *config;        /* lent */
    const et_features *features; /* lent */
    et_output *outputs;
    int output_count;
    int *build_order; /* [output_count]: each output comes after those that it depends on */
    et_weights weights;
    const et_feature **packed; /* the features whose lengths shape a plan */
    int packed_count;
    bool has_token_outputs;
    double flops_per_row; /* of a forward pass */
    et_stored *stored;    /* [inputs] in a model that borrows, otherwise NULL */
    et_shelf shelf;       /* owns what they point to */
    int64_t lenders;      /* identifies the weights that gave them; 0 until then */
} et_model;

et_status et_model_new(et_model **out, const json_t *config, const et_features *features,
                       const et_notices *notices, et_error *err);
/* The same for training. It borrows the weights of frozen pretrained encoders and reads their stored outputs,
 * so it runs only on the rows that et_store_outputs is then given. */
et_status et_model_new_borrowing(et_model **out, const json_t *config, const et_features *features,
                                 const et_notices *notices, et_error *err);
void et_model_free(et_model *model); /* accepts NULL */

typedef enum {
    ET_PREDICTING,
    ET_SCORING, /* predicting, except that sequence and text outputs read their targets and give marks */
    ET_TRAINING_STEP
} et_mode;

/* All that a plan depends on. */
typedef struct {
    et_mode mode;
    int64_t rows;
    int64_t *capacities; /* [packed_count] */
    bool narrows;        /* its products will be made to take bfloat16 */
} et_plan_size;

/* What a predicting plan leaves after the predictions, for generating a sequence or text output. */
typedef struct {
    et_value_info *values;
    int count;
    const et_packing *packing; /* of those with steps, or NULL */
} et_handover;

typedef struct {
    et_handover *handovers; /* [output_count] */
    size_t bytes;
} et_results_layout;

/* Builds the optimised graph. The layouts' arrays belong to it. A training step sets no `results`. */
et_status et_model_graph(const et_model *model, et_plan_size size, et_graph **graph, et_batch_layout *layout,
                         et_results_layout *results, et_error *err);

/* The graph that writes the `trunk` of an input's pretrained encoder to the results, which take `bytes`. */
et_status et_trunk_graph(const et_model *model, int input, et_plan_size size, et_graph **graph,
                         et_batch_layout *layout, size_t *bytes, et_error *err);

/* Where an output's predictions start in the results. With `output_count`, the size of them all. */
size_t et_predictions_offset(const et_model *model, int output, int64_t rows);

#endif
