#include "train/metrics.h"

#include "base/pool.h"
#include "model/output.h"
#include "train/overlap.h"
#include "train/roc.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef union {
    struct {
        double mean, spread; /* of the targets: Welford's running mean and sum of squared deviations */
        double squared_error;
    };
    struct {
        size_t both, either; /* a class's pixels in the target and the prediction */
    };
} column_sums;

typedef struct {
    size_t rows;
    bool poisoned;          /* by a prediction that is not finite */
    size_t confusion[2][2]; /* binary: [target][prediction] */
    size_t correct, hits;   /* category; `correct` also counts right pixels and right texts */
    size_t pixels, tokens, right_tokens;
    double token_loss;
    et_overlap generated;
    double absolute, relative, relative_squared; /* errors of number and vector */
    double overlap;                              /* set */
} totals;

struct et_metrics {
    et_metrics_spec spec;
    totals sums;
    uint32_t *scores; /* binary: [capacity] of et_roc_key */
    size_t capacity;
    column_sums columns[]; /* number, vector and mask: [width] */
};

static size_t own_bytes(const et_metrics_spec *spec) {
    bool has_columns =
        spec->kind == ET_METRICS_NUMBER || spec->kind == ET_METRICS_VECTOR || spec->kind == ET_METRICS_MASK;
    return sizeof(et_metrics) + (has_columns ? spec->width * sizeof(column_sums) : 0);
}

size_t et_metrics_bytes(const et_metrics_spec *spec) {
    return own_bytes(spec) + (spec->kind == ET_METRICS_BINARY ? spec->rows * sizeof(uint32_t) : 0);
}

static et_status reserve_scores(et_metrics *metrics, size_t rows, et_error *err) {
    if (rows <= metrics->capacity) return ET_OK;
    size_t capacity = ET_MAX(rows, 2 * metrics->capacity);
    uint32_t *larger;
    ET_ALLOC(larger, reallocarray(metrics->scores, capacity, sizeof *larger), err);
    metrics->scores = larger;
    metrics->capacity = capacity;
    return ET_OK;
}

et_status et_metrics_new(et_metrics **out, const et_metrics_spec *spec, et_error *err) {
    ET_ALLOC(*out, calloc(1, own_bytes(spec)), err);
    (*out)->spec = *spec;
    et_status status = spec->kind == ET_METRICS_BINARY ? reserve_scores(*out, spec->rows, err) : ET_OK;
    if (status != ET_OK) {
        et_metrics_free(*out);
        *out = NULL;
    }
    return status;
}

void et_metrics_free(et_metrics *metrics) {
    if (metrics) free(metrics->scores);
    free(metrics);
}

void et_metrics_reset(et_metrics *metrics) {
    metrics->sums = (totals){0};
    memset(metrics->columns, 0, own_bytes(&metrics->spec) - sizeof *metrics);
}

static void add_binary(et_metrics *metrics, float probability, bool target) {
    metrics->scores[metrics->sums.rows] = et_roc_key(probability, target);
    metrics->sums.confusion[target][probability >= metrics->spec.threshold]++;
    metrics->sums.poisoned |= !isfinite(probability);
}

/* Among equally likely classes, the first ranks highest. */
static void add_category(et_metrics *metrics, const float *probabilities, int32_t target) {
    size_t width = metrics->spec.width, place = (size_t)target, rank = 0;
    bool known = target >= 0 && place < width;
    float own = known ? probabilities[place] : 0, sum = 0;
    for (size_t i = 0; i < width; i++) {
        rank += i < place ? probabilities[i] >= own : probabilities[i] > own;
        sum += probabilities[i];
    }
    metrics->sums.correct += known && rank == 0;
    metrics->sums.hits += known && rank < metrics->spec.top_k;
    metrics->sums.poisoned |= !isfinite(sum);
}

