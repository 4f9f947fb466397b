/* Time series: one in each cell, or windows that slide down a column and are read where they lie. */
#include "data/binding.h"
#include "data/fit.h"

#include <math.h>

enum {
    DEFAULT_LIMIT = 256,
    MOST_MEASURED = 1 << 24, /* values: beyond these, a sample of the rows gives the means and deviations */
    SHORTEST_PERIOD = 256
};

static const et_schema series_keys = {
    .keys =
        (const et_key[]){
            ET_TOKENIZER_KEY("space comma underscore"),
            {"fill_value", ET_KEY_TEXT, 0, "''",
             .help = "For `fill_with_const`: a series separated by spaces, or with windows one number. Empty "
                     "means padding."},
            {"timeseries_length_limit", ET_KEY_INT, ET_KEY_AUTO, "auto", 1, ET_LONGEST_SERIES,
             .help = "A longer series in a cell keeps its first steps. `auto` is 256, unless the training "
                     "rows all have one length."},
            {"padding_value", ET_KEY_REAL, 0, "0.0", -1e38, 1e38,
             .help = "What the model sees where a series has no value."},
            {"padding", ET_KEY_CHOICE, 0, "right", .choices = "left right",
             .help = "The side on which a short series in a cell is padded."},
            {"normalization", ET_KEY_CHOICE, ET_KEY_NULLABLE, "zscore", .choices = "zscore",
             .help = "Each channel has one mean and deviation for all steps."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE,
                    {"tokenizer timeseries_length_limit padding", "window_size!=0 horizon!=0"}),
};

const et_schema et_timeseries_input_preprocessing = {
    .name = "timeseries input preprocessing",
    .help = "How a column becomes a time series input.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("fill_with_const", "fill_with_const"),
                             {"window_size", ET_KEY_INT, 0, "0", 0, ET_LONGEST_SERIES,
                              .help = "Above 0, the column is one series, or a group its channels, and a row "
                                      "gets this many steps, ending with its own."},
                             {0}},
    .includes = ET_SCHEMAS(&series_keys),
    .ignored = "computed_fill_value",
};

const et_schema et_timeseries_output_preprocessing = {
    .name = "timeseries output preprocessing",
    .help = "How a column becomes a time series target.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("drop_row", "fill_with_const"),
                             {"horizon", ET_KEY_INT, 0, "0", 0, ET_LONGEST_SERIES,
                              .help = "Above 0, the column is one series, and a row's target is this many "
                                      "values after its own."},
                             {0}},
    .includes = ET_SCHEMAS(&series_keys),
    .ignored = "computed_fill_value",
    .idle = ET_IDLE({"padding", NULL}, {"padding_value", "missing_value_strategy!=fill_with_const"}),
};

/* ---- Fitting ---- */

static et_status fit_fill(const et_fitting *fitting, const et_series_view *series, et_error *err) {
    et_feature *feature = fitting->feature;
    const char *text = et_get_text(fitting->section, "fill_value");
    et_series_run values = {.length = et_parse_vector(text, NULL, 0)};
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        uint32_t row;
        ET_TRY(et_commonest_cell(fitting, &row, err));
        values = row == ET_NO_ROW ? (et_series_run){0} : et_series_in(series, row);
    } else if (values.length > 1 && !feature->slides && values.length % (size_t)feature->channels) {
        return et_config_fail(fitting->config, fitting->section, "fill_value", err,
                              "expected whole steps of %d numbers", feature->channels);
    } else if ((*text && !values.length) || (feature->slides && values.length > 1)) {
        return et_config_fail(fitting->config, fitting->section, "fill_value", err, "expected %s",
                              feature->slides ? "one number" : "numbers separated by spaces");
    } else {
        float *parsed;
        ET_NEW(&fitting->scratch->pool, parsed, values.length, err);
        et_parse_vector(text, parsed, values.length);
        values.floats = parsed;
    }
    double *fill;
    ET_NEW(fitting->pool, fill, values.length, err);
    for (size_t at = 0; at < values.length; at++) fill[at] = et_series_value(values, at);
    feature->fill = (et_reals){fill, (int)values.length};
    return ET_OK;
}

