/* Vector features: their length, fill value and normalisation. */
#include "data/cell.h"
#include "data/fit.h"
#include "data/reader.h"

#include <math.h>

static const et_schema vector_keys = {
    .keys =
        (const et_key[]){
            {"fill_value", ET_KEY_TEXT, 0, "''",
             .help = "For `fill_with_const`: a vector, or one number for every position. Empty means zeros."},
            {"vector_size", ET_KEY_INT, ET_KEY_NULLABLE, NULL, 1, ET_MOST_CELL_MIB << 20,
             .help = "The length of every vector; by default that of the first."},
            {"normalization", ET_KEY_CHOICE, ET_KEY_NULLABLE | ET_KEY_AUTO, "auto", .choices = "zscore range",
             .help = "`zscore` treats each position alone; `range` maps the least and greatest of all values "
                     "to 0 and 1. "
                     "`auto` is `range` for images and otherwise `zscore`."},
            {0},
        },
};

#define STRATEGY(fallback)                                                                                   \
    {                                                                                                        \
        "missing_value_strategy", ET_KEY_CHOICE, 0, fallback,                                                \
            .choices = "fill_with_const " ET_COMMON_STRATEGIES, .help = "What becomes of a missing cell."    \
    }

const et_schema et_vector_input_preprocessing = {
    .name = "vector input preprocessing",
    .help = "How a column becomes a vector input.",
    .keys = (const et_key[]){STRATEGY("fill_with_const"), {0}},
    .includes = (const et_schema *const[]){&vector_keys, NULL},
    .ignored = "computed_fill_value",
};

const et_schema et_vector_output_preprocessing = {
    .name = "vector output preprocessing",
    .help = "How a column becomes a vector target.",
    .keys = (const et_key[]){STRATEGY("drop_row"), {0}},
    .includes = (const et_schema *const[]){&vector_keys, NULL},
    .ignored = "computed_fill_value",
};

static double value_at(et_vectors vectors, uint32_t row, size_t position) {
    size_t at = (size_t)row * vectors.width + position;
    return vectors.bytes ? vectors.bytes[at] : vectors.floats[at];
}

static void fit_zscore(et_vectors vectors, et_rows rows, double *center, double *spread) {
    /* Welford's updates, which give a constant position no spread at all. */
    for (uint32_t i = 0; i < rows.count; i++) {
        double weight = 1.0 / (i + 1);
        for (size_t j = 0; j < vectors.width; j++) {
            double value = value_at(vectors, rows.items[i], j), change = value - center[j];
            center[j] += change * weight;
            spread[j] += change * (value - center[j]);
        }
    }
    for (size_t j = 0; rows.count > 1 && j < vectors.width; j++)
        spread[j] = sqrt(spread[j] / (rows.count - 1));
}

static void fit_range(et_vectors vectors, et_rows rows, double *center, double *spread) {
    double least = INFINITY, greatest = -INFINITY;
    for (uint32_t i = 0; i < rows.count && !(vectors.bytes && greatest - least == UINT8_MAX); i++) {
        for (size_t j = 0; j < vectors.width; j++) {
            double value = value_at(vectors, rows.items[i], j);
            least = ET_MIN(least, value);
            greatest = ET_MAX(greatest, value);
        }
    }
    for (size_t j = 0; rows.count && j < vectors.width; j++) {
        center[j] = least;
        spread[j] = greatest - least;
    }
}

static et_status fill_with_mode(const et_fitting *fitting, et_vectors vectors, et_rows rows, double *fill,
                                et_error *err) {
    if (vectors.bytes || !rows.count) return ET_OK; /* an image is never missing */
    et_levels levels;
    uint32_t *counts, best = rows.items[0];
    ET_TRY(et_table_levels(fitting->table, fitting->column, fitting->scratch, &levels, err));
    ET_NEW(fitting->scratch, counts, levels.count, err);
    for (uint32_t i = 0; i < rows.count; i++)
        if (++counts[levels.codes[rows.items[i]]] > counts[levels.codes[best]]) best = rows.items[i];
    for (size_t j = 0; j < vectors.width; j++) fill[j] = value_at(vectors, best, j);
    return ET_OK;
}

static et_status fill_with_const(const et_fitting *fitting, size_t width, double *fill, et_error *err) {
    const char *text = et_get_text(fitting->section, "fill_value");
    if (!text || !*text) return ET_OK;
    float *values;
    ET_NEW(fitting->scratch, values, width, err);
    size_t count = et_parse_vector(text, values, width);
    if (count != 1 && count != width)
        return et_config_fail(fitting->config, fitting->section, "fill_value", err,
                              "expected one number, or %zu separated by spaces", width);
    for (size_t j = 0; j < width; j++) fill[j] = values[count == 1 ? 0 : j];
    return ET_OK;
}

et_status et_fit_vector(const et_fitting *fitting, et_error *err) {
    const json_t *section = fitting->section;
    et_vectors vectors;
    ET_TRY(et_table_vectors(fitting->table, fitting->column, (uint32_t)et_get_int(section, "vector_size"),
                            fitting->scratch, &vectors, err));
    if (!vectors.width)
        return et_fail(err, ET_INVALID, "%s: column '%s' holds no vector", fitting->table->path,
                       fitting->column->name);
    et_rows present = {0};
    ET_NEW(fitting->scratch, present.items, fitting->rows.count, err);
    for (uint32_t i = 0; i < fitting->rows.count; i++)
        if (!et_cell_is_missing(fitting->column, fitting->rows.items[i]))
            present.items[present.count++] = fitting->rows.items[i];

    int width = (int)vectors.width;
    double *fill, *center, *spread;
    ET_NEW(fitting->pool, fill, width, err);
    ET_NEW(fitting->pool, center, width, err);
    ET_NEW(fitting->pool, spread, width, err);
    if (et_text_is(section, "normalization", "range") ||
        (et_text_is(section, "normalization", "auto") && vectors.bytes))
        fit_range(vectors, present, center, spread);
    else if (et_get_text(section, "normalization"))
        fit_zscore(vectors, present, center, spread);
    for (int j = 0; j < width; j++)
        spread[j] = spread[j] > 1e-30 ? spread[j] : 1; /* its inverse is a float */

    et_feature *feature = fitting->feature;
    feature->width = width;
    feature->fill = (et_reals){fill, width};
    feature->center = (et_reals){center, width};
    feature->spread = (et_reals){spread, width};
    return et_text_is(section, "missing_value_strategy", "fill_with_mode")
               ? fill_with_mode(fitting, vectors, present, fill, err)
               : fill_with_const(fitting, vectors.width, fill, err);
}
