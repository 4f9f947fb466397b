/* The metrics of one output, accumulated over batches. How rows are cut into batches changes no bit. */
#ifndef ET_TRAIN_METRICS_H
#define ET_TRAIN_METRICS_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    ET_METRICS_BINARY,
    ET_METRICS_CATEGORY,
    ET_METRICS_NUMBER,
    ET_METRICS_VECTOR,
    ET_METRICS_SET,
    ET_METRICS_MASK,
    ET_METRICS_TEXT
} et_metrics_kind;

typedef struct {
    et_metrics_kind kind;
    size_t width; /* predictions per row: 2 for binary, the classes, 1 for number, the vector's size; a mask's
                     classes */
    double threshold; /* binary and set: the probability from which a label is predicted */
    size_t top_k;     /* category */
    size_t rows;      /* the most that one evaluation is expected to add; more cost an allocation */
} et_metrics_spec;

typedef struct et_metrics et_metrics;

et_status et_metrics_new(et_metrics **out, const et_metrics_spec *spec, et_error *err);
void et_metrics_free(et_metrics *metrics); /* accepts NULL */
/* What et_metrics_new allocates. */
size_t et_metrics_bytes(const et_metrics_spec *spec);
void et_metrics_reset(et_metrics *metrics);

/* These take only rows that have a target.
 * Binary and category: probabilities [rows][width], targets [rows]. A binary row is P(false), P(true) and its
 * target 0 or 1. A category's target of -1 is a class that the model does not know, and always wrong. */
et_status et_metrics_add_classes(et_metrics *metrics, const float *probabilities, const int32_t *targets,
                                 size_t rows, et_error *err);
/* Number and vector: both [rows][width], in the data's units. */
void et_metrics_add_values(et_metrics *metrics, const double *predictions, const double *targets,
                           size_t rows);
/* Set: both [rows][width], the targets being 0 or 1. `unknown` [rows] counts a row's other labels. */
void et_metrics_add_sets(et_metrics *metrics, const float *probabilities, const float *targets,
                         const int32_t *unknown, size_t rows);
/* One mask: probabilities [pixels][width], targets [pixels] with -1 for a pixel that does not count. */
void et_metrics_add_mask(et_metrics *metrics, const float *probabilities, const int32_t *targets,
                         size_t pixels);
/* One text, where each token was predicted from the true ones before it. `loss` is the sum over `targets`. */
void et_metrics_add_tokens(et_metrics *metrics, double loss, size_t right, size_t targets);
/* What was generated for a row, and its references as for et_overlap_add. Unless it is called, a report lacks
 * the metrics that need generation. */
et_status et_metrics_add_text(et_metrics *metrics, const char *text, const char *references, size_t count,
                              et_error *err);

/* Sets each metric of the kind, then `rows`, in the map `out`. What is undefined is null, and so is every
 * metric once a prediction was not finite. */
et_status et_metrics_report(et_metrics *metrics, json_t *out, et_error *err);

typedef struct {
    const char *name; /* its key in a report */
    bool higher_is_better;
    bool needs_generation;
} et_metric;

/* Finds `loss` too, which the trainer reports, and `accuracy` by its other name `accuracy_micro`. For any
 * other name the message lists the kind's metrics. */
et_status et_metric_find(const et_metric **out, et_metrics_kind kind, const char *name, et_error *err);
/* The metric that picks the best model unless the user names one. */
const et_metric *et_metric_default(et_metrics_kind kind);

#endif
