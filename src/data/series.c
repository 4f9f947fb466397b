#include "data/series.h"

#include "data/cell.h"

#include <float.h>
#include <string.h>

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

et_status et_view_series(et_series_view *out, et_shelf *shelf, const et_feature *feature,
                         const et_cells *cells, et_error *err) {
    const et_column *column = cells->columns[0];
    *out = (et_series_view){0};
    if (feature->slides && !cells->is_group)
        return et_table_numbers(cells->table, column, &out->singles, err);
    if (cells->is_group || (et_holds_arrays(column) && !column->offsets))
        return et_view_vectors(&out->vectors, shelf, cells, 0, err);
    if (column->kind == ET_COLUMN_NUMBERS && !has_separators(column, feature->tokenizer)) {
        for (uint32_t row = 0; row < cells->table->rows; row++)
            if (!et_cell_is_missing(column, row)) out->singles = column->numbers;
        return out->singles ? et_table_numbers(cells->table, column, &out->singles, err) : ET_OK;
    }
    if (column->floats && !(column->flags & ET_COLUMN_OUT_OF_RANGE) &&
        (feature->tokenizer == ET_BY_SPACE || column->flags & ET_COLUMN_LISTS)) {
        *out = (et_series_view){{column->width, .floats = column->floats}, .offsets = column->offsets};
        return ET_OK;
    }
    series_column text = {cells, .tokenizer = feature->tokenizer};
    ET_TRY(et_view_levels(&text.levels, shelf, cells->table, column, err));
    out->codes = text.levels.codes;
    et_derivation how = {"series", et_hash_column(cells->table, column) << 8 | feature->tokenizer,
                         .write = write_series, .user = &text};
    return et_view_records(&out->records, shelf, cells->table, how, err);
}

/* The values in each inner list of a cell like [[1, 2], [3, 4]], or 1 if it has none, or 0 if they differ. */
static size_t channels_in(const char *text) {
    size_t channels = 0;
    for (const char *at = strchr(text + 1, '['); at; at = strchr(at, '[')) {
        size_t count = 0;
        for (at += strspn(at, "[, \t\r\n"); *at && *at != ']'; count++) {
            at += strcspn(at, "[], \t\r\n");
            at += strspn(at, "[, \t\r\n");
        }
        if (!count || (channels && count != channels)) return 0;
        channels = count;
    }
    return ET_MAX(channels, 1);
}

et_status et_check_channels(const et_feature *feature, const et_cells *cells, size_t *channels,
                            et_error *err) {
    const et_column *column = cells->columns[0];
    const et_levels *levels = &column->levels;
    bool nests = !feature->slides && !cells->is_group && column->flags & ET_COLUMN_LISTS;
    for (uint32_t level = 0; nests && level < levels->count; level++) {
        const char *text = et_level_text(levels, level);
        if (levels->missing[level] || !text[strspn(text, "[] ")]) continue;
        size_t own = channels_in(text);
        if (!own || (*channels && own != *channels))
            return et_cell_fail(cells->table, column, et_first_row_of(levels, level), err,
                                "the steps of a series need one number of channels, and '%.60s' has %s", text,
                                own ? "another than the training rows' first" : "several");
        *channels = own;
    }
    size_t found = feature->slides                    ? (size_t)cells->count
                   : nests                            ? ET_MAX(*channels, 1)
                   : !cells->is_group && column->rank ? column->width / column->shape[0]
                                                      : 1;
    if (*channels && found != *channels && (cells->is_group || column->kind != ET_COLUMN_NUMBERS))
        return et_fail(err, ET_INVALID,
                       "%s: a step of '%s' has %zu channels, but the model was trained on %zu",
                       cells->table->path, feature->name, found, *channels);
    *channels = found;
    return ET_OK;
}

et_series_run et_series_in(const et_series_view *series, uint32_t row) {
    et_vectors vectors = series->vectors;
    et_series_run values = {.length = vectors.width};
    if (series->codes)
        values.floats = et_record_of(&series->records, series->codes[row], &values.length);
    else if (series->singles)
        values = (et_series_run){1, .doubles = series->singles + row};
    else if (vectors.bytes)
        values.bytes = vectors.bytes + (size_t)row * vectors.width;
    else if (!vectors.width && series->offsets)
        values = (et_series_run){series->offsets[row + 1] - series->offsets[row],
                                 .floats = vectors.floats + series->offsets[row]};
    else if (vectors.floats)
        values.floats = vectors.floats + (size_t)row * vectors.width;
    return values;
}
