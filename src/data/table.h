/* A table: the parsed columns of a data file, mapped read-only from the prepared store. */
#ifndef ET_DATA_TABLE_H
#define ET_DATA_TABLE_H

#include "base/hash.h"
#include "base/notice.h"
#include "base/pool.h"
#include "base/text.h"
#include "config/schema.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The distinct texts of a column, in order of first appearance. */
typedef struct {
    uint32_t count;
    const uint32_t *codes;  /* [rows]: the level of each cell */
    const uint64_t *starts; /* [count]: offsets into `text` */
    const char *text;       /* UTF-8, each level NUL-terminated */
    const uint8_t *missing; /* [count]: whether the level spells a missing value */
} et_levels;

static inline const char *et_level_text(const et_levels *levels, uint32_t level) {
    return levels->text + levels->starts[level];
}

typedef enum {
    ET_COLUMN_NUMBERS, /* every cell is a number or missing */
    ET_COLUMN_TEXT,
    ET_COLUMN_BYTES, /* an image in each row */
    ET_COLUMN_FLOATS /* any other array in each row */
} et_column_kind;

enum {
    ET_COLUMN_UNNAMED = 1 << 0,       /* the header leaves its name empty */
    ET_COLUMN_CLASSES = 1 << 1,       /* the format says that its numbers are class labels */
    ET_COLUMN_DECIMAL_COMMA = 1 << 2, /* a comma marks the decimals */
    ET_COLUMN_AMBIGUOUS = 1 << 3,     /* text, because 1,234 could be either of two numbers */
    ET_COLUMN_LISTS = 1 << 4,         /* text, each cell missing or in square brackets: see et_list_next */
    ET_COLUMN_OUT_OF_RANGE = 1 << 5,  /* some value is no finite float; the accessors below refuse it */
    ET_COLUMN_SPLITS = 1 << 6         /* the format says that it assigns the rows to splits */
};

enum {
    ET_MOST_RANK = 8
};

typedef struct {
    const char *name;
    et_column_kind kind;
    uint32_t flags;
    const double *numbers; /* NUMBERS: [rows], NaN where missing */
    /* TEXT: every cell. NUMBERS: only the cells that are not plain decimals; see et_view_levels. */
    et_levels levels;
    uint32_t width;       /* values in each row of `bytes` or `floats`; 0 if it varies */
    const uint8_t *bytes; /* BYTES: [rows][width] */
    /* FLOATS, and TEXT whose every cell is missing or a list of numbers: [rows][width], zeros where missing.
     * Without a width, a row's values run from offsets[row] to offsets[row + 1]. Otherwise NULL. */
    const float *floats;
    const uint64_t *offsets;
    uint32_t rank, shape[ET_MOST_RANK]; /* BYTES and FLOATS: the axes of one row, whose product is `width` */
} et_column;

/* Such a column has no text and no levels, and is never missing. */
static inline bool et_holds_arrays(const et_column *column) {
    return column->kind == ET_COLUMN_BYTES || column->kind == ET_COLUMN_FLOATS;
}

typedef struct {
    const char *path;
    uint32_t first_row;
    const char *folder; /* what its relative paths start from: empty, or ending in a slash */
} et_table_file;

typedef struct {
    const char *path;            /* names the file, or all of them */
    uint32_t rows, column_count; /* a file may hold a header and no rows */
    const et_column *columns;
    const et_column *const *by_name; /* the same, sorted */
    const uint32_t *lines; /* [rows]: the physical line where each row starts; NULL in a binary format */
    bool has_header;       /* false: the names are column_1, column_2 and so on */
    et_digest digest;      /* of the file's content */
    bool reused;           /* the store was already there */
    const et_table_file *files;
    uint32_t file_count;
    bool side_by_side;                 /* each file is a column, not a run of rows */
    const char *derived_folder;        /* for what derived.h stores; NULL if the table is not in the cache */
    int threads;                       /* for reading the files that its cells name */
    struct et_known_profile *profiles; /* [column_count][2]: profile.h remembers its findings here */
} et_table;

/* Row numbers of a table, counted from 0. */
typedef struct {
    uint32_t *items;
    uint32_t count;
} et_rows;

/* `preprocessing.reader`. */
extern const et_schema et_reader_schema;

/* `names` is a path, a pattern, a folder of images or - for standard input, or a list of them. `reader` is
 * that section, checked but not necessarily resolved, or NULL. */
et_status et_table_open(et_table **out, const json_t *names, const json_t *reader, int threads,
                        const et_notices *notices, et_error *err);
/* For files that another process has just opened and found this digest for: maps their store without reading
 * them. Only if the cache lacks it are they opened as usual, and then the table's digest may differ. */
et_status et_table_reopen(et_table **out, const char *digest, const json_t *names, const json_t *reader,
                          int threads, et_error *err);
void et_table_free(et_table *table); /* accepts NULL */

/* A file that is behind both tables, or NULL. */
const char *et_shared_file(const et_table *a, const et_table *b);

/* The column of that name or, failing that, the only one that differs just in letter case and punctuation.
 * NULL if there is none. */
const et_column *et_table_find(const et_table *table, const char *name);
/* As et_table_find, but an absent column is an error that suggests the nearest name. */
et_status et_table_require(const et_table *table, const char *name, const et_column **out, et_error *err);

typedef struct {
    char text[48];
} et_cell_buffer;

/* A cell as it was written, without quotes and surrounding spaces; empty in a column of arrays. The result
 * lies in the table or in `buffer`. */
const char *et_cell_text(const et_column *column, uint32_t row, et_cell_buffer *buffer);
bool et_cell_is_missing(const et_column *column, uint32_t row);

/* Steps through a cell such as ["a b", 'c', 3]. Start `*at` at its text. Each call replaces `item` with the
 * next one, without quotes and escapes; false means that there is none. Check `item->failed`. */
bool et_list_next(const char **at, et_text *item);

/* The file that holds a cell. */
const et_table_file *et_cell_file(const et_table *table, const et_column *column, uint32_t row);

/* Sets "FILE:LINE: column 'NAME': MESSAGE". */
void et_cell_blame(const et_table *table, const et_column *column, uint32_t row, et_error *err,
                   const char *format, ...) ET_PRINTF(5, 6);
#define et_cell_fail(table, column, row, err, ...)                                                           \
    (et_cell_blame(table, column, row, err, __VA_ARGS__), ET_INVALID)

/* A column seen as the type that a feature needs. Each refuses the first cell that does not fit, and
 * allocates from `pool` only what the store does not already hold. */

/* For the types that need one value or text in each cell. */
et_status et_refuse_arrays(const et_table *table, const et_column *column, et_error *err);

/* [rows], NaN where missing, otherwise within the range of a float. */
et_status et_table_numbers(const et_table *table, const et_column *column, const double **out, et_error *err);

typedef struct {
    uint32_t width;
    const uint8_t *bytes; /* [rows][width], or NULL and: */
    const float *floats;  /* [rows][width], zeros where missing */
} et_vectors;

/* `width` is the length that every vector must have, or 0 for that of the first. */
et_status et_table_vectors(const et_table *table, const et_column *column, uint32_t width, et_pool *pool,
                           et_vectors *out, et_error *err);

#endif
