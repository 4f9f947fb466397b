/* Vector features: their length, fill value and normalisation, and the values of each row. */
#include "data/binding.h"
#include "data/fit.h"
#include "data/reader.h"

#include <math.h>
#include <string.h>

static const et_schema vector_keys = {
    .keys =
        (const et_key[]){
            {"fill_value", ET_KEY_TEXT, 0, "''",
             .help = "For `fill_with_const`: a vector, or one number for every position. Empty means zeros, "
                     "or in a group of columns their means."},
            {"vector_size", ET_KEY_INT, ET_KEY_NULLABLE, NULL, 1, ET_MOST_CELL_MIB << 20,
             .help = "The length of every vector; by default that of the first."},
            {"normalization", ET_KEY_CHOICE, ET_KEY_NULLABLE | ET_KEY_AUTO, "auto", .choices = "zscore range",
             .help = "`zscore` treats each position alone; `range` maps the least and greatest of all values "
                     "to 0 and 1. "
                     "`auto` is `range` for images and otherwise `zscore`."},
            {0},
        },
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE),
};

const et_schema et_vector_input_preprocessing = {
    .name = "vector input preprocessing",
    .help = "How a column becomes a vector input.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("fill_with_const", "fill_with_const"), {0}},
    .includes = (const et_schema *const[]){&vector_keys, NULL},
    .ignored = "computed_fill_value",
};

const et_schema et_vector_output_preprocessing = {
    .name = "vector output preprocessing",
    .help = "How a column becomes a vector target.",
    .keys = (const et_key[]){ET_STRATEGY_KEY("drop_row", "fill_with_const"), {0}},
    .includes = (const et_schema *const[]){&vector_keys, NULL},
    .ignored = "computed_fill_value",
};

static double value_at(et_vectors vectors, uint32_t row, size_t position) {
    size_t at = (size_t)row * vectors.width + position;
    return vectors.bytes ? vectors.bytes[at] : vectors.floats[at];
}

/* The moments of each position. Once bytes are known to span their range, `range_only` needs no more. */
static void measure(const et_fitting *fitting, et_vectors vectors, bool range_only, et_moments *moments,
                    et_moments *all) {
    for (const uint32_t *row = fitting->rows.items; row < fitting->rows.items + fitting->rows.count; row++) {
        if (!fitting->cells->is_group && et_cell_is_missing(fitting->column, *row)) continue;
        for (size_t j = 0; j < vectors.width; j++) {
            double value = value_at(vectors, *row, j);
            if (isnan(value)) continue;
            et_moments_add(&moments[j], value, 1);
            if (range_only) et_moments_add(all, value, 1);
        }
        if (range_only && vectors.bytes && all->greatest - all->least == UINT8_MAX) return;
    }
}

static et_status fit_fill(const et_fitting *fitting, et_vectors vectors, const et_moments *moments,
                          double *fill, et_error *err) {
    const char *text = et_get_text(fitting->section, "fill_value");
    size_t width = vectors.width;
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        uint32_t row;
        ET_TRY(et_commonest_cell(fitting, &row, err));
        for (size_t j = 0; row != ET_NO_ROW && j < width; j++) fill[j] = value_at(vectors, row, j);
    } else if (*text) {
        float *values;
        ET_NEW(&fitting->scratch->pool, values, width, err);
        size_t count = et_parse_vector(text, values, width);
        if (count != 1 && count != width)
            return et_config_fail(fitting->config, fitting->section, "fill_value", err,
                                  "expected one number, or %zu separated by spaces", width);
        for (size_t j = 0; j < width; j++) fill[j] = values[count == 1 ? 0 : j];
    } else if (fitting->cells->is_group) {
        for (size_t j = 0; j < width; j++) fill[j] = et_moments_mean(&moments[j]);
    }
    return ET_OK;
}

/* Gives NULL unless a row has several axes longer than one: only then can equal lengths hide another order.
 */
static et_status shape_of(const char **out, const et_cells *cells, et_pool *pool, et_error *err) {
    const et_column *column = cells->columns[0];
    const char *text = "";
    int axes = 0;
    for (uint32_t axis = 0; !cells->is_group && axis < column->rank; axis++)
        if (column->shape[axis] > 1)
            ET_ALLOC(text, et_pool_printf(pool, "%s%s%u", text, axes++ ? " x " : "", column->shape[axis]),
                     err);
    *out = axes > 1 ? text : NULL;
    return ET_OK;
}

