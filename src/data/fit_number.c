/* Number features: fill values, outliers, normalisation and bins. */
#include "data/fit.h"
#include "data/sort.h"

#include <math.h>
#include <string.h>

#define STRATEGIES "fill_with_const fill_with_mean " ET_COMMON_STRATEGIES

static const et_schema number_keys = {
    .keys =
        (const et_key[]){
            {"fill_value", ET_KEY_REAL, 0, "0.0", -1e38, 1e38, .help = "The value for `fill_with_const`."},
            {"normalization", ET_KEY_CHOICE, ET_KEY_NULLABLE, "zscore",
             .choices = "zscore minmax log1p iq quantile",
             .help = "`quantile` maps each value's rank to a standard normal score. Predictions are mapped "
                     "back."},
            {"outlier_strategy", ET_KEY_CHOICE, ET_KEY_NULLABLE, .choices = STRATEGIES,
             .help = "Treats outliers as missing values under this strategy."},
            {"outlier_threshold", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "3.0", 0, 1e6,
             .help = "An outlier is further from the mean than this many standard deviations."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE, {"outlier_threshold", "outlier_strategy=null"}),
};

const et_schema et_number_input_preprocessing = {
    .name = "number input preprocessing",
    .help = "How a column becomes a number input.",
    .keys =
        (const et_key[]){
            {"missing_value_strategy", ET_KEY_CHOICE, 0, "learn", .choices = "learn " STRATEGIES,
             .help = "`learn` tells the model that the value is missing or, if no training row lacked it, "
                     "fills in the median."},
            {0},
        },
    .includes = (const et_schema *const[]){&number_keys, NULL},
    .ignored = "computed_fill_value computed_outlier_fill_value",
};

const et_schema et_number_output_preprocessing = {
    .name = "number output preprocessing",
    .help = "How a column becomes a number target.",
    .keys =
        (const et_key[]){
            {"missing_value_strategy", ET_KEY_CHOICE, 0, "drop_row", .choices = STRATEGIES,
             .help = "What becomes of a missing target."},
            {0},
        },
    .includes = (const et_schema *const[]){&number_keys, NULL},
    .ignored = "computed_fill_value computed_outlier_fill_value",
};

enum {
    MOST_KNOTS = 256,
    MOST_SORTED = 1 << 17 /* of more training rows, a sample of this size gives the quantiles and the mode */
};

typedef struct {
    et_moments moments; /* of every training row, like the next two */
    size_t missing, outliers;
    double *values; /* of the sampled rows, with room for one for each of them and the two extremes */
    size_t count, sampled_missing, sampled_outliers;
} sample;

static bool is_outlier(const et_feature *feature, double value) {
    return value < feature->lowest || value > feature->highest;
}

static et_status collect(const et_fitting *fitting, sample *out, et_error *err) {
    const double *numbers;
    ET_TRY(et_table_numbers(fitting->table, fitting->column, &numbers, err));
    et_rows rows = fitting->rows;
    sample data = {0};
    for (uint32_t i = 0; i < rows.count; i++) {
        double value = numbers[rows.items[i]];
        if (isnan(value))
            data.missing++;
        else if (is_outlier(fitting->feature, value))
            data.outliers++;
        else
            et_moments_add(&data.moments, value, 1);
    }
    size_t size = ET_MIN(rows.count, MOST_SORTED);
    ET_NEW(&fitting->scratch->pool, data.values, size + 2, err);
    for (size_t i = 0; i < size; i++) {
        double value = numbers[rows.items[size < rows.count ? et_sampled_place(i, size, rows.count) : i]];
        if (isnan(value))
            data.sampled_missing++;
        else if (is_outlier(fitting->feature, value))
            data.sampled_outliers++;
        else
            data.values[data.count++] = value;
    }
    if (size < rows.count && data.moments.count > 0) {
        data.values[data.count++] = data.moments.least;
        data.values[data.count++] = data.moments.greatest;
    }
    *out = data;
    return ET_OK;
}

/* From here on, samples are sorted. */

static double quantile_of(sample data, double share) {
    if (!data.count) return 0;
    double place = share * (double)(data.count - 1);
    size_t below = (size_t)place, above = ET_MIN(below + 1, data.count - 1);
    return data.values[below] + (place - (double)below) * (data.values[above] - data.values[below]);
}

static size_t end_of_run(sample data, size_t start) {
    size_t end = start + 1;
    while (end < data.count && data.values[end] == data.values[start]) end++;
    return end;
}

static double mode_of(sample data) {
    double mode = 0;
    for (size_t start = 0, end, longest = 0; start < data.count; start = end) {
        end = end_of_run(data, start);
        if (end - start <= longest) continue;
        longest = end - start;
        mode = data.values[start];
    }
    return mode;
}

static size_t remove_repeats(double *values, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || values[i] > values[kept - 1]) values[kept++] = values[i];
    return kept;
}

