/* Boosted stumps fit the figure's ranks as a sum of one function of each parameter. A parameter's share is
 * the variance that its stumps remove. Each stump must remove more than chance would, so noise explains
 * nothing. */
#include "tune/importance.h"

#include "base/json.h"
#include "base/pool.h"
#include "config/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_STUMPS = 200,
    LEVELS =
        16 /* of a number's quantiles or of other values; one more stands for a parameter that is absent */
};

typedef struct {
    const char *name;
    unsigned char *levels; /* [trials] */
    bool is_ordered;
    double gain;
} factor;

typedef struct {
    et_pool pool;
    const json_t **params;
    size_t *brackets;
    double *residuals, *sorted;
    size_t count;
    factor *factors;
    size_t factor_count;
} fit;

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static size_t count_below(const double *sorted, size_t count, double value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Values beyond the first few share the last level. */
static unsigned char level_among(const json_t **seen, size_t *count, const json_t *value) {
    size_t level = 0;
    while (level < *count && !json_equal(seen[level], value)) level++;
    if (level == *count && level < LEVELS - 1) seen[(*count)++] = value;
    return (unsigned char)level;
}

static void find_levels(fit *f, factor *parameter) {
    size_t numbers = 0, kinds = 0;
    parameter->is_ordered = true;
    for (size_t i = 0; i < f->count; i++) {
        const json_t *value = et_get(f->params[i], parameter->name);
        if (json_is_number(value)) f->sorted[numbers++] = json_number_value(value);
        parameter->is_ordered &= !value || json_is_number(value);
    }
    qsort(f->sorted, numbers, sizeof *f->sorted, compare_numbers);
    const json_t *seen[LEVELS];
    for (size_t i = 0; i < f->count; i++) {
        const json_t *value = et_get(f->params[i], parameter->name);
        if (!value)
            parameter->levels[i] = LEVELS;
        else if (parameter->is_ordered)
            parameter->levels[i] = (unsigned char)(count_below(f->sorted, numbers, json_number_value(value)) *
                                                   LEVELS / ET_MAX(numbers, 1));
        else
            parameter->levels[i] = level_among(seen, &kinds, value);
    }
}

static et_status add_factors(fit *f, json_t *names, et_error *err) {
    ET_NEW(&f->pool, f->factors, json_object_size(names), err);
    const char *name;
    json_t *value;
    json_object_foreach(names, name, value) {
        factor *parameter = &f->factors[f->factor_count++];
        parameter->name = name;
        ET_NEW(&f->pool, parameter->levels, f->count, err);
        find_levels(f, parameter);
    }
    return ET_OK;
}

/* A bracket that starts with more epochs scores better, which is no parameter's doing. */
static et_status centre_brackets(fit *f, size_t most, et_error *err) {
    double *sums, *counts;
    ET_NEW(&f->pool, sums, most, err);
    ET_NEW(&f->pool, counts, most, err);
    for (size_t i = 0; i < f->count; i++) {
        sums[f->brackets[i]] += f->residuals[i];
        counts[f->brackets[i]]++;
    }
    for (size_t i = 0; i < f->count; i++) f->residuals[i] -= sums[f->brackets[i]] / counts[f->brackets[i]];
    return ET_OK;
}

/* The residuals start as ranks about their mean, so that one wild score does not decide everything. */
static et_status gather(fit *f, const json_t *trials, const char *figure, json_t *names, et_error *err) {
    ET_NEW(&f->pool, f->params, json_array_size(trials), err);
    ET_NEW(&f->pool, f->brackets, json_array_size(trials), err);
    ET_NEW(&f->pool, f->residuals, json_array_size(trials), err);
    ET_NEW(&f->pool, f->sorted, json_array_size(trials), err);
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        json_t *params = json_object_get(trial, "params");
        if (!json_is_number(et_get(trial, figure)) || !json_is_object(params)) continue;
        if (json_object_update(names, params) != 0) return et_fail_memory(err);
        f->params[f->count] = params;
        if (strcmp(figure, "score") == 0)
            f->brackets[f->count] = (size_t)et_get_int(trial, "bracket") % json_array_size(trials);
        f->sorted[f->count] = f->residuals[f->count] = et_get_real(trial, figure);
        f->count++;
    }
    qsort(f->sorted, f->count, sizeof *f->sorted, compare_numbers);
    for (size_t i = 0; i < f->count; i++)
        f->residuals[i] = (double)count_below(f->sorted, f->count, f->residuals[i]) +
                          (double)count_below(f->sorted, f->count, nextafter(f->residuals[i], INFINITY)) -
                          (double)f->count;
    ET_TRY(centre_brackets(f, json_array_size(trials), err));
    return add_factors(f, names, err);
}

