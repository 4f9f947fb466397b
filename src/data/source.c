#include "data/source.h"

#include "data/binding.h"
#include "data/fit.h"
#include "data/images.h"
#include "data/labels.h"
#include "data/transform.h"

#include <string.h>

/* A source keeps the transformed numbers and the ids of a small table, row by row, since searching the bins
 * and visiting every column for each batch would be a visible part of a step. Past this much private memory
 * they are computed as batches are formed. */
enum {
    KEPT_BYTES = 16 << 20,
    BLOCK_BYTES = 1 << 20,
    CACHE_LINE = 64,
    PREFETCHED_BYTES = 1024 /* of a row; the processor follows a longer one by itself */
};

/* An array with a fixed count of bytes for each row. */
typedef struct {
    const char *start;
    size_t row_bytes;
} row_array;

struct et_source {
    const et_features *features;
    const et_table *table;
    et_binding *bindings; /* in the order of the features */
    int count;
    bool inputs_drop;
    size_t kept_stride; /* in 32-bit words */
    row_array *arrays;  /* those that are worth prefetching */
    size_t array_count;
    et_images *images; /* NULL without any */
    et_shelf shelf;
};

static et_status bind_number(et_binding *bound, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_table *table = bound->cells.table;
    const et_column *column = bound->cells.columns[0];
    ET_TRY(et_table_numbers(table, column, &bound->numbers, err));
    for (uint32_t row = 0; feature->scaling == ET_SCALING_LOG1P && row < table->rows; row++) {
        et_cell_buffer buffer;
        double value = bound->numbers[row];
        if (value <= -1 && value >= feature->lowest && value <= feature->highest)
            return et_cell_fail(table, column, row, err,
                                "log1p needs values above -1, and this is %s; choose another normalization",
                                et_cell_text(column, row, &buffer));
    }
    return ET_OK;
}

static et_status bind_labels(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    const et_feature *feature = bound->feature;
    const et_column *column = bound->cells.columns[0];
    et_levels levels;
    int32_t *ids;
    ET_TRY(et_view_levels(&levels, shelf, bound->cells.table, column, err));
    ET_NEW(&shelf->pool, ids, levels.count, err);
    ET_TRY(et_match_labels(feature, bound->cells.table, column, &levels, ids, notices, err));
    for (uint32_t level = 0; level < levels.count; level++)
        if (levels.missing[level] && feature->is_output && feature->missing == ET_GAP_DROP) ids[level] = 0;
    bound->ids = ids;
    bound->codes = levels.codes;
    return ET_OK;
}

/* Training and evaluation leave such rows out, and say so themselves. */
static void mention_absent_images(const et_binding *bound, const et_notices *notices) {
    const et_table *table = bound->cells.table;
    uint32_t absent = 0;
    for (uint32_t row = 0; bound->drops && row < table->rows; row++)
        absent += et_bound_is_missing(bound, row);
    if (absent)
        et_notice(notices, "%s: %u of %u rows have no '%s', and are predicted from a black image",
                  table->path, absent, table->rows, bound->feature->name);
}

static et_status bind_by_type(et_binding *bound, et_shelf *shelf, const et_notices *notices, et_error *err) {
    switch (bound->feature->type) {
    case ET_NUMBER: return bind_number(bound, err);
    case ET_BINARY:
    case ET_CATEGORY: return bind_labels(bound, shelf, notices, err);
    case ET_VECTOR: return et_bind_vector(bound, shelf, err);
    case ET_DATE: return et_bind_date(bound, shelf, err);
    case ET_TIMESERIES: return et_bind_series(bound, shelf, notices, err);
    case ET_SEQUENCE:
    case ET_TEXT: return et_bind_tokens(bound, shelf, notices, err);
    case ET_IMAGE: return ET_OK; /* all together, afterwards */
    default: return et_bind_set(bound, shelf, notices, err);
    }
}

static int32_t id_at(const et_binding *bound, uint32_t row) {
    return bound->ids[bound->codes[et_stand_in(bound, row)]];
}

static size_t kept_words(const et_feature *feature) {
    return feature->type == ET_NUMBER ? 1 + (feature->bins > 0) : et_has_classes(feature);
}

static void keep(et_binding *bound, void *place, size_t stride) {
    uint32_t rows = bound->cells.table->rows;
    if (et_has_classes(bound->feature)) {
        int32_t *ids = place;
        for (uint32_t row = 0; row < rows; row++) ids[row * stride] = id_at(bound, row);
        bound->kept_ids = ids;
    } else if (bound->feature->type == ET_NUMBER) {
        float *values = place;
        et_number_values(bound->feature, bound->numbers, NULL, rows, values, stride);
        bound->kept_values = values;
        if (!bound->feature->bins) return;
        et_number_positions(bound->feature, bound->numbers, NULL, rows, values + 1, stride);
        bound->kept_positions = values + 1;
    }
}

