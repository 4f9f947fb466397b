/* What the readers of each format share: their options, their limits and their result. */
#ifndef ET_DATA_READER_H
#define ET_DATA_READER_H

#include "base/file.h"
#include "base/text.h"
#include "data/cell.h"

enum {
    ET_MOST_COLUMNS = 100000,
    ET_MOST_ROWS = INT32_MAX,
    ET_MOST_CELL_MIB = 16,
    /* A compressed file may grow to the larger of these. */
    ET_FREE_INFLATION_MIB = 256,
    ET_MOST_INFLATION_RATIO = 200
};

#define ET_ENCODINGS "utf-8 utf-16le utf-16be windows-1252"
typedef enum {
    ET_ENCODING_AUTO = -1,
    ET_UTF8,
    ET_UTF16LE,
    ET_UTF16BE,
    ET_WINDOWS_1252
} et_encoding;

typedef struct {
    char delimiter;     /* 0: detect; a space stands for runs of spaces and tabs */
    char decimal_mark;  /* 0: detect */
    int header;         /* -1: detect */
    int64_t skip_lines; /* -1: detect */
    bool quoting;
    et_encoding encoding;
    const json_t *missing_values; /* a list of texts, or NULL for the usual ones */
} et_reader_options;

et_status et_reader_options_read(et_reader_options *out, const json_t *section, et_error *err);
/* A hash of everything in the options that can change the parsed columns. */
uint64_t et_reader_options_hash(const et_reader_options *options, uint64_t seed);

/* A table in private memory, on its way to the store. */
typedef struct {
    et_table table;  /* `path` is set before a reader runs */
    et_text remarks; /* what was unusual about the file, kept with the store so that each run can tell */
    et_pool pool;
} et_draft;

void et_remark(et_draft *draft, const char *format, ...) ET_PRINTF(2, 3);

et_status et_read_csv(et_draft *draft, et_span content, const et_reader_options *options, et_error *err);

/* IDX, the format of MNIST, holds the images and their labels in two files. */
bool et_is_idx(et_span content);
/* Finds the other file of a pair by its name. */
bool et_idx_partner(const char *path, et_path *out);
/* `partner.text` is NULL if there is none. The draft borrows from both. */
et_status et_read_idx(et_draft *draft, et_span content, et_span partner, const char *partner_path,
                      et_error *err);

#endif