static bool has_series(const et_fitting *fitting, uint32_t row) {
    return fitting->cells->is_group || !et_cell_is_missing(fitting->column, row);
}

static void fit_lengths(const et_fitting *fitting, const et_series_view *series) {
    et_feature *feature = fitting->feature;
    const uint32_t *rows = fitting->rows.items;
    size_t channels = (size_t)feature->channels, shortest = SIZE_MAX, longest = 1, count = 0;
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        if (!has_series(fitting, rows[i])) continue;
        size_t steps = et_series_in(series, rows[i]).length / channels;
        shortest = ET_MIN(shortest, steps);
        longest = ET_MAX(longest, steps);
    }
    size_t limit = et_is_chosen(fitting->section, "timeseries_length_limit")
                       ? (size_t)et_get_int(fitting->section, "timeseries_length_limit")
                   : shortest == longest ? ET_LONGEST_SERIES
                                         : DEFAULT_LIMIT;
    if (longest >= limit) feature->length_limit = "its preprocessing.timeseries_length_limit";
    longest = ET_MIN(longest, limit);
    double total = 0;
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        if (!has_series(fitting, rows[i])) continue;
        total += (double)ET_MIN(et_series_in(series, rows[i]).length / channels, longest);
        count++;
    }
    feature->longest = (int)longest;
    feature->shortest = shortest >= longest || feature->is_output ? (int)longest : 1;
    feature->mean_length = fmax(count ? total / (double)count : 0, feature->shortest);
}

static et_status fit_scaling(const et_fitting *fitting, const et_series_view *series, et_error *err) {
    et_feature *feature = fitting->feature;
    size_t channels = (size_t)feature->channels, rows = fitting->rows.count;
    double *center, *spread, row_values = (feature->slides ? 1 : feature->mean_length) * (double)channels;
    et_moments *moments;
    ET_NEW(fitting->pool, center, channels, err);
    ET_NEW(fitting->pool, spread, channels, err);
    ET_NEW(&fitting->scratch->pool, moments, channels, err);
    size_t size = et_is_chosen(fitting->section, "normalization")
                      ? ET_MIN(rows, (size_t)(MOST_MEASURED / row_values) + 1)
                      : 0;
    for (size_t i = 0; i < size; i++) {
        uint32_t row = fitting->rows.items[size < rows ? et_sampled_place(i, size, rows) : i];
        et_series_run values = has_series(fitting, row) ? et_series_in(series, row) : (et_series_run){0};
        size_t count = ET_MIN(values.length, (size_t)feature->width);
        for (size_t channel = 0; channel < channels; channel++)
            for (size_t at = channel; at < count; at += channels)
                if (!isnan(et_series_value(values, at)))
                    et_moments_add(&moments[channel], et_series_value(values, at), 1);
    }
    for (size_t channel = 0; channel < channels; channel++) {
        double deviation = et_moments_deviation(&moments[channel]);
        center[channel] = et_moments_mean(&moments[channel]);
        spread[channel] = deviation > 1e-30 ? deviation : 1;
    }
    feature->center = (et_reals){center, feature->channels};
    feature->spread = (et_reals){spread, feature->channels};
    return ET_OK;
}

