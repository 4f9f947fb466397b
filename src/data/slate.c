#include "data/slate.h"

#include "data/binding.h"
#include "data/labels.h"
#include "data/unicode.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* An input's cells; each type has one of the arrays. */
typedef struct {
    double *numbers;
    float *vectors;
    int32_t *ids;
    et_matcher matcher;
} input_cells;

struct et_slate {
    et_pool pool;
    const et_features *features;
    input_cells *inputs;
    et_text trimmed;
    et_source *source;
};

static bool suits(const et_features *features, const json_t *reader) {
    for (const et_feature *input = features->inputs; input < features->inputs + features->input_count;
         input++)
        if (input->type > ET_VECTOR || et_takes_neighbour(input->missing) ||
            et_takes_neighbour(input->outlier))
            return false;
    return !json_is_array(et_get(reader, "missing_values")) && !et_text_is(reader, "decimal", "comma") &&
           !json_object_size(et_get(reader, "split_axis"));
}

static et_status bind(et_slate *slate, et_binding *bound, input_cells *cells, size_t rows, et_error *err) {
    const et_feature *feature = bound->feature;
    bound->cells = (et_cells){.is_group = feature->group != NULL, .complete = !feature->group};
    if (feature->type == ET_NUMBER) {
        ET_NEW(&slate->pool, cells->numbers, rows, err);
        bound->numbers = cells->numbers;
        return ET_OK;
    }
    if (feature->type == ET_VECTOR) {
        ET_NEW(&slate->pool, cells->vectors, rows * (size_t)feature->width, err);
        bound->vectors = (et_vectors){(uint32_t)feature->width, .floats = cells->vectors};
        return et_bind_vector_scaling(bound, &slate->pool, err);
    }
    ET_NEW(&slate->pool, cells->ids, rows, err);
    bound->ids = cells->ids;
    return et_matcher_open(&cells->matcher, feature, err);
}

static et_status bind_all(et_slate *slate, size_t rows, et_error *err) {
    const et_features *features = slate->features;
    et_binding *bindings;
    uint32_t *levels; /* each row has its own */
    ET_NEW(&slate->pool, slate->inputs, features->input_count, err);
    ET_NEW(&slate->pool, bindings, features->input_count, err);
    ET_NEW(&slate->pool, levels, rows, err);
    for (uint32_t row = 0; row < rows; row++) levels[row] = row;
    for (int i = 0; i < features->input_count; i++) {
        bindings[i] = (et_binding){.feature = &features->inputs[i], .codes = levels};
        ET_TRY(bind(slate, &bindings[i], &slate->inputs[i], rows, err));
    }
    return et_source_over(&slate->source, features, bindings, err);
}

et_status et_slate_new(et_slate **out, const et_features *features, const json_t *reader, size_t rows,
                       et_error *err) {
    *out = NULL;
    if (!suits(features, reader)) return ET_OK;
    et_pool pool = {0};
    et_slate *slate;
    ET_NEW(&pool, slate, 1, err);
    *slate = (et_slate){.pool = pool, .features = features};
    et_status status = bind_all(slate, rows, err);
    if (status == ET_OK)
        *out = slate;
    else
        et_slate_free(slate);
    return status;
}

void et_slate_free(et_slate *slate) {
    if (!slate) return;
    for (int i = 0; slate->inputs && i < slate->features->input_count; i++)
        et_matcher_close(&slate->inputs[i].matcher);
    et_source_free(slate->source);
    et_text_free(&slate->trimmed);
    et_pool_free(&slate->pool);
}

et_source *et_slate_source(const et_slate *slate) {
    return slate->source;
}

bool et_slate_put_number(et_slate *slate, int input, size_t row, size_t place, double value) {
    const et_feature *feature = &slate->features->inputs[input];
    const input_cells *cells = &slate->inputs[input];
    if (fabs(value) > FLT_MAX || cells->ids) return false;
    if (cells->numbers) {
        cells->numbers[row] = value;
        return !(feature->scaling == ET_SCALING_LOG1P && value <= -1);
    }
    cells->vectors[row * (size_t)feature->width + place] = (float)value;
    return feature->group || !isnan(value);
}

static bool is_ascii(const char *text) {
    for (; *text; text++)
        if (*text & 0x80) return false;
    return true;
}

/* Other text than ASCII may be invalid, or need composing, unless it is a label as it stands. */
static bool put_label(et_slate *slate, input_cells *cells, size_t row, et_span text, bool silently) {
    et_text *trimmed = &slate->trimmed;
    trimmed->length = 0;
    et_text_append(trimmed, text.text, text.length);
    if (trimmed->failed) return false;
    et_match match =
        et_match_label(&cells->matcher, trimmed->data, et_spells_missing(text), &cells->ids[row]);
    if (cells->matcher.scratch.failed || match == ET_MATCH_THIRD_VALUE) return false;
    return match == ET_MATCH_KNOWN || (silently && is_ascii(trimmed->data));
}

bool et_slate_put_text(et_slate *slate, int input, size_t row, size_t place, const char *text,
                       bool silently) {
    input_cells *cells = &slate->inputs[input];
    et_span cell = et_trim(et_span_of(text ? text : ""));
    if (cells->ids) return put_label(slate, cells, row, cell, silently);
    double value = NAN;
    bool is_number = et_spells_missing(cell) || (strspn(cell.text, "0123456789.eE+-") == cell.length &&
                                                 et_parse_number(cell, '.', &value));
    return is_number && et_slate_put_number(slate, input, row, place, value);
}