static double choose_fill(const json_t *section, const char *key, sample data) {
    if (et_text_is(section, key, "fill_with_const")) return et_get_real(section, "fill_value");
    if (et_text_is(section, key, "fill_with_mean")) return et_moments_mean(&data.moments);
    return et_text_is(section, key, "fill_with_mode") ? mode_of(data) : quantile_of(data, 0.5);
}

static void insert_copies(sample *data, double value, size_t all_copies, size_t copies) {
    et_moments_add(&data->moments, value, (double)all_copies);
    size_t place = 0;
    while (copies && place < data->count && data->values[place] < value) place++;
    memmove(data->values + place + copies, data->values + place, (data->count - place) * sizeof(double));
    for (size_t i = 0; i < copies; i++) data->values[place + i] = value;
    data->count += copies;
}

/* The inverse of the standard normal distribution. Newton's steps from 0 approach it from one side. */
static double normal_score(double share) {
    double score = 0;
    for (int i = 0; i < 100; i++) {
        double step = (erfc(-score / M_SQRT2) / 2 - share) * sqrt(2 * M_PI) * exp(score * score / 2);
        score -= step;
        if (fabs(step) < 1e-9) break;
    }
    return score;
}

static et_status fit_quantiles(et_feature *feature, sample data, et_pool *pool, et_error *err) {
    double knots[MOST_KNOTS], scores[MOST_KNOTS];
    size_t distinct = 0, count = 0, next_rank = 0;
    for (size_t start = 0; start < data.count; start = end_of_run(data, start)) distinct++;
    for (size_t start = 0, end, step = 0; start < data.count; start = end) {
        end = end_of_run(data, start);
        if (distinct > MOST_KNOTS && end <= next_rank) continue;
        while (next_rank < end && step < MOST_KNOTS) next_rank = ++step * (data.count - 1) / (MOST_KNOTS - 1);
        knots[count] = data.values[start];
        scores[count++] = normal_score((double)(start + end) / 2 / (double)data.count);
    }
    if (count < 2) {
        /* Every value scores 0. */
        knots[0] = data.count ? data.values[0] : 0;
        scores[0] = 0;
        count = 1;
    }
    ET_TRY(et_keep_reals(&feature->knots, knots, count, pool, err));
    return et_keep_reals(&feature->scores, scores, count, pool, err);
}

static et_status keep_value(et_reals *out, double value, et_pool *pool, et_error *err) {
    return et_keep_reals(out, &value, 1, pool, err);
}