et_status et_fit_series(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    const json_t *section = fitting->section;
    feature->tokenizer = (et_tokenizer)et_get_choice(section, "tokenizer", ET_TOKENIZERS);
    feature->padding = et_get_real(section, "padding_value");
    feature->pads_left = feature->slides ? !feature->is_output : et_text_is(section, "padding", "left");
    et_series_view series;
    size_t channels = 0;
    ET_TRY(et_view_series(&series, fitting->scratch, feature, fitting->cells, err));
    if (series.singles && !feature->slides)
        return et_config_fail(fitting->config, section, NULL, err,
                              "column '%s' has one number in each row; set %s to take windows over it",
                              fitting->column->name, feature->is_output ? "horizon" : "window_size");
    ET_TRY(et_check_channels(feature, fitting->cells, &channels, err));
    feature->channels = (int)channels;
    feature->mean_length = feature->shortest = feature->longest;
    if (!feature->slides) fit_lengths(fitting, &series);
    if (channels > ET_LONGEST_SERIES || (size_t)feature->longest * channels > ET_MOST_SERIES_VALUES)
        return et_config_fail(fitting->config, section, NULL, err,
                              "%d steps of %zu channels are too many for a row", feature->longest, channels);
    feature->width = feature->longest * feature->channels;
    ET_TRY(fit_scaling(fitting, &series, err));
    return fit_fill(fitting, &series, err);
}

/* ---- Binding ---- */

/* The channels' means and scales are repeated, so that a row is normalised by whole vectors. */
static et_status bind_scaling(et_binding *bound, et_shelf *shelf, et_error *err) {
    const et_feature *feature = bound->feature;
    size_t channels = (size_t)feature->channels, steps = SHORTEST_PERIOD / channels / 16 * 16 + 16;
    float *center, *scale;
    bound->period = ET_MIN(steps, (size_t)feature->longest) * channels;
    ET_NEW(&shelf->pool, center, bound->period, err);
    ET_NEW(&shelf->pool, scale, bound->period, err);
    for (size_t i = 0; i < bound->period; i++) {
        center[i] = (float)feature->center.items[i % channels];
        scale[i] = (float)(1 / feature->spread.items[i % channels]);
    }
    bound->center = center;
    bound->scale = scale;
    return ET_OK;
}

static et_status check_lengths(const et_binding *bound, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    size_t longest = 0, width = (size_t)feature->width;
    for (uint32_t row = 0; row < table->rows; row++) {
        if (et_bound_is_missing(bound, row)) continue;
        size_t length = et_series_in(&bound->series, row).length;
        if (feature->is_output && length < width)
            return et_cell_fail(table, bound->cells.columns[0], row, err,
                                "this target has %zu values and the model predicts %zu; give them all one "
                                "length, or lower the feature's preprocessing.timeseries_length_limit",
                                length, width);
        longest = ET_MAX(longest, length);
    }
    if (longest > width)
        et_notice(notices,
                  "%s: '%s' has series of up to %zu values; only the first %zu are used, which is %s",
                  table->path, feature->name, longest, width, et_length_reason(feature));
    return ET_OK;
}

et_status et_bind_series(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    size_t channels = (size_t)feature->channels;
    if (feature->slides && !feature->is_output && table->rows < (uint32_t)feature->longest)
        et_notice(notices,
                  "warning: %s has %u rows, and '%s' looks back over %d; put the earlier rows above them",
                  table->path, table->rows, feature->name, feature->longest);
    ET_TRY(et_view_series(&bound->series, shelf, feature, &bound->cells, err));
    if (!feature->flattens) ET_TRY(et_check_channels(feature, &bound->cells, &channels, err));
    if (feature->slides)
        bound->numbers = bound->series.singles; /* which a neighbour's value may then replace */
    else
        ET_TRY(check_lengths(bound, notices, err));
    return bind_scaling(bound, shelf, err);
}

/* Whole steps, at most `longest`. A window's values may be NaN, and so may a group's. */
static et_series_run run_at(const et_binding *bound, uint32_t row) {
    const et_feature *feature = bound->feature;
    size_t longest = (size_t)feature->longest, channels = (size_t)feature->channels, next = (size_t)row + 1;
    if (feature->slides) {
        size_t steps = ET_MIN(longest, feature->is_output ? bound->cells.table->rows - next : next);
        size_t first = feature->is_output ? next : next - steps;
        return bound->numbers ? (et_series_run){steps, .doubles = bound->numbers + first}
                              : (et_series_run){steps * channels,
                                                .floats = bound->series.vectors.floats + first * channels};
    }
    row = et_stand_in(bound, row);
    et_series_run values = et_bound_is_missing(bound, row)
                               ? (et_series_run){(size_t)feature->fill.count, .doubles = feature->fill.items}
                               : et_series_in(&bound->series, row);
    values.length = ET_MIN(values.length / channels, longest) * channels;
    return values;
}