et_status et_fit_vector(const et_fitting *fitting, et_error *err) {
    const json_t *section = fitting->section;
    et_vectors vectors;
    ET_TRY(et_view_vectors(&vectors, fitting->scratch, fitting->cells,
                           (uint32_t)et_get_int(section, "vector_size"), err));
    if (!vectors.width)
        return et_fail(err, ET_INVALID, "%s: column '%s' holds no vector", fitting->table->path,
                       fitting->column->name);
    int width = (int)vectors.width;
    double *fill, *center, *spread;
    et_moments *moments, all = {0};
    ET_NEW(fitting->pool, fill, width, err);
    ET_NEW(fitting->pool, center, width, err);
    ET_NEW(fitting->pool, spread, width, err);
    ET_NEW(&fitting->scratch->pool, moments, width, err);
    bool scales = et_get_text(section, "normalization") != NULL;
    bool by_range = et_text_is(section, "normalization", "range") ||
                    (et_text_is(section, "normalization", "auto") && vectors.bytes);
    if (scales || fitting->cells->is_group) measure(fitting, vectors, by_range, moments, &all);
    for (int j = 0; j < width; j++) {
        if (scales) center[j] = by_range ? all.least : et_moments_mean(&moments[j]);
        if (scales) spread[j] = by_range ? all.greatest - all.least : et_moments_deviation(&moments[j]);
        spread[j] = spread[j] > 1e-30 ? spread[j] : 1; /* its inverse is a float */
    }
    et_feature *feature = fitting->feature;
    feature->width = width;
    feature->fill = (et_reals){fill, width};
    feature->center = (et_reals){center, width};
    feature->spread = (et_reals){spread, width};
    ET_TRY(shape_of(&feature->shape, fitting->cells, fitting->pool, err));
    return fit_fill(fitting, vectors, moments, fill, err);
}

et_status et_bind_vector(et_binding *bound, et_shelf *shelf, et_error *err) {
    const et_feature *feature = bound->feature;
    ET_TRY(et_view_vectors(&bound->vectors, shelf, &bound->cells, (uint32_t)feature->width, err));
    const char *shape;
    ET_TRY(shape_of(&shape, &bound->cells, &shelf->pool, err));
    if (shape && feature->shape && strcmp(shape, feature->shape) != 0)
        return et_fail(err, ET_INVALID, "%s: a row of '%s' has the shape %s, but the model was trained on %s",
                       bound->cells.table->path, feature->name, shape, feature->shape);
    return et_bind_vector_scaling(bound, &shelf->pool, err);
}

et_status et_bind_vector_scaling(et_binding *bound, et_pool *pool, et_error *err) {
    const et_feature *feature = bound->feature;
    size_t width = (size_t)feature->width;
    float *fill, *center, *scale;
    ET_NEW(pool, fill, 3 * width, err);
    center = fill + width;
    scale = center + width;
    for (size_t i = 0; i < width; i++) {
        fill[i] = (float)feature->fill.items[i];
        center[i] = (float)feature->center.items[i];
        scale[i] = (float)(1 / feature->spread.items[i]);
    }
    bound->fill = fill;
    bound->center = center;
    bound->scale = scale;
    return ET_OK;
}

static inline const float *floats_at(const et_binding *bound, uint32_t row) {
    row = et_stand_in(bound, row);
    return et_bound_is_missing(bound, row) ? bound->fill
                                           : bound->vectors.floats + (size_t)row * bound->vectors.width;
}

/* A step pushes the rows that were fetched for the next out of the core's own caches. The processor follows a
 * long row by itself. */
static inline void fetch_later_row(const et_vectors *vectors, const uint32_t *rows, size_t count) {
    const size_t lead = 8, line = 16, longest = 256;
    if (count <= lead || vectors->width > longest) return;
    const float *row = vectors->floats + (size_t)rows[lead] * vectors->width;
    for (size_t j = 0; j < vectors->width; j += line) __builtin_prefetch(row + j);
    __builtin_prefetch(row + vectors->width - 1);
}

static inline __attribute__((always_inline)) void normalise(const et_binding *bound, const uint32_t *rows,
                                                            size_t count, float *out, size_t stride) {
    size_t width = bound->vectors.width;
    const float *center = bound->center, *scale = bound->scale;
    bool has_gaps = bound->cells.is_group && !bound->cells.complete;
    for (size_t i = 0; i < count; i++, out += stride) {
        if (bound->vectors.bytes) {
            const uint8_t *image = bound->vectors.bytes + rows[i] * width;
#pragma omp simd
            for (size_t j = 0; j < width; j++) out[j] = ((float)image[j] - center[j]) * scale[j];
            continue;
        }
        fetch_later_row(&bound->vectors, rows + i, count - i);
        const float *vector = floats_at(bound, rows[i]);
#pragma omp simd
        for (size_t j = 0; j < width; j++) out[j] = (vector[j] - center[j]) * scale[j];
        for (size_t j = 0; has_gaps && j < width; j++)
            if (isnan(vector[j])) out[j] = (bound->fill[j] - center[j]) * scale[j];
    }
}

#if defined(__x86_64__)
/* The same bits. Wider loads keep more of a row's cache lines on their way at once. */
__attribute__((target("avx2"))) static void normalise_with_avx2(const et_binding *bound, const uint32_t *rows,
                                                                size_t count, float *out, size_t stride) {
    normalise(bound, rows, count, out, stride);
}
#endif

void et_vector_values(const et_binding *bound, const uint32_t *rows, size_t count, float *out,
                      size_t stride) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) {
        normalise_with_avx2(bound, rows, count, out, stride);
        return;
    }
#endif
    normalise(bound, rows, count, out, stride);
}

void et_vector_targets(const et_binding *bound, uint32_t row, double *out) {
    size_t width = bound->vectors.width;
    if (bound->vectors.bytes) {
        for (size_t j = 0; j < width; j++) out[j] = bound->vectors.bytes[row * width + j];
        return;
    }
    const float *vector = floats_at(bound, row);
    for (size_t j = 0; j < width; j++) out[j] = isnan(vector[j]) ? bound->fill[j] : vector[j];
}
