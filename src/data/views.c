#include "data/views.h"

#include "base/random.h"
#include "config/config.h"
#include "data/date.h"
#include "data/dictionary.h"

#include <math.h>
#include <string.h>

/* ---- Levels of numbers: the codes, each text's start, whether each is missing, the texts, their count ----
 */

enum {
    RECENT_CELLS = 1024,
    CODES_AT_ONCE = 512
};

typedef struct {
    const et_table *table;
    const et_column *column;
} one_column;

/* Spelling a number is slow, and a column of classes has few. */
typedef struct {
    const et_column *column;
    et_dictionary texts;
    et_text missing;
    struct {
        uint64_t bits;
        uint32_t code, level_after; /* 0 in a free entry */
    } recent[RECENT_CELLS];
} speller;

/* -1 when memory runs out. */
static int32_t level_of_number(speller *self, uint32_t row) {
    uint32_t code = self->column->levels.codes[row];
    uint64_t bits;
    memcpy(&bits, &self->column->numbers[row], sizeof bits);
    __typeof__(*self->recent) *entry = &self->recent[et_random_bits(bits, code) % RECENT_CELLS];
    if (!entry->level_after || entry->bits != bits || entry->code != code) {
        et_cell_buffer buffer;
        int32_t level = et_dictionary_add(&self->texts, et_span_of(et_cell_text(self->column, row, &buffer)));
        if (self->texts.count > self->missing.length)
            et_text_append(&self->missing, &(char){et_cell_is_missing(self->column, row)}, 1);
        *entry = (__typeof__(*entry)){bits, code, (uint32_t)(level + 1)};
    }
    return self->missing.failed ? -1 : (int32_t)entry->level_after - 1;
}

static size_t padded_codes(const et_table *table) {
    return (size_t)table->rows + table->rows % 2;
}

static et_status write_levels(const void *user, et_outlet *outlet, et_error *err) {
    const one_column *of = user;
    speller self = {.column = of->column};
    size_t rows = of->table->rows, total = padded_codes(of->table);
    bool failed = false;
    for (size_t first = 0; first < total && !failed; first += CODES_AT_ONCE) {
        int32_t codes[CODES_AT_ONCE] = {0};
        for (size_t i = 0; i < CODES_AT_ONCE && first + i < rows && !failed; i++) {
            codes[i] = level_of_number(&self, (uint32_t)(first + i));
            failed = codes[i] < 0;
        }
        et_outlet_put(outlet, codes, ET_MIN(CODES_AT_ONCE, total - first) * sizeof *codes);
    }
    et_outlet_put(outlet, self.texts.starts, self.texts.count * sizeof *self.texts.starts);
    et_outlet_put(outlet, self.missing.data, self.missing.length);
    et_outlet_put(outlet, self.texts.text.data, self.texts.text.length);
    et_outlet_put(outlet, &self.texts.count, sizeof self.texts.count);
    et_dictionary_free(&self.texts);
    et_text_free(&self.missing);
    return failed ? et_fail_memory(err) : ET_OK;
}

et_status et_view_levels(et_levels *out, et_shelf *shelf, const et_table *table, const et_column *column,
                         et_error *err) {
    ET_TRY(et_refuse_arrays(table, column, err));
    *out = column->levels;
    if (column->kind == ET_COLUMN_TEXT) return ET_OK;
    et_derived all;
    et_derivation how = {"levels", et_hash_column(table, column), .write = write_levels,
                         .user = &(one_column){table, column}};
    ET_TRY(et_derive(&all, shelf, table, how, err));
    memcpy(&out->count, (const char *)all.data + all.size - sizeof out->count, sizeof out->count);
    out->codes = all.data;
    out->starts = (const uint64_t *)all.data + padded_codes(table) / 2;
    out->missing = (const uint8_t *)(out->starts + out->count);
    out->text = (const char *)out->missing + out->count;
    return ET_OK;
}

uint32_t et_first_row_of(const et_levels *levels, uint32_t level) {
    uint32_t row = 0;
    while (levels->codes[row] != level) row++;
    return row;
}