et_status et_metrics_add_classes(et_metrics *metrics, const float *probabilities, const int32_t *targets,
                                 size_t rows, et_error *err) {
    bool binary = metrics->spec.kind == ET_METRICS_BINARY;
    if (binary) ET_TRY(reserve_scores(metrics, metrics->sums.rows + rows, err));
    for (size_t row = 0; row < rows; row++, metrics->sums.rows++) {
        if (binary)
            add_binary(metrics, probabilities[2 * row + 1], targets[row] == 1);
        else
            add_category(metrics, probabilities + row * metrics->spec.width, targets[row]);
    }
    return ET_OK;
}

void et_metrics_add_values(et_metrics *metrics, const double *predictions, const double *targets,
                           size_t rows) {
    totals *sums = &metrics->sums;
    for (size_t row = 0; row < rows; row++) {
        sums->rows++;
        for (size_t i = 0; i < metrics->spec.width; i++, predictions++, targets++) {
            column_sums *column = &metrics->columns[i];
            double error = *predictions - *targets, relative = error / *targets;
            double deviation = *targets - column->mean;
            column->mean += deviation / (double)sums->rows;
            column->spread += deviation * (*targets - column->mean);
            column->squared_error += error * error;
            sums->absolute += fabs(error);
            sums->relative += fabs(relative);
            sums->relative_squared += relative * relative;
            sums->poisoned |= !isfinite(*predictions);
        }
    }
}

void et_metrics_add_sets(et_metrics *metrics, const float *probabilities, const float *targets,
                         const int32_t *unknown, size_t rows) {
    for (size_t row = 0; row < rows; row++, metrics->sums.rows++) {
        size_t both = 0, either = (size_t)unknown[row];
        for (size_t i = 0; i < metrics->spec.width; i++, probabilities++, targets++) {
            bool predicted = *probabilities >= metrics->spec.threshold, present = *targets != 0;
            both += predicted && present;
            either += predicted || present;
            metrics->sums.poisoned |= !isfinite(*probabilities);
        }
        metrics->sums.overlap += either ? (double)both / (double)either : 1;
    }
}

void et_metrics_add_mask(et_metrics *metrics, const float *probabilities, const int32_t *targets,
                         size_t pixels) {
    totals *sums = &metrics->sums;
    sums->rows++;
    for (size_t i = 0; i < pixels; i++, probabilities += metrics->spec.width) {
        if (targets[i] < 0) continue;
        size_t target = (size_t)targets[i], predicted = et_likeliest(probabilities, metrics->spec.width);
        metrics->columns[target].either++;
        metrics->columns[target].both += predicted == target;
        metrics->columns[predicted].either += predicted != target;
        sums->correct += predicted == target;
        sums->pixels++;
        sums->poisoned |= !isfinite(probabilities[target]);
    }
}

void et_metrics_add_tokens(et_metrics *metrics, double loss, size_t right, size_t targets) {
    totals *sums = &metrics->sums;
    sums->rows++;
    sums->correct += right == targets;
    sums->tokens += targets;
    sums->right_tokens += right;
    sums->token_loss += loss;
    sums->poisoned |= !isfinite(loss);
}

et_status et_metrics_add_text(et_metrics *metrics, const char *text, const char *references, size_t count,
                              et_error *err) {
    return et_overlap_add(&metrics->sums.generated, text, references, count, err);
}

/* Each metric below is NaN or infinite where it is undefined. */

static double share(size_t part, size_t whole) {
    return whole ? (double)part / (double)whole : NAN;
}

static double roc_auc(et_metrics *metrics) {
    return et_roc_auc(metrics->scores, metrics->sums.rows);
}

static double binary_accuracy(et_metrics *metrics) {
    return share(metrics->sums.confusion[0][0] + metrics->sums.confusion[1][1], metrics->sums.rows);
}

static double precision(et_metrics *metrics) {
    size_t right = metrics->sums.confusion[1][1];
    return share(right, right + metrics->sums.confusion[0][1]);
}

static double recall(et_metrics *metrics) {
    size_t right = metrics->sums.confusion[1][1];
    return share(right, right + metrics->sums.confusion[1][0]);
}

static double specificity(et_metrics *metrics) {
    size_t right = metrics->sums.confusion[0][0];
    return share(right, right + metrics->sums.confusion[0][1]);
}

