#include "data/source.h"

#include "data/fit.h"
#include "data/labels.h"
#include "data/transform.h"

#include <math.h>
#include <string.h>

/* A source keeps the transformed numbers of a small table, where searching the bins for every batch would be
 * a visible part of a step. Past this much private memory they are computed as batches are formed. */
enum {
    KEPT_BYTES = 16 << 20,
    BLOCK_BYTES = 1 << 20,
    CACHE_LINE = 64,
    ROWS_AHEAD = 2
};

/* One feature's view of the table. Arrays are [rows] unless they say otherwise. */
typedef struct {
    const uint8_t *absent; /* an output's rows without a target; NULL if there are none */

    const double *numbers;
    const float *values, *positions; /* NULL unless kept */

    const uint32_t *codes;
    const int32_t *ids; /* [levels] */

    et_vectors vectors;
    const uint32_t *stand_ins; /* the row to read instead, or NO_ROW for `fill`; NULL if none is missing */
    const float *fill, *center, *scale; /* [width] */
} binding;

#define NO_ROW UINT32_MAX

struct et_source {
    const et_features *features;
    const et_table *table;
    binding *bindings; /* in the order of the features */
    size_t kept_bytes;
    et_pool pool;
};

static bool takes_neighbour(et_gap_rule rule) {
    return rule == ET_GAP_PREVIOUS || rule == ET_GAP_NEXT;
}

static bool is_usable(const et_feature *feature, const et_column *column, uint32_t row) {
    if (feature->type != ET_NUMBER) return !et_cell_is_missing(column, row);
    return column->numbers[row] >= feature->lowest && column->numbers[row] <= feature->highest;
}

/* For each row: itself if its cell is usable, else the neighbour that `rule` names, else NO_ROW. */
static et_status find_stand_ins(const et_source *source, const et_feature *feature, const et_column *column,
                                et_gap_rule rule, et_pool *pool, uint32_t **out, et_error *err) {
    uint32_t rows = source->table->rows, *stand_ins;
    ET_NEW(pool, stand_ins, rows, err);
    for (uint32_t row = 0; row < rows; row++) stand_ins[row] = is_usable(feature, column, row) ? row : NO_ROW;
    for (int pass = 0; pass < 2 && takes_neighbour(rule); pass++) {
        bool downwards = (rule == ET_GAP_PREVIOUS) == (pass == 0);
        for (uint32_t i = 0, last = NO_ROW; i < rows; i++) {
            uint32_t *entry = &stand_ins[downwards ? i : rows - 1 - i];
            last = *entry = *entry == NO_ROW ? last : *entry;
        }
    }
    *out = stand_ins;
    return ET_OK;
}

/* Applies the rule for missing cells, or else that for outliers, if it takes a neighbour's value. */
static et_status borrow_numbers(et_source *source, const et_feature *feature, const et_column *column,
                                bool missing, binding *bound, et_error *err) {
    et_gap_rule rule = missing ? feature->missing : feature->outlier;
    if (!takes_neighbour(rule)) return ET_OK;
    uint32_t *stand_ins;
    double *numbers;
    ET_TRY(find_stand_ins(source, feature, column, rule, &source->pool, &stand_ins, err));
    ET_ALLOC(numbers, et_pool_copy(&source->pool, bound->numbers, source->table->rows, sizeof *numbers), err);
    for (uint32_t row = 0; row < source->table->rows; row++)
        if (stand_ins[row] != NO_ROW && et_cell_is_missing(column, row) == missing)
            numbers[row] = column->numbers[stand_ins[row]];
    bound->numbers = numbers;
    return ET_OK;
}

typedef void number_transform(const et_feature *feature, const double *numbers, const uint32_t *rows,
                              size_t count, float *out, size_t stride);

static et_status keep_if_small(et_source *source, const et_feature *feature, const double *numbers,
                               number_transform *transform, const float **out, et_error *err) {
    size_t rows = source->table->rows;
    if (source->kept_bytes + rows * sizeof(float) > KEPT_BYTES) return ET_OK;
    float *kept;
    ET_NEW(&source->pool, kept, rows, err);
    transform(feature, numbers, NULL, rows, kept, 1);
    source->kept_bytes += rows * sizeof(float);
    *out = kept;
    return ET_OK;
}