/* ---- Groups ---- */

static et_status write_group(const void *user, et_outlet *outlet, et_error *err) {
    const size_t rows_at_once = 64;
    const et_cells *cells = user;
    size_t width = (size_t)cells->count, rows = cells->table->rows;
    for (size_t i = 0; i < width; i++) {
        const double *numbers;
        ET_TRY(et_table_numbers(cells->table, cells->columns[i], &numbers, err));
    }
    et_pool pool = {0};
    float *block;
    ET_NEW(&pool, block, rows_at_once * width, err);
    for (size_t first = 0; first < rows; first += rows_at_once) {
        size_t count = ET_MIN(rows_at_once, rows - first);
        for (size_t i = 0; i < width; i++)
            for (size_t row = 0; row < count; row++)
                block[row * width + i] = (float)cells->columns[i]->numbers[first + row];
        et_outlet_put(outlet, block, count * width * sizeof *block);
    }
    et_pool_free(&pool);
    return ET_OK;
}

et_status et_view_vectors(et_vectors *out, et_shelf *shelf, const et_cells *cells, uint32_t width,
                          et_error *err) {
    const et_table *table = cells->table;
    if (!cells->is_group) return et_table_vectors(table, cells->columns[0], width, &shelf->pool, out, err);
    if (width && width != (uint32_t)cells->count)
        return et_fail(err, ET_INVALID, "%s: the group that starts with '%s' has %d columns, not %u",
                       table->path, cells->columns[0]->name, cells->count, width);
    et_derivation how = {"group", 0, .write = write_group, .user = cells};
    for (int i = 0; i < cells->count; i++)
        how.settings = et_random_bits(how.settings, et_hash_column(table, cells->columns[i]));
    et_derived floats;
    ET_TRY(et_derive(&floats, shelf, table, how, err));
    *out = (et_vectors){(uint32_t)cells->count, .floats = floats.data};
    return ET_OK;
}

/* ---- Dates: the order in which they were read, then each level's seconds ---- */

typedef struct {
    one_column of;
    et_levels levels;
    et_date_rules rules;
    bool in_utc;
} date_column;

void et_date_rules_follow(et_date_rules *rules, const json_t *reader) {
    if (!et_is_chosen(reader, "day_first")) return;
    rules->day_first = et_get_bool(reader, "day_first");
    rules->order_is_set = true;
}

static et_status refuse_date(const date_column *dates, uint32_t level, const char *reason, et_error *err) {
    return et_cell_fail(dates->of.table, dates->of.column, et_first_row_of(&dates->levels, level), err,
                        "'%.60s' %s", et_level_text(&dates->levels, level), reason);
}

/* Whether every date is like 23-01-05, which with dashes has the year first as often as last. */
static bool year_may_lead(const date_column *dates, uint32_t *example) {
    *example = UINT32_MAX;
    for (uint32_t level = 0; level < dates->levels.count; level++) {
        if (dates->levels.missing[level]) continue;
        char day[9] = "";
        const char *text = et_level_text(&dates->levels, level);
        et_moment moment;
        size_t length = strcspn(text, " T");
        if (length != sizeof day - 1 ||
            !et_parse_moment(memcpy(day, text, length), "%y-%m-%d", false, &moment))
            return false;
        *example = ET_MIN(*example, level);
    }
    return *example != UINT32_MAX;
}

