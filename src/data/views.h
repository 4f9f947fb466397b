/* Columns as features need them, derived where the store does not hold them so. Each refuses the first cell
 * that does not fit. */
#ifndef ET_DATA_VIEWS_H
#define ET_DATA_VIEWS_H

#include "data/derived.h"

#define ET_NO_ROW UINT32_MAX

/* A feature's columns in one table: one, or the members of a group. */
typedef struct {
    const et_table *table;
    const et_column *const *columns;
    int count;
    bool is_group;
    bool complete; /* no cell is missing */
} et_cells;

/* Items of `rows` may be absent, which stands for the first `count` rows. */
static inline uint32_t et_row_at(et_rows rows, size_t place) {
    return rows.items ? rows.items[place] : (uint32_t)place;
}

/* Settings for et_derive that stand for the column. */
static inline uint64_t et_hash_column(const et_table *table, const et_column *column) {
    return (uint64_t)(column - table->columns);
}

/* The distinct texts of any column of text or numbers. */
et_status et_view_levels(et_levels *out, et_shelf *shelf, const et_table *table, const et_column *column,
                         et_error *err);
uint32_t et_first_row_of(const et_levels *levels, uint32_t level);

/* A column of vectors, or a group's numbers side by side with NaN where one is missing. `width` is the length
 * that they must have, or 0. */
et_status et_view_vectors(et_vectors *out, et_shelf *shelf, const et_cells *cells, uint32_t width,
                          et_error *err);

typedef struct {
    const char *format; /* as for strptime, or NULL for any usual form */
    int day_first;      /* -1 if unknown */
    bool order_is_set;  /* by the user; otherwise `day_first` only settles a file that could go either way */
} et_date_rules;

/* Takes the order from `preprocessing.reader`, if that sets it. */
void et_date_rules_follow(et_date_rules *rules, const json_t *reader);

typedef struct {
    const uint32_t *codes; /* [rows] */
    const double *seconds; /* by code: since 1970, NaN where missing */
    int day_first;         /* as the dates were read; -1 if it made no difference */
} et_dates;

/* Without `in_utc`, a time is the one on the clock, whatever its offset. */
et_status et_view_dates(et_dates *out, et_shelf *shelf, const et_table *table, const et_column *column,
                        et_date_rules rules, bool in_utc, et_error *err);

/* A list of 32-bit words for each level of a column. */
typedef struct {
    const uint32_t *words;
    const uint64_t *starts;
    size_t longest;
} et_records;

/* `how` writes each record as its count of words, and then those. */
et_status et_view_records(et_records *out, et_shelf *shelf, const et_table *table, et_derivation how,
                          et_error *err);

static inline const void *et_record_of(const et_records *records, uint32_t level, size_t *words) {
    const uint32_t *record = records->words + records->starts[level];
    *words = *record;
    return record + 1;
}

#endif