static et_status keep_if_small(et_source *source, et_error *err) {
    size_t stride = 0, rows = source->table->rows;
    for (int i = 0; i < source->count; i++) stride += kept_words(source->bindings[i].feature);
    if (!stride || !rows || stride * rows * sizeof(float) > KEPT_BYTES) return ET_OK;
    char *kept;
    ET_NEW(&source->shelf.pool, kept, stride * rows * sizeof(float), err);
    source->kept_stride = stride;
    source->arrays[source->array_count++] = (row_array){kept, stride * sizeof(float)};
    for (et_binding *bound = source->bindings; bound < source->bindings + source->count; bound++) {
        keep(bound, kept, stride);
        kept += kept_words(bound->feature) * sizeof(float);
    }
    return ET_OK;
}

/* What a gather reads first of the table itself. */
static row_array array_of(const et_binding *bound) {
    et_vectors vectors = bound->series.vectors.width ? bound->series.vectors : bound->vectors;
    if (bound->kept_values || bound->kept_ids) return (row_array){0};
    if (vectors.bytes) return (row_array){(const char *)vectors.bytes, vectors.width};
    if (vectors.floats) return (row_array){(const char *)vectors.floats, vectors.width * sizeof(float)};
    if (bound->numbers) return (row_array){(const char *)bound->numbers, sizeof(double)};
    return (row_array){(const char *)(bound->codes ? bound->codes : bound->dates.codes), sizeof(uint32_t)};
}

static et_status bind_features(et_source *source, const et_notices *notices, et_error *err) {
    et_shelf *shelf = &source->shelf;
    ET_NEW(&shelf->pool, source->bindings, source->count, err);
    ET_NEW(&shelf->pool, source->arrays, source->count + 1, err);
    for (int i = 0; i < source->count; i++) {
        et_binding *bound = &source->bindings[i];
        bound->feature = &source->features->inputs[i];
        ET_TRY(et_feature_cells(&bound->cells, &shelf->pool, source->features, bound->feature, source->table,
                                err));
        bound->drops = et_may_drop(bound->feature, &bound->cells);
        source->inputs_drop |= bound->drops && !bound->feature->is_output;
        ET_TRY(bind_by_type(bound, shelf, notices, err));
        ET_TRY(et_bind_neighbours(bound, shelf, err));
        if (bound->feature->type == ET_IMAGE && source->count == source->features->input_count)
            mention_absent_images(bound, notices);
    }
    ET_TRY(keep_if_small(source, err));
    for (int i = 0; i < source->count; i++) {
        row_array array = array_of(&source->bindings[i]);
        if (array.start) source->arrays[source->array_count++] = array;
    }
    return et_images_new(&source->images, source->bindings, source->count, err);
}

et_status et_source_new(et_source **out, const et_features *features, const et_table *table,
                        bool with_targets, const et_notices *notices, et_error *err) {
    et_pool pool = {0};
    et_source *source;
    *out = NULL;
    ET_NEW(&pool, source, 1, err);
    *source = (et_source){features, table,
                          .count = features->input_count + (with_targets ? features->output_count : 0),
                          .shelf.pool = pool};
    et_status status = bind_features(source, notices, err);
    if (status == ET_OK)
        *out = source;
    else
        et_source_free(source);
    return status;
}

et_status et_source_over(et_source **out, const et_features *features, et_binding *bindings, et_error *err) {
    et_pool pool = {0};
    ET_NEW(&pool, *out, 1, err);
    **out = (et_source){features, .bindings = bindings, .count = features->input_count, .shelf.pool = pool};
    return ET_OK;
}

void et_source_free(et_source *source) {
    if (!source) return;
    et_images_free(source->images);
    et_shelf_free(&source->shelf);
}

et_images *et_source_images(const et_source *source) {
    return source->images;
}

uint32_t et_source_block_rows(const et_source *source) {
    size_t row_bytes = 0;
    for (int i = 0; i < source->count; i++) {
        const et_feature *feature = source->bindings[i].feature;
        bool own_values = (feature->type == ET_VECTOR || feature->type == ET_TIMESERIES) && !feature->slides;
        row_bytes += own_values ? sizeof(float) * (size_t)feature->width : sizeof(double);
    }
    return (uint32_t)(BLOCK_BYTES / ET_MAX(row_bytes, 1) + 1);
}

void et_source_prefetch(const et_source *source, const uint32_t *rows, size_t count) {
    for (const row_array *array = source->arrays; array < source->arrays + source->array_count; array++) {
        size_t bytes = ET_MIN(array->row_bytes, PREFETCHED_BYTES);
        for (size_t i = 0; i < count; i++) {
            const char *row = array->start + rows[i] * array->row_bytes;
            for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(row + at, 0, 2);
            if (bytes > sizeof(double)) __builtin_prefetch(row + bytes - 1, 0, 2);
        }
    }
}