/* Parts the trials in which a parameter applies into those at the levels from `first` to `last`, and the
 * rest. */
typedef struct {
    factor *parameter;
    int first, last;
    double inside, outside; /* what to take from each side's residuals */
    double gain;
} stump;

static void find_stump(const fit *f, factor *parameter, stump *best) {
    double sums[LEVELS + 1] = {0}, counts[LEVELS + 1] = {0}, all_sum = 0, all = 0, sum = 0, count = 0;
    for (size_t i = 0; i < f->count; i++) {
        sums[parameter->levels[i]] += f->residuals[i];
        counts[parameter->levels[i]]++;
    }
    for (int level = 0; level < LEVELS; level++) {
        all_sum += sums[level];
        all += counts[level];
    }
    for (int level = 0; level < LEVELS; level++) {
        sum = sums[level] + (parameter->is_ordered ? sum : 0);
        count = counts[level] + (parameter->is_ordered ? count : 0);
        if (count == 0 || count == all) continue;
        double inside = sum / count - all_sum / all,
               outside = (all_sum - sum) / (all - count) - all_sum / all;
        double gain = count * inside * inside + (all - count) * outside * outside;
        if (gain > best->gain)
            *best = (stump){parameter, parameter->is_ordered ? 0 : level, level, inside, outside, gain};
    }
}

static double sum_of_squares(const fit *f) {
    double sum = 0;
    for (size_t i = 0; i < f->count; i++) sum += f->residuals[i] * f->residuals[i];
    return sum;
}

/* Half steps share the credit between parameters that go together. */
static void boost(fit *f) {
    const double step = 0.5, chance = 4 + 2 * log(1 + (double)f->factor_count);
    for (int round = 0; round < MOST_STUMPS; round++) {
        stump best = {.gain = -expm1(-chance / (double)f->count) * sum_of_squares(f)};
        for (size_t p = 0; p < f->factor_count; p++) find_stump(f, &f->factors[p], &best);
        if (!best.parameter) return;
        best.parameter->gain += step * (2 - step) * best.gain;
        for (size_t i = 0; i < f->count; i++) {
            int level = best.parameter->levels[i];
            if (level < LEVELS)
                f->residuals[i] -=
                    step * (level >= best.first && level <= best.last ? best.inside : best.outside);
        }
    }
}

static et_status explain(fit *f, json_t *shares, et_error *err) {
    double total = sum_of_squares(f);
    if (f->count < 4 + 2 * f->factor_count || total == 0) return ET_OK;
    boost(f);
    for (size_t left = f->factor_count; left > 0; left--) {
        factor *largest = f->factors;
        for (size_t p = 1; p < f->factor_count; p++)
            if (f->factors[p].gain > largest->gain) largest = &f->factors[p];
        ET_TRY(et_json_set(shares, largest->name, json_real(largest->gain / total), err));
        largest->gain = -1;
    }
    return ET_OK;
}

et_status et_importance(json_t **out, const json_t *trials, const char *figure, et_error *err) {
    fit f = {0};
    json_t *names = json_object(), *shares = json_object();
    et_status status = names && shares ? gather(&f, trials, figure, names, err) : et_fail_memory(err);
    if (status == ET_OK) status = explain(&f, shares, err);
    *out = status == ET_OK ? json_incref(shares) : NULL;
    json_decref(shares);
    json_decref(names);
    et_pool_free(&f.pool);
    return status;
}
