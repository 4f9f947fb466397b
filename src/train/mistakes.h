/* Where a model errs on held-out rows: a confusion matrix or a sample of predictions, of bounded size. */
#ifndef ET_TRAIN_MISTAKES_H
#define ET_TRAIN_MISTAKES_H

#include "model/model.h"

#define ET_MISTAKES_FILE "mistakes.json"

enum {
    ET_MISTAKES_VERSION = 1
};

typedef struct {
    const et_output *output;
    /* Binary, category and mask: [side][side], by target and then prediction. The last place stands for the
     * rarest classes of many, and for those that training never saw. */
    int64_t *counts;
    size_t side;
    /* Number, vector and series: an even sample of the `seen` values, each a target and its prediction. */
    double (*pairs)[2];
    size_t seen;
} et_output_mistakes;

typedef struct {
    et_output_mistakes *outputs;
    int output_count;
    const char *split; /* whose rows were added; NULL while there are none */
} et_mistakes;

/* All memory comes from `pool`. */
et_status et_mistakes_open(et_mistakes *mistakes, et_pool *pool, const et_model *model, et_error *err);

/* These take what et_metrics_add_classes, et_metrics_add_mask and et_metrics_add_values do, and a NULL
 * `mistakes`. */
void et_mistakes_add_classes(et_mistakes *mistakes, int output, const float *probabilities,
                             const int32_t *targets, size_t count);
void et_mistakes_add_values(et_mistakes *mistakes, int output, const double *predictions,
                            const double *targets, size_t rows);

/* Writes ET_MISTAKES_FILE into `folder`, unless no rows were added. */
et_status et_mistakes_save(const et_mistakes *mistakes, const char *folder, et_error *err);

#endif
