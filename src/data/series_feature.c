/* Time series: one in each cell, or windows that slide down a column and are read where they lie. */
#include "data/binding.h"
#include "data/fit.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const et_schema series_keys = {
    .keys =
        (const et_key[]){
            ET_TOKENIZER_KEY("space comma underscore"),
            {"fill_value", ET_KEY_TEXT, 0, "''",
             .help = "For `fill_with_const`: a series separated by spaces, or with windows one number. Empty "
                     "means padding."},
            {"timeseries_length_limit", ET_KEY_INT, 0, "256", 1, ET_LONGEST_SERIES,
             .help = "A longer series in a cell keeps its start."},
            {"padding_value", ET_KEY_REAL, 0, "0.0", -1e38, 1e38,
             .help = "What the model sees where a series has no value."},
            {"padding", ET_KEY_CHOICE, 0, "right", .choices = "left right",
             .help = "The side on which a short series in a cell is padded."},
            {"normalization", ET_KEY_CHOICE, ET_KEY_NULLABLE, "zscore", .choices = "zscore",
             .help = "One mean and deviation serve every step."},
            {0},
        },
};

const et_schema et_timeseries_input_preprocessing = {
    .name = "timeseries input preprocessing",
    .help = "How a column becomes a time series input.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("fill_with_const", "fill_with_const"),
                             {"window_size", ET_KEY_INT, 0, "0", 0, ET_LONGEST_SERIES,
                              .help = "Above 0, the column is one series, and a row gets this many values, "
                                      "ending with its own."},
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
};

/* ---- Series in cells ---- */

typedef struct {
    const et_cells *cells;
    et_levels levels;
    et_tokenizer tokenizer;
} series_column;

static et_status parse_cell(const series_column *of, uint32_t level, et_tokens *tokens, et_text *values,
                            et_error *err) {
    const et_column *column = of->cells->columns[0];
    const char *text = of->levels.missing[level] ? "" : et_level_text(&of->levels, level);
    et_tokens_start(tokens, text, *text && column->flags & ET_COLUMN_LISTS);
    for (values->length = 0; et_tokens_next(tokens);) {
        double value;
        if (!et_parse_number((et_span){tokens->token.data, tokens->token.length}, '.', &value) ||
            fabs(value) > FLT_MAX)
            return et_cell_fail(of->cells->table, column, et_first_row_of(&of->levels, level), err,
                                "'%.60s' is not a number to compute with; correct it, or set the feature's "
                                "preprocessing.tokenizer to what separates the numbers",
                                tokens->token.data);
        et_text_append(values, (const char *)&(float){(float)value}, sizeof(float));
    }
    return tokens->token.failed || values->failed ? et_fail_memory(err) : ET_OK;
}

static et_status write_series(const void *user, et_outlet *outlet, et_error *err) {
    const series_column *of = user;
    et_tokens tokens = {.tokenizer = of->tokenizer};
    et_text values = {0};
    et_status status = ET_OK;
    for (uint32_t level = 0; level < of->levels.count && status == ET_OK; level++) {
        status = parse_cell(of, level, &tokens, &values, err);
        et_outlet_put(outlet, &(uint32_t){(uint32_t)(values.length / sizeof(float))}, sizeof(uint32_t));
        et_outlet_put(outlet, values.data, values.length);
    }
    et_text_free(&tokens.token);
    et_text_free(&values);
    return status;
}

/* The reader takes "10 200 300" for one number with thousands marks. To a series it is three. */
static bool has_separators(const et_column *numbers, et_tokenizer tokenizer) {
    const et_levels *spelt = &numbers->levels;
    for (uint32_t level = 0; level < spelt->count; level++)
        if (!spelt->missing[level] &&
            strchr(et_level_text(spelt, level), tokenizer == ET_BY_COMMA ? ',' : ' '))
            return true;
    return false;
}

