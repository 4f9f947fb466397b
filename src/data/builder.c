#include "data/builder.h"

#include <math.h>
#include <string.h>

static void examine_plain_cells(et_builder *builder, uint32_t rows) {
    for (uint32_t row = 0; builder->has_plain && row < rows && builder->fits_comma; row++) {
        uint32_t code = builder->codes[row];
        if (!(code & ET_PLAIN_CODE) || !et_plain_decimals(code)) continue;
        double size = fabs(builder->numbers[row]);
        builder->has_plain_fractions = builder->mark_matters = true;
        builder->fits_comma = et_plain_decimals(code) == 3 && size >= 1 && size < 1000;
    }
}

static et_status examine(et_builder *builder, uint32_t rows, const et_dictionary *listed_missing,
                         et_pool *pool, et_error *err) {
    ET_NEW(pool, builder->missing, builder->others.count, err);
    builder->fits_point = builder->fits_comma = true;
    builder->has_numbers = builder->has_plain;
    for (uint32_t id = 0; id < builder->others.count; id++) {
        et_span text = et_dictionary_text(&builder->others, id);
        builder->missing[id] = listed_missing ? !text.length || et_dictionary_find(listed_missing, text) >= 0
                                              : et_spells_missing(text);
        if (builder->missing[id] || !(builder->fits_point || builder->fits_comma)) continue;
        double with_point = 0, with_comma = 0;
        bool point = et_parse_number(text, '.', &with_point), comma = et_parse_number(text, ',', &with_comma);
        if (!point && !comma && !listed_missing && et_spells_no_number(text)) continue;
        builder->has_numbers = true;
        builder->fits_point &= point;
        builder->fits_comma &= comma;
        builder->mark_matters |= point != comma || with_point != with_comma;
        builder->has_commas |= strchr(text.text, ',') != NULL;
    }
    examine_plain_cells(builder, rows);
    return ET_OK;
}

/* The mark that the columns which allow only one agree on, or 0. */
static char proven_mark(const et_builder *builders, uint32_t count) {
    bool point = false, comma = false;
    for (uint32_t i = 0; i < count; i++) {
        point |= builders[i].fits_point && !builders[i].fits_comma;
        comma |= builders[i].fits_comma && !builders[i].fits_point;
    }
    return "\0.,\0"[point + 2 * comma];
}

/* Returns 0 where the column could hold either 1.234 or 1234 and nothing in the file tells. */
static char choose_mark(const et_builder *builder, et_conventions conventions, char proven) {
    if (conventions.decimal_mark) return conventions.decimal_mark;
    if (builder->fits_point != builder->fits_comma) return builder->fits_point ? '.' : ',';
    if (proven) return proven;
    bool in_doubt = builder->fits_point && builder->mark_matters && conventions.delimiter != ',' &&
                    (builder->has_commas || conventions.delimiter == ';');
    return in_doubt ? '\0' : '.';
}

/* Gives a number to each cell that has a level. */
static et_status fill_numbers(et_column *column, double *numbers, uint32_t rows, char mark, et_pool *pool,
                              et_error *err) {
    et_levels *levels = &column->levels;
    double *values;
    uint8_t *missing;
    ET_NEW(pool, values, levels->count, err);
    ET_NEW(pool, missing, levels->count, err);
    for (uint32_t id = 0; id < levels->count; id++) {
        missing[id] =
            levels->missing[id] || !et_parse_number(et_span_of(et_level_text(levels, id)), mark, &values[id]);
        if (missing[id]) values[id] = NAN;
    }
    levels->missing = missing;
    for (uint32_t row = 0; levels->count && row < rows; row++)
        if (!(levels->codes[row] & ET_PLAIN_CODE)) numbers[row] = values[levels->codes[row]];
    return ET_OK;
}

static bool is_all_missing(const et_builder *builder) {
    return !builder->has_plain && !memchr(builder->missing, 0, builder->others.count);
}

static et_status finish_column(et_draft *draft, et_column *column, et_builder *builder, char mark,
                               et_error *err) {
    column->kind = ET_COLUMN_NUMBERS;
    column->numbers = builder->numbers;
    column->levels = (et_levels){.codes = builder->codes, .missing = builder->missing};
    column->flags |= mark == ',' ? ET_COLUMN_DECIMAL_COMMA : mark ? 0 : ET_COLUMN_AMBIGUOUS;
    bool fits = mark == ',' ? builder->fits_comma : mark && builder->fits_point;
    bool numeric = fits && (builder->has_numbers || is_all_missing(builder));
    ET_TRY(et_dictionary_export(&builder->others, &draft->pool, &column->levels, err));
    et_dictionary_free(&builder->others);
    /* A plain code spells the value that it was read as, so a cell that changes its meaning needs a level. */
    if (builder->has_plain && (!numeric || (mark == ',' && builder->has_plain_fractions))) {
        et_levels all;
        ET_TRY(et_table_levels(&draft->table, column, &draft->pool, &all, err));
        column->levels = all;
    }
    if (numeric) return fill_numbers(column, builder->numbers, draft->table.rows, mark, &draft->pool, err);
    column->kind = ET_COLUMN_TEXT;
    column->numbers = NULL;
    return ET_OK;
}

et_status et_finish_columns(et_draft *draft, et_column *columns, et_builder *builders,
                            et_conventions conventions, et_error *err) {
    uint32_t count = draft->table.column_count;
    for (uint32_t i = 0; i < count; i++)
        ET_TRY(examine(&builders[i], draft->table.rows, conventions.listed_missing, &draft->pool, err));
    char proven = proven_mark(builders, count);
    bool decimal_commas = false, thousands_commas = false;
    for (uint32_t i = 0; i < count; i++) {
        char mark = choose_mark(&builders[i], conventions, proven);
        ET_TRY(finish_column(draft, &columns[i], &builders[i], mark, err));
        if (columns[i].kind != ET_COLUMN_NUMBERS || conventions.decimal_mark) continue;
        decimal_commas |= mark == ',' && builders[i].mark_matters;
        thousands_commas |= mark == '.' && builders[i].has_commas;
    }
    if (decimal_commas) et_remark(draft, "decimal commas");
    if (thousands_commas) et_remark(draft, "commas between thousands");
    return ET_OK;
}