static double row_accuracy(et_metrics *metrics) {
    return share(metrics->sums.correct, metrics->sums.rows);
}

static double hits_at_k(et_metrics *metrics) {
    return share(metrics->sums.hits, metrics->sums.rows);
}

static double jaccard(et_metrics *metrics) {
    return metrics->sums.overlap / (double)metrics->sums.rows;
}

static double per_value(const et_metrics *metrics, double sum) {
    return sum / (double)(metrics->sums.rows * metrics->spec.width);
}

static double mean_squared_error(et_metrics *metrics) {
    double sum = 0;
    for (size_t i = 0; i < metrics->spec.width; i++) sum += metrics->columns[i].squared_error;
    return per_value(metrics, sum);
}

static double root_mean_squared_error(et_metrics *metrics) {
    return sqrt(mean_squared_error(metrics));
}

static double mean_absolute_error(et_metrics *metrics) {
    return per_value(metrics, metrics->sums.absolute);
}

static double mean_absolute_percentage_error(et_metrics *metrics) {
    return per_value(metrics, metrics->sums.relative);
}

static double root_mean_squared_percentage_error(et_metrics *metrics) {
    return sqrt(per_value(metrics, metrics->sums.relative_squared));
}

/* The mean over the columns whose targets vary. */
static double r2(et_metrics *metrics) {
    double sum = 0, varying = 0;
    for (size_t i = 0; i < metrics->spec.width; i++) {
        if (metrics->columns[i].spread == 0) continue;
        sum += 1 - metrics->columns[i].squared_error / metrics->columns[i].spread;
        varying++;
    }
    return sum / varying;
}

static double pixel_accuracy(et_metrics *metrics) {
    return share(metrics->sums.correct, metrics->sums.pixels);
}

/* The mean over the classes that a target or a prediction has. */
static double mean_iou(et_metrics *metrics) {
    double sum = 0, seen = 0;
    for (size_t i = 0; i < metrics->spec.width; i++) {
        if (!metrics->columns[i].either) continue;
        sum += share(metrics->columns[i].both, metrics->columns[i].either);
        seen++;
    }
    return sum / seen;
}

static double perplexity(et_metrics *metrics) {
    return exp(metrics->sums.token_loss / (double)metrics->sums.tokens);
}

static double token_accuracy(et_metrics *metrics) {
    return share(metrics->sums.right_tokens, metrics->sums.tokens);
}

static double bleu(et_metrics *metrics) {
    return et_bleu(&metrics->sums.generated);
}

static double rouge_1(et_metrics *metrics) {
    return metrics->sums.generated.rouge[ET_ROUGE_1] / (double)metrics->sums.generated.texts;
}

static double rouge_2(et_metrics *metrics) {
    return metrics->sums.generated.rouge[ET_ROUGE_2] / (double)metrics->sums.generated.texts;
}

static double rouge_l(et_metrics *metrics) {
    return metrics->sums.generated.rouge[ET_ROUGE_L] / (double)metrics->sums.generated.texts;
}

enum {
    BINARY = 1 << ET_METRICS_BINARY,
    CATEGORY = 1 << ET_METRICS_CATEGORY,
    NUMBER = 1 << ET_METRICS_NUMBER,
    VECTOR = 1 << ET_METRICS_VECTOR,
    SET = 1 << ET_METRICS_SET,
    MASK = 1 << ET_METRICS_MASK,
    TEXT = 1 << ET_METRICS_TEXT
};

