/* What the readers of each format share: their limits and their options. */
#ifndef ET_DATA_READER_H
#define ET_DATA_READER_H

#include "data/builder.h"
#include "data/inputs.h"

enum {
    ET_MOST_COLUMNS = 100000,
    ET_MOST_ROWS = INT32_MAX,
    ET_MOST_FILES = 10000,
    ET_MOST_CELL_MIB = 16,
    ET_MOST_NAMES_MIB = 32,
    ET_MOST_NESTING = 64,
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

#define ET_FORMATS "table json lines"
typedef enum {
    ET_FORMAT_AUTO = -1,
    ET_FORMAT_TABLE,
    ET_FORMAT_JSON,
    ET_FORMAT_LINES
} et_format;

typedef struct {
    et_format format;
    char delimiter;     /* 0: detect; a space stands for runs of spaces and tabs */
    char decimal_mark;  /* 0: detect */
    int header;         /* -1: detect */
    int64_t skip_lines; /* -1: detect */
    bool quoting;
    et_encoding encoding;
    const json_t *missing_values; /* a list of texts, or NULL for the usual ones */
    const json_t *arrays;         /* a list of names, or NULL for all */
    const json_t *split_axis;     /* a map from names to axes, or NULL */
} et_reader_options;

et_status et_reader_options_read(et_reader_options *out, const json_t *section, et_error *err);
/* Whether `arrays` lets that one become a column. */
bool et_reader_chooses(const et_reader_options *options, const char *name);
/* A hash of everything in the options that can change the parsed columns. */
uint64_t et_reader_options_hash(const et_reader_options *options, uint64_t seed);

/* Reads the files as one table, and writes its columns. */
et_status et_read_inputs(et_draft *draft, const et_inputs *inputs, const et_reader_options *options,
                         et_error *err);
/* A hash of what the files' names add to their content. */
uint64_t et_hash_of_names(const et_inputs *inputs, const et_reader_options *options, uint64_t seed);
/* Names a format that is known but not read. */
et_status et_refuse_other_formats(et_span content, const char *path, et_error *err);

/* Each adds the rows of one decoded file. */
et_status et_read_csv(et_builder *builder, et_span text, const et_reader_options *options, et_error *err);
et_status et_read_json(et_builder *builder, et_span text, et_error *err);
bool et_is_json(et_span text);

/* Line-aligned files, such as train.en and train.de, are the columns en and de. */
et_status et_read_lines(et_builder *builder, const et_inputs *inputs, const et_reader_options *options,
                        et_error *err);
bool et_is_named_as_lines(const char *path);
et_span et_name_of_lines(const char *path);

/* x for x.npy, x_train.npy, test-x.npy and x_007.npy; otherwise `array`. */
et_span et_name_of_array(const char *path);
/* IDX, the format of MNIST, holds the images and their labels in two files. Finds the other by its name. */
bool et_idx_partner(const char *path, et_path *out);

#endif