const et_binding *et_binding_of(const et_source *source, const et_feature *feature) {
    return &source->bindings[feature - source->features->inputs];
}

static bool lacks_target(const et_binding *bound, uint32_t row) {
    return bound->drops && bound->feature->is_output && et_row_is_dropped(bound->feature, &bound->cells, row);
}

static void gather_kept(const et_source *source, const void *kept, const uint32_t *rows, size_t count,
                        void *out, size_t stride) {
    size_t row_bytes = source->kept_stride * sizeof(float);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)out + i * stride * sizeof(float), (const char *)kept + rows[i] * row_bytes,
               sizeof(float));
}

static void id_as_value(const et_binding *bound, uint32_t row, float *out) {
    *out = (float)id_at(bound, row);
}

void et_gather_values(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                      float *out, size_t stride) {
    static void (*const by_type[])(const et_binding *, uint32_t,
                                   float *) = {[ET_BINARY] = id_as_value,
                                               [ET_CATEGORY] = id_as_value,
                                               [ET_DATE] = et_date_values,
                                               [ET_SET] = et_set_values,
                                               [ET_TIMESERIES] = et_series_values};
    const et_binding *bound = et_binding_of(source, feature);
    if (bound->kept_values) {
        gather_kept(source, bound->kept_values, rows, count, out, stride);
    } else if (bound->kept_ids) {
        for (size_t i = 0; i < count; i++)
            out[i * stride] = (float)bound->kept_ids[rows[i] * source->kept_stride];
    } else if (feature->type == ET_NUMBER) {
        et_number_values(feature, bound->numbers, rows, count, out, stride);
    } else if (feature->type == ET_VECTOR && !bound->drops) {
        et_vector_values(bound, rows, count, out, stride);
    } else {
        for (size_t i = 0; i < count; i++, out += stride) {
            if (lacks_target(bound, rows[i]))
                memset(out, 0, (size_t)feature->width * sizeof *out);
            else if (feature->type == ET_VECTOR)
                et_vector_values(bound, rows + i, 1, out, stride);
            else
                by_type[feature->type](bound, rows[i], out);
        }
    }
}

void et_gather_ids(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                   int32_t *out, size_t stride) {
    const et_binding *bound = et_binding_of(source, feature);
    if (bound->kept_ids)
        gather_kept(source, bound->kept_ids, rows, count, out, stride);
    else if (et_has_classes(feature))
        for (size_t i = 0; i < count; i++) out[i * stride] = id_at(bound, rows[i]);
    else if (feature->type == ET_DATE)
        for (size_t i = 0; i < count; i++) et_date_ids(bound, rows[i], out + i * stride);
    else
        for (size_t i = 0; i < count; i++) et_set_ids(bound, rows[i], out + i * stride);
}

void et_gather_positions(const et_source *source, const et_feature *feature, const uint32_t *rows,
                         size_t count, float *out, size_t stride) {
    const et_binding *bound = et_binding_of(source, feature);
    if (bound->kept_positions)
        gather_kept(source, bound->kept_positions, rows, count, out, stride);
    else if (feature->type == ET_DATE)
        for (size_t i = 0; i < count; i++) et_date_positions(bound, rows[i], out + i * stride);
    else
        et_number_positions(feature, bound->numbers, rows, count, out, stride);
}

static bool is_rejected(const et_source *source, uint32_t row) {
    for (int i = 0; source->inputs_drop && i < source->features->input_count; i++) {
        const et_binding *bound = &source->bindings[i];
        if (bound->drops && et_row_is_dropped(bound->feature, &bound->cells, row)) return true;
    }
    return false;
}

size_t et_gather_presence(const et_source *source, const et_feature *feature, const uint32_t *rows,
                          size_t count, float *out, size_t stride) {
    const et_binding *bound = et_binding_of(source, feature);
    if (!bound->drops && !source->inputs_drop) {
        for (size_t i = 0; out && i < count; i++) out[i * stride] = 1;
        return count;
    }
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        bool present = !lacks_target(bound, rows[i]) && !is_rejected(source, rows[i]);
        if (out) out[i * stride] = present;
        total += present;
    }
    return total;
}

void et_gather_targets(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                       double *out, size_t stride) {
    const et_binding *bound = et_binding_of(source, feature);
    for (size_t i = 0; i < count; i++, out += stride) {
        if (lacks_target(bound, rows[i]))
            memset(out, 0, (size_t)feature->width * sizeof *out);
        else if (feature->type == ET_NUMBER)
            *out = et_number_filled(feature, bound->numbers[rows[i]]);
        else if (feature->type == ET_VECTOR)
            et_vector_targets(bound, rows[i], out);
        else
            et_series_targets(bound, rows[i], out);
    }
}

void et_gather_unknown(const et_source *source, const et_feature *feature, const uint32_t *rows, size_t count,
                       int32_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (int32_t)et_set_unknown(et_binding_of(source, feature), rows[i]);
}