/* A kind's first metric is its default. */
static const struct {
    et_metric metric;
    unsigned kinds;
    double (*compute)(et_metrics *metrics);
} definitions[] = {
    {{"roc_auc", .higher_is_better = true}, BINARY, roc_auc},
    {{"accuracy", .higher_is_better = true}, BINARY, binary_accuracy},
    {{"precision", .higher_is_better = true}, BINARY, precision},
    {{"recall", .higher_is_better = true}, BINARY, recall},
    {{"specificity", .higher_is_better = true}, BINARY, specificity},
    {{"accuracy", .higher_is_better = true}, CATEGORY, row_accuracy},
    {{"hits_at_k", .higher_is_better = true}, CATEGORY, hits_at_k},
    {{"mean_squared_error", .higher_is_better = false}, NUMBER | VECTOR, mean_squared_error},
    {{"root_mean_squared_error", .higher_is_better = false}, NUMBER | VECTOR, root_mean_squared_error},
    {{"mean_absolute_error", .higher_is_better = false}, NUMBER | VECTOR, mean_absolute_error},
    {{"mean_absolute_percentage_error", .higher_is_better = false},
     NUMBER | VECTOR,
     mean_absolute_percentage_error},
    {{"root_mean_squared_percentage_error", .higher_is_better = false},
     NUMBER,
     root_mean_squared_percentage_error},
    {{"r2", .higher_is_better = true}, NUMBER | VECTOR, r2},
    {{"jaccard", .higher_is_better = true}, SET, jaccard},
    {{"mean_iou", .higher_is_better = true}, MASK, mean_iou},
    {{"accuracy", .higher_is_better = true}, MASK, pixel_accuracy},
    {{"loss", .higher_is_better = false}, BINARY | CATEGORY | NUMBER | VECTOR | SET | MASK | TEXT, NULL},
    {{"perplexity", .higher_is_better = false}, TEXT, perplexity},
    {{"token_accuracy", .higher_is_better = true}, TEXT, token_accuracy},
    {{"sequence_accuracy", .higher_is_better = true}, TEXT, row_accuracy},
    {{"bleu", .higher_is_better = true, .needs_generation = true}, TEXT, bleu},
    {{"rouge1", .higher_is_better = true, .needs_generation = true}, TEXT, rouge_1},
    {{"rouge2", .higher_is_better = true, .needs_generation = true}, TEXT, rouge_2},
    {{"rougeL", .higher_is_better = true, .needs_generation = true}, TEXT, rouge_l},
};

static bool belongs(size_t definition, et_metrics_kind kind) {
    return definitions[definition].kinds >> kind & 1;
}

et_status et_metrics_report(et_metrics *metrics, json_t *out, et_error *err) {
    bool defined = metrics->sums.rows && !metrics->sums.poisoned;
    for (size_t i = 0; i < ET_COUNT(definitions); i++) {
        if (!belongs(i, metrics->spec.kind) || !definitions[i].compute) continue;
        if (definitions[i].metric.needs_generation && !metrics->sums.generated.texts) continue;
        double value = defined ? definitions[i].compute(metrics) : NAN;
        if (json_object_set_new(out, definitions[i].metric.name,
                                isfinite(value) ? json_real(value) : json_null()))
            return et_fail_memory(err);
    }
    if (json_object_set_new(out, "rows", json_integer((json_int_t)metrics->sums.rows)))
        return et_fail_memory(err);
    return ET_OK;
}

et_status et_metric_find(const et_metric **out, et_metrics_kind kind, const char *name, et_error *err) {
    static const char *const kind_names[] = {"binary", "category", "number",          "vector or timeseries",
                                             "set",    "mask",     "sequence or text"};
    const char *wanted = strcmp(name, "accuracy_micro") == 0 ? "accuracy" : name;
    for (size_t i = 0; i < ET_COUNT(definitions); i++) {
        if (!belongs(i, kind) || strcmp(definitions[i].metric.name, wanted) != 0) continue;
        *out = &definitions[i].metric;
        return ET_OK;
    }
    et_error_set(err, "a %s output has no metric `%.100s`; the choices are", kind_names[kind], name);
    for (size_t i = 0, listed = 0; i < ET_COUNT(definitions); i++)
        if (belongs(i, kind))
            et_error_set(err, "%s%s %s", err->message, listed++ ? "," : "", definitions[i].metric.name);
    return ET_INVALID;
}

const et_metric *et_metric_default(et_metrics_kind kind) {
    size_t first = 0;
    while (first + 1 < ET_COUNT(definitions) && !belongs(first, kind)) first++;
    return &definitions[first].metric;
}