static et_status view_series(et_series *out, et_shelf *shelf, const et_feature *feature,
                             const et_cells *cells, et_error *err) {
    const et_column *column = cells->columns[0];
    *out = (et_series){0};
    if (cells->is_group || (et_holds_arrays(column) && !column->offsets))
        return et_view_vectors(&out->vectors, shelf, cells, 0, err);
    if (column->kind == ET_COLUMN_NUMBERS && !has_separators(column, feature->tokenizer)) {
        for (uint32_t row = 0; row < cells->table->rows; row++)
            if (!et_cell_is_missing(column, row)) out->singles = column->numbers;
        return out->singles ? et_table_numbers(cells->table, column, &out->singles, err) : ET_OK;
    }
    if (column->floats && !(column->flags & ET_COLUMN_OUT_OF_RANGE) &&
        (feature->tokenizer == ET_BY_SPACE || column->flags & ET_COLUMN_LISTS)) {
        *out = (et_series){{column->width, .floats = column->floats}, .offsets = column->offsets};
        return ET_OK;
    }
    series_column text = {cells, .tokenizer = feature->tokenizer};
    ET_TRY(et_view_levels(&text.levels, shelf, cells->table, column, err));
    out->codes = text.levels.codes;
    et_derivation how = {"series", et_hash_column(cells->table, column) << 8 | feature->tokenizer,
                         .write = write_series, .user = &text};
    return et_view_records(&out->records, shelf, cells->table, how, err);
}

/* One of the three arrays holds the values. */
typedef struct {
    size_t length;
    const float *floats;
    const double *doubles;
    const uint8_t *bytes;
} run;

static double step_of(run values, size_t step) {
    if (values.floats) return values.floats[step];
    return values.doubles ? values.doubles[step] : values.bytes ? values.bytes[step] : NAN;
}

/* Of a cell that is not missing. */
static run cell_at(const et_series *series, uint32_t row) {
    et_vectors vectors = series->vectors;
    run values = {.length = vectors.width};
    if (series->codes)
        values.floats = et_record(&series->records, series->codes[row], &values.length);
    else if (series->singles)
        values = (run){1, .doubles = series->singles + row};
    else if (vectors.bytes)
        values.bytes = vectors.bytes + (size_t)row * vectors.width;
    else if (!vectors.width && series->offsets)
        values = (run){series->offsets[row + 1] - series->offsets[row],
                       .floats = vectors.floats + series->offsets[row]};
    else if (vectors.floats)
        values.floats = vectors.floats + (size_t)row * vectors.width;
    return values;
}

/* ---- Fitting ---- */

static et_status fit_fill(const et_fitting *fitting, const et_series *series, et_error *err) {
    et_feature *feature = fitting->feature;
    const char *text = et_get_text(fitting->section, "fill_value");
    run values = {.length = et_parse_vector(text, NULL, 0)};
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        uint32_t row;
        ET_TRY(et_commonest_cell(fitting, &row, err));
        values = row == ET_NO_ROW ? (run){0} : cell_at(series, row);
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
    for (size_t step = 0; step < values.length; step++) fill[step] = step_of(values, step);
    feature->fill = (et_reals){fill, (int)values.length};
    return ET_OK;
}

et_status et_fit_series(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    const json_t *section = fitting->section;
    feature->tokenizer = (et_tokenizer)et_get_choice(section, "tokenizer", ET_TOKENIZERS);
    feature->padding = et_get_real(section, "padding_value");
    feature->pads_left = feature->slides ? !feature->is_output : et_text_is(section, "padding", "left");
    et_series series = {0};
    if (feature->slides)
        ET_TRY(et_table_numbers(fitting->table, fitting->column, &series.singles, err));
    else
        ET_TRY(view_series(&series, fitting->scratch, feature, fitting->cells, err));
    if (series.singles && !feature->slides)
        return et_config_fail(fitting->config, section, NULL, err,
                              "column '%s' has one number in each row; set %s to take windows over it",
                              fitting->column->name, feature->is_output ? "horizon" : "window_size");
    size_t limit = (size_t)et_get_int(section, "timeseries_length_limit"), longest = 1;
    et_moments moments = {0};
    for (const uint32_t *row = fitting->rows.items; row < fitting->rows.items + fitting->rows.count; row++) {
        if (!fitting->cells->is_group && et_cell_is_missing(fitting->column, *row)) continue;
        run values = cell_at(&series, *row);
        longest = ET_MAX(longest, values.length);
        for (size_t step = 0; step < ET_MIN(values.length, limit); step++)
            if (!isnan(step_of(values, step))) et_moments_add(&moments, step_of(values, step), 1);
    }
    if (!feature->slides) feature->width = (int)ET_MIN(longest, limit);
    bool scales = et_is_chosen(section, "normalization");
    double center = scales ? et_moments_mean(&moments) : 0,
           spread = scales ? et_moments_deviation(&moments) : 1;
    ET_TRY(et_keep_reals(&feature->center, &center, 1, fitting->pool, err));
    ET_TRY(et_keep_reals(&feature->spread, &(double){spread > 1e-30 ? spread : 1}, 1, fitting->pool, err));
    return fit_fill(fitting, &series, err);
}

