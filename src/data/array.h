/* Arrays from binary files, whose first axis is the rows. */
#ifndef ET_DATA_ARRAY_H
#define ET_DATA_ARRAY_H

#include "data/reader.h"

typedef struct {
    char kind; /* NumPy's letter: b, i, u, f, or S and U for text */
    bool big_endian;
    uint32_t size; /* in bytes */
} et_element;

typedef struct {
    const char *path, *name;
    const char *values;
    et_element element;
    uint32_t rank, column_flags;
    uint64_t shape[ET_MOST_RANK + 1], strides[ET_MOST_RANK + 1]; /* the latter in bytes */
} et_array;

/* Sets `values` and `strides`, once the shape is within the limits and has exactly these bytes. */
et_status et_array_lay_out(et_array *array, et_span values, bool first_axis_fastest, et_error *err);

bool et_is_npy(et_span content);
/* `out` has its path and name. */
et_status et_parse_npy(et_array *out, et_span content, et_error *err);
bool et_is_idx(et_span content);
/* `out` has its path. */
et_status et_parse_idx(et_array *out, et_span content, et_error *err);

/* The arrays of a set of files. Those of one name follow each other in one column. */
typedef struct {
    et_builder *builder;
    const et_reader_options *options;
    et_array *items;
    size_t count;
    et_spool **storage;
    size_t storage_count, storage_in_memory;
    et_text offered; /* the names of all arrays, chosen or not, for messages */
    uint32_t idx_kinds;
} et_arrays;

bool et_holds_array_file(et_span content);
/* `content` must outlive `arrays`. */
et_status et_arrays_add_file(et_arrays *arrays, et_span content, et_error *err);
/* An empty spool that lives as long as `arrays`. */
et_status et_arrays_storage(et_arrays *arrays, et_spool **out, et_error *err);
/* Hands the arrays to the builder, or writes them to its draft. */
et_status et_arrays_finish(et_arrays *arrays, const char *title, et_error *err);
void et_arrays_free(et_arrays *arrays);

/* Gives the draft the columns of `count` arrays. */
et_status et_store_arrays(et_builder *builder, const et_array *arrays, size_t count, et_error *err);

#endif