uint32_t et_series_length(const et_binding *bound, uint32_t row) {
    const et_feature *feature = bound->feature;
    return (uint32_t)ET_MAX(run_at(bound, row).length / (size_t)feature->channels, (size_t)feature->shortest);
}

bool et_series_is_cut(const et_binding *bound, uint32_t row) {
    row = et_stand_in(bound, row);
    return !bound->feature->slides && !et_bound_is_missing(bound, row) &&
           et_series_in(&bound->series, row).length > (size_t)bound->feature->width;
}

/* What a missing value becomes, normalised. */
static double gap_of(const et_feature *feature, size_t channel) {
    return feature->fill.count == 1 && feature->fill.items
               ? (feature->fill.items[0] - feature->center.items[channel]) / feature->spread.items[channel]
               : feature->padding;
}

static void normalise_doubles(const et_feature *feature, et_series_run values, float *out) {
    size_t channels = (size_t)feature->channels;
    for (size_t channel = 0; channel < channels; channel++) {
        double center = feature->center.items[channel], scale = 1 / feature->spread.items[channel];
#pragma omp simd
        for (size_t i = channel; i < values.length; i += channels)
            out[i] = (float)((values.doubles[i] - center) * scale);
    }
}

static void normalise(const et_binding *bound, et_series_run values, float *out) {
    const float *center = bound->center, *scale = bound->scale;
    for (size_t at = 0; at < values.length; at += bound->period) {
        size_t count = ET_MIN(bound->period, values.length - at);
        size_t floats = values.floats ? count : 0, bytes = values.bytes ? count : 0;
#pragma omp simd
        for (size_t i = 0; i < floats; i++) out[at + i] = (values.floats[at + i] - center[i]) * scale[i];
#pragma omp simd
        for (size_t i = 0; i < bytes; i++) out[at + i] = ((float)values.bytes[at + i] - center[i]) * scale[i];
    }
}

void et_series_steps(const et_binding *bound, uint32_t row, size_t steps, float *out) {
    const et_feature *feature = bound->feature;
    et_series_run values = run_at(bound, row);
    size_t channels = (size_t)feature->channels, spare = steps * channels - values.length;
    float *padding = feature->pads_left ? out : out + values.length;
    for (size_t i = 0; i < spare; i++) padding[i] = (float)feature->padding;
    out += feature->pads_left ? spare : 0;
    if (values.doubles)
        normalise_doubles(feature, values, out);
    else
        normalise(bound, values, out);
    for (size_t i = 0; !bound->cells.complete && i < values.length; i++)
        if (isnan(out[i])) out[i] = (float)gap_of(feature, i % channels);
}

void et_series_values(const et_binding *bound, uint32_t row, float *out) {
    et_series_steps(bound, row, (size_t)bound->feature->longest, out);
}

void et_series_targets(const et_binding *bound, uint32_t row, double *out) {
    const et_feature *feature = bound->feature;
    et_series_run values = run_at(bound, row);
    size_t first = feature->pads_left ? (size_t)feature->width - values.length : 0;
    for (size_t i = 0; i < (size_t)feature->width; i++) {
        bool padded = i < first || i - first >= values.length;
        out[i] = padded ? NAN : et_series_value(values, i - first);
        if (!isnan(out[i])) continue;
        size_t channel = i % (size_t)feature->channels;
        out[i] = (padded ? feature->padding : gap_of(feature, channel)) * feature->spread.items[channel] +
                 feature->center.items[channel];
    }
}