/* ---- Binding ---- */

et_status et_bind_series(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    const et_column *column = bound->cells.columns[0];
    if (feature->slides && !feature->is_output && table->rows < (uint32_t)feature->width)
        et_notice(notices,
                  "warning: %s has %u rows, and '%s' looks back over %d; put the earlier rows above them",
                  table->path, table->rows, feature->name, feature->width);
    if (feature->slides) return et_table_numbers(table, column, &bound->numbers, err);
    ET_TRY(view_series(&bound->series, shelf, feature, &bound->cells, err));
    size_t longest = 0, width = (size_t)feature->width;
    for (uint32_t row = 0; row < table->rows; row++) {
        if (et_bound_is_missing(bound, row)) continue;
        size_t length = cell_at(&bound->series, row).length;
        if (feature->is_output && length < width)
            return et_cell_fail(table, column, row, err,
                                "this target has %zu values and the model predicts %zu; give them all one "
                                "length, or lower the feature's preprocessing.timeseries_length_limit",
                                length, width);
        longest = ET_MAX(longest, length);
    }
    if (longest > width)
        et_notice(
            notices,
            "%s: '%s' has series of up to %zu values; only the first %zu are used, which is the longest "
            "in training or else its preprocessing.timeseries_length_limit",
            table->path, feature->name, longest, width);
    return ET_OK;
}

/* At most `width` values. A window's may be NaN, and so may a group's. */
static run run_at(const et_binding *bound, uint32_t row) {
    const et_feature *feature = bound->feature;
    size_t width = (size_t)feature->width, next = (size_t)row + 1;
    if (feature->slides && feature->is_output)
        return (run){ET_MIN(width, bound->cells.table->rows - next), .doubles = bound->numbers + next};
    if (feature->slides)
        return (run){ET_MIN(width, next), .doubles = bound->numbers + next - ET_MIN(width, next)};
    row = et_stand_in(bound, row);
    run values = et_bound_is_missing(bound, row)
                     ? (run){(size_t)feature->fill.count, .doubles = feature->fill.items}
                     : cell_at(&bound->series, row);
    values.length = ET_MIN(values.length, width);
    return values;
}

/* What a missing step becomes, normalised. */
static double gap_of(const et_feature *feature) {
    return feature->fill.count == 1
               ? (feature->fill.items[0] - feature->center.items[0]) / feature->spread.items[0]
               : feature->padding;
}

void et_series_values(const et_binding *bound, uint32_t row, float *out) {
    const et_feature *feature = bound->feature;
    run values = run_at(bound, row);
    size_t spare = (size_t)feature->width - values.length;
    float *padding = feature->pads_left ? out : out + values.length, gap = (float)gap_of(feature);
    double center = feature->center.items[0], scale = 1 / feature->spread.items[0];
    for (size_t i = 0; i < spare; i++) padding[i] = (float)feature->padding;
    out += feature->pads_left ? spare : 0;
    size_t doubles = values.doubles ? values.length : 0, floats = values.floats ? values.length : 0;
#pragma omp simd
    for (size_t i = 0; i < doubles; i++) out[i] = (float)((values.doubles[i] - center) * scale);
#pragma omp simd
    for (size_t i = 0; i < floats; i++) out[i] = (float)((values.floats[i] - center) * scale);
    for (size_t i = doubles + floats; i < values.length; i++)
        out[i] = (float)((step_of(values, i) - center) * scale);
    for (size_t i = 0; !bound->cells.complete && i < values.length; i++)
        out[i] = isnan(out[i]) ? gap : out[i];
}

void et_series_targets(const et_binding *bound, uint32_t row, double *out) {
    const et_feature *feature = bound->feature;
    run values = run_at(bound, row);
    size_t first = feature->pads_left ? (size_t)feature->width - values.length : 0;
    for (size_t i = 0; i < (size_t)feature->width; i++) {
        bool padded = i < first || i - first >= values.length;
        out[i] = padded ? NAN : step_of(values, i - first);
        if (isnan(out[i]))
            out[i] = (padded ? feature->padding : gap_of(feature)) * feature->spread.items[0] +
                     feature->center.items[0];
    }
}