static et_status fit_scaling(const et_fitting *fitting, sample data, et_error *err) {
    et_feature *feature = fitting->feature;
    const json_t *section = fitting->section;
    double center = 0, spread = 1;
    if (et_text_is(section, "normalization", "zscore")) {
        center = et_moments_mean(&data.moments);
        spread = et_moments_deviation(&data.moments);
    } else if (et_text_is(section, "normalization", "minmax")) {
        center = data.moments.least;
        spread = data.moments.greatest - center;
    } else if (et_text_is(section, "normalization", "iq")) {
        center = quantile_of(data, 0.5);
        spread = quantile_of(data, 0.75) - quantile_of(data, 0.25);
    } else if (et_text_is(section, "normalization", "log1p")) {
        feature->scaling = ET_SCALING_LOG1P;
    } else if (et_text_is(section, "normalization", "quantile")) {
        feature->scaling = ET_SCALING_QUANTILE;
        ET_TRY(fit_quantiles(feature, data, fitting->pool, err));
    }
    ET_TRY(keep_value(&feature->center, center, fitting->pool, err));
    return keep_value(&feature->spread, spread > 0 ? spread : 1, fitting->pool, err);
}

/* Writes the values at `steps` + 1 evenly spaced ranks, without repeats, and returns how many there are. */
static size_t pick_evenly(sample data, size_t steps, double *out) {
    for (size_t i = 0; i <= steps; i++) out[i] = data.values[(i * (data.count - 1) + steps / 2) / steps];
    return remove_repeats(out, steps + 1);
}

/* Uses up the sample. */
static et_status fit_bins(et_feature *feature, sample data, size_t bins, et_pool *pool, et_error *err) {
    double *edges;
    ET_NEW(pool, edges, bins + 3, err);
    size_t count = data.count ? pick_evenly(data, bins, edges) : 1;
    data.count = remove_repeats(data.values, data.count);
    if (data.count && data.count <= bins + 1) {
        count = data.count;
        memcpy(edges, data.values, count * sizeof *edges);
    } else if (data.count && count <= bins) {
        /* Ties swallowed some quantiles. Both picks hold the two ends, so the merged edges fit. */
        count += pick_evenly(data, bins + 2 - count, edges + count);
        ET_TRY(et_sort(edges, NULL, count, err));
        count = remove_repeats(edges, count);
    }
    if (count == 1) edges[count++] = edges[0] + fmax(1, fabs(edges[0]));
    feature->edges = (et_reals){edges, (int)count};
    feature->bins = (int)count - 1;
    return ET_OK;
}

et_status et_fit_outlier_bounds(const et_fitting *fitting, et_error *err) {
    sample data;
    ET_TRY(collect(fitting, &data, err));
    double mean = et_moments_mean(&data.moments), deviation = et_moments_deviation(&data.moments);
    double reach = et_get_real(fitting->section, "outlier_threshold") * (deviation > 0 ? deviation : 1);
    fitting->feature->lowest = mean - reach;
    fitting->feature->highest = mean + reach;
    return ET_OK;
}

et_status et_fit_number(const et_fitting *fitting, int most_bins, et_error *err) {
    et_feature *feature = fitting->feature;
    sample data;
    ET_TRY(collect(fitting, &data, err));
    ET_TRY(et_sort(data.values, NULL, data.count, err));
    double fill = choose_fill(fitting->section, "missing_value_strategy", data);
    feature->outlier_fill = choose_fill(fitting->section, "outlier_strategy", data);
    if (et_text_is(fitting->section, "normalization", "log1p") &&
        et_get_real(fitting->section, "fill_value") <= -1)
        return et_config_fail(fitting->config, fitting->section, "fill_value", err,
                              "log1p needs a value above -1");
    ET_TRY(keep_value(&feature->fill, fill, fitting->pool, err));
    if (feature->missing == ET_GAP_LEARN && !data.missing) feature->missing = ET_GAP_FILL;
    /* Constants count as values. Cells taken from neighbours do not, since those may be held-out rows. */
    if (feature->missing == ET_GAP_FILL) insert_copies(&data, fill, data.missing, data.sampled_missing);
    if (feature->outlier == ET_GAP_FILL)
        insert_copies(&data, feature->outlier_fill, data.outliers, data.sampled_outliers);
    ET_TRY(fit_scaling(fitting, data, err));
    return most_bins > 0 ? fit_bins(feature, data, (size_t)most_bins, fitting->pool, err) : ET_OK;
}