static et_status bind_number(et_source *source, const et_feature *feature, const et_column *column,
                             binding *bound, et_error *err) {
    const et_table *table = source->table;
    ET_TRY(et_table_numbers(table, column, &bound->numbers, err));
    for (uint32_t row = 0; feature->scaling == ET_SCALING_LOG1P && row < table->rows; row++) {
        et_cell_buffer buffer;
        if (is_usable(feature, column, row) && bound->numbers[row] <= -1)
            return et_cell_fail(table, column, row, err,
                                "log1p needs values above -1, and this is %s; choose another normalization",
                                et_cell_text(column, row, &buffer));
    }
    ET_TRY(borrow_numbers(source, feature, column, true, bound, err));
    ET_TRY(borrow_numbers(source, feature, column, false, bound, err));
    if (feature->bins)
        ET_TRY(keep_if_small(source, feature, bound->numbers, et_number_positions, &bound->positions, err));
    return keep_if_small(source, feature, bound->numbers, et_number_values, &bound->values, err);
}

static et_status bind_labels(et_source *source, const et_feature *feature, const et_column *column,
                             binding *bound, const et_notices *notices, et_error *err) {
    et_levels levels;
    int32_t *ids;
    ET_TRY(et_table_levels(source->table, column, &source->pool, &levels, err));
    ET_NEW(&source->pool, ids, levels.count, err);
    ET_TRY(et_match_labels(feature, source->table, column, &levels, ids, notices, err));
    for (uint32_t level = 0; level < levels.count; level++)
        if (levels.missing[level] && feature->is_output && feature->missing == ET_GAP_DROP) ids[level] = 0;
    bound->ids = ids;
    bound->codes = levels.codes;
    if (!takes_neighbour(feature->missing)) return ET_OK;
    uint32_t *codes;
    ET_TRY(find_stand_ins(source, feature, column, feature->missing, &source->pool, &codes, err));
    for (uint32_t row = 0; row < source->table->rows; row++)
        codes[row] = levels.codes[codes[row] == NO_ROW ? row : codes[row]];
    bound->codes = codes;
    return ET_OK;
}

static et_status bind_vector(et_source *source, const et_feature *feature, const et_column *column,
                             binding *bound, et_error *err) {
    size_t width = (size_t)feature->width;
    float *fill, *center, *scale;
    ET_TRY(et_table_vectors(source->table, column, (uint32_t)width, &source->pool, &bound->vectors, err));
    ET_NEW(&source->pool, fill, 3 * width, err);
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
    if (bound->vectors.bytes) return ET_OK;
    uint32_t *stand_ins;
    ET_TRY(find_stand_ins(source, feature, column, feature->missing, &source->pool, &stand_ins, err));
    bound->stand_ins = stand_ins;
    return ET_OK;
}

static et_status find_absent_targets(et_source *source, const et_feature *feature, const et_column *column,
                                     binding *bound, et_error *err) {
    uint8_t *absent = NULL;
    for (uint32_t row = 0; row < source->table->rows; row++) {
        if (!et_cell_is_dropped(feature, column, row)) continue;
        if (!absent) ET_NEW(&source->pool, absent, source->table->rows, err);
        absent[row] = 1;
    }
    bound->absent = absent;
    return ET_OK;
}

static et_status bind_features(et_source *source, bool with_targets, const et_notices *notices,
                               et_error *err) {
    const et_features *features = source->features;
    int count = features->input_count + (with_targets ? features->output_count : 0);
    ET_NEW(&source->pool, source->bindings, count, err);
    for (int i = 0; i < count; i++) {
        const et_feature *feature = &features->inputs[i];
        binding *bound = &source->bindings[i];
        const et_column *column;
        ET_TRY(et_feature_column(features, feature, source->table, true, &column, err));
        if (feature->type == ET_NUMBER)
            ET_TRY(bind_number(source, feature, column, bound, err));
        else if (feature->type == ET_VECTOR)
            ET_TRY(bind_vector(source, feature, column, bound, err));
        else
            ET_TRY(bind_labels(source, feature, column, bound, notices, err));
        if (feature->is_output) ET_TRY(find_absent_targets(source, feature, column, bound, err));
    }
    return ET_OK;
}

et_status et_source_new(et_source **out, const et_features *features, const et_table *table,
                        bool with_targets, const et_notices *notices, et_error *err) {
    et_pool pool = {0};
    et_source *source;
    *out = NULL;
    ET_NEW(&pool, source, 1, err);
    *source = (et_source){features, table, .pool = pool};
    et_status status = bind_features(source, with_targets, notices, err);
    if (status == ET_OK)
        *out = source;
    else
        et_source_free(source);
    return status;
}

void et_source_free(et_source *source) {
    if (source) et_pool_free(&source->pool);
}