/* The first date that reads only one way decides. */
static et_status find_order(const date_column *dates, int *day_first, et_error *err) {
    uint32_t doubtful = UINT32_MAX;
    *day_first = dates->rules.day_first;
    if (dates->rules.order_is_set || dates->rules.format) return ET_OK;
    uint32_t example;
    if (*day_first < 0 && year_may_lead(dates, &example))
        return refuse_date(
            dates, example,
            "could have the year first or last; give a date feature preprocessing.datetime_format "
            "'%y-%m-%d', or for the year last set preprocessing.reader.day_first",
            err);
    for (uint32_t level = 0; level < dates->levels.count; level++) {
        const char *text = et_level_text(&dates->levels, level);
        if (et_is_digit(text[0]) && et_is_digit(text[1]) && et_is_digit(text[2]))
            continue; /* the year leads */
        double seconds[2];
        bool by_month = et_parse_date(text, false, &seconds[0]),
             by_day = et_parse_date(text, true, &seconds[1]);
        if (by_month != by_day) {
            *day_first = by_day;
            return ET_OK;
        }
        if (by_day && seconds[0] != seconds[1]) doubtful = ET_MIN(doubtful, level);
    }
    if (doubtful == UINT32_MAX || *day_first >= 0) return ET_OK;
    return refuse_date(
        dates, doubtful,
        "could have the day or the month first; set preprocessing.reader.day_first to true or false", err);
}

static const char *why_no_date(const date_column *dates) {
    if (dates->rules.format) return "does not fit the feature's preprocessing.datetime_format";
    if (dates->of.column->kind == ET_COLUMN_NUMBERS)
        return "is a number; say how it spells a date with preprocessing.datetime_format, such as %Y%m%d or "
               "%s";
    if (dates->rules.order_is_set)
        return "is not a date in the order that preprocessing.reader.day_first sets; 2024-03-04 15:30:00 "
               "always works";
    return "is not a date like those above it; 2024-03-04 15:30:00 always works";
}

static et_status write_dates(const void *user, et_outlet *outlet, et_error *err) {
    const date_column *dates = user;
    int day_first;
    ET_TRY(find_order(dates, &day_first, err));
    et_outlet_put(outlet, &(double){day_first}, sizeof(double));
    for (uint32_t level = 0; level < dates->levels.count; level++) {
        et_moment moment = {NAN, 0};
        if (!dates->levels.missing[level] && !et_parse_moment(et_level_text(&dates->levels, level),
                                                              dates->rules.format, day_first == 1, &moment))
            return refuse_date(dates, level, why_no_date(dates), err);
        et_outlet_put(outlet, &(double){moment.clock - (dates->in_utc ? moment.offset : 0)}, sizeof(double));
    }
    return ET_OK;
}

et_status et_view_dates(et_dates *out, et_shelf *shelf, const et_table *table, const et_column *column,
                        et_date_rules rules, bool in_utc, et_error *err) {
    date_column dates = {{table, column}, .rules = rules, .in_utc = in_utc};
    ET_TRY(et_view_levels(&dates.levels, shelf, table, column, err));
    int choices[] = {rules.day_first, rules.order_is_set, in_utc};
    uint64_t settings =
        et_hash(choices, sizeof choices, et_hash_text(rules.format, et_hash_column(table, column)));
    et_derived all;
    ET_TRY(et_derive(&all, shelf, table,
                     (et_derivation){"dates", settings, .write = write_dates, .user = &dates}, err));
    const double *values = all.data;
    *out = (et_dates){dates.levels.codes, values + 1, (int)values[0]};
    return ET_OK;
}

/* ---- Records ---- */

/* Where each record starts, and then the length of the longest. */
static et_status write_starts(const void *user, et_outlet *outlet, et_error *err) {
    (void)err;
    const et_derived *records = user;
    const uint32_t *words = records->data;
    uint64_t longest = 0;
    for (uint64_t at = 0; at < records->size / sizeof *words; at += 1 + words[at]) {
        longest = ET_MAX(longest, words[at]);
        et_outlet_put(outlet, &at, sizeof at);
    }
    et_outlet_put(outlet, &longest, sizeof longest);
    return ET_OK;
}

et_status et_view_records(et_records *out, et_shelf *shelf, const et_table *table, et_derivation how,
                          et_error *err) {
    et_derived words, starts;
    ET_TRY(et_derive(&words, shelf, table, how, err));
    et_derivation index = {"starts", et_hash_text(how.purpose, how.settings), .write = write_starts,
                           .user = &words};
    ET_TRY(et_derive(&starts, shelf, table, index, err));
    *out = (et_records){words.data, starts.data, 0};
    out->longest = out->starts[starts.size / sizeof *out->starts - 1];
    return ET_OK;
}