uint32_t et_source_block_rows(const et_source *source) {
    const et_features *features = source->features;
    size_t row_bytes = 0;
    for (int i = 0; i < features->input_count + features->output_count; i++)
        row_bytes += sizeof(float) * (size_t)ET_MAX(features->inputs[i].width, 2);
    return (uint32_t)(BLOCK_BYTES / ET_MAX(row_bytes, 1) + 1);
}

static const binding *binding_of(const et_source *source, const et_feature *feature) {
    return &source->bindings[feature - source->features->inputs];
}

static void gather_kept(const float *kept, const uint32_t *rows, size_t count, float *out, size_t stride) {
    for (size_t i = 0; i < count; i++) out[i * stride] = kept[rows[i]];
}

static void gather_images(const binding *bound, const uint32_t *rows, size_t count, float *out,
                          size_t stride) {
    size_t width = bound->vectors.width;
    const float *center = bound->center, *scale = bound->scale;
    for (size_t i = 0; i < count; i++, out += stride) {
        const uint8_t *image = bound->vectors.bytes + rows[i] * width;
        const uint8_t *later = bound->vectors.bytes + rows[ET_MIN(i + ROWS_AHEAD, count - 1)] * width;
        for (size_t j = 0; j < width; j += CACHE_LINE) __builtin_prefetch(later + j);
#pragma omp simd
        for (size_t j = 0; j < width; j++) out[j] = ((float)image[j] - center[j]) * scale[j];
    }
}

/* NULL for an absent target. */
static const float *vector_at(const binding *bound, uint32_t row) {
    if (bound->absent && bound->absent[row]) return NULL;
    size_t stand_in = bound->stand_ins[row];
    return stand_in == NO_ROW ? bound->fill : bound->vectors.floats + stand_in * bound->vectors.width;
}

static void gather_vectors(const binding *bound, const uint32_t *rows, size_t count, float *out,
                           size_t stride) {
    size_t width = bound->vectors.width;
    const float *center = bound->center, *scale = bound->scale;
    for (size_t i = 0; i < count; i++, out += stride) {
        const float *vector = vector_at(bound, rows[i]);
        if (!vector) {
            memset(out, 0, width * sizeof *out);
            continue;
        }
#pragma omp simd
        for (size_t j = 0; j < width; j++) out[j] = (vector[j] - center[j]) * scale[j];
    }
}

void et_gather_values(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                      float *out, size_t stride) {
    const binding *bound = binding_of(source, feature);
    if (bound->values)
        gather_kept(bound->values, rows, count, out, stride);
    else if (feature->type == ET_NUMBER)
        et_number_values(feature, bound->numbers, rows, count, out, stride);
    else if (feature->type != ET_VECTOR)
        for (size_t i = 0; i < count; i++) out[i * stride] = (float)bound->ids[bound->codes[rows[i]]];
    else if (bound->vectors.bytes)
        gather_images(bound, rows, count, out, stride);
    else
        gather_vectors(bound, rows, count, out, stride);
}

void et_gather_ids(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                   int32_t *out, size_t stride) {
    const binding *bound = binding_of(source, feature);
    for (size_t i = 0; i < count; i++) out[i * stride] = bound->ids[bound->codes[rows[i]]];
}

void et_gather_positions(const et_source *source, const et_feature *feature, const uint32_t *rows,
                         size_t count, float *out, size_t stride) {
    const binding *bound = binding_of(source, feature);
    if (bound->positions)
        gather_kept(bound->positions, rows, count, out, stride);
    else
        et_number_positions(feature, bound->numbers, rows, count, out, stride);
}

size_t et_gather_presence(const et_source *source, const et_feature *feature, const uint32_t *rows,
                          size_t count, float *out, size_t stride) {
    const uint8_t *absent = binding_of(source, feature)->absent;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        bool present = !absent || !absent[rows[i]];
        out[i * stride] = present;
        total += present;
    }
    return total;
}

void et_gather_targets(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                       double *out, size_t stride) {
    const binding *bound = binding_of(source, feature);
    size_t width = (size_t)feature->width;
    for (size_t i = 0; i < count; i++, out += stride) {
        if (feature->type == ET_NUMBER) {
            double value = et_number_filled(feature, bound->numbers[rows[i]]);
            *out = isnan(value) ? 0 : value;
        } else if (bound->vectors.bytes) {
            for (size_t j = 0; j < width; j++) out[j] = bound->vectors.bytes[rows[i] * width + j];
        } else {
            const float *vector = vector_at(bound, rows[i]);
            for (size_t j = 0; j < width; j++) out[j] = vector ? vector[j] : 0;
        }
    }
}
