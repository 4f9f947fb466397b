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

/* The part of the array at `index` of `axis`, with a name such as x_3 from `pool`. */
et_status et_array_branch(et_array *out, const et_array *array, uint32_t axis, uint32_t index, et_pool *pool,
                          et_error *err);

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

/* Appends a value's text; nothing for NaN. */
void et_spell_element(et_text *out, const char *at, et_element element);
/* Adds a value as a cell. A failed allocation shows in the piece or in `scratch`. */
void et_add_element(const et_builder *builder, et_piece *piece, const char *at, et_element element,
                    et_text *scratch);
/* Sets a zeroed column's flags and, if a row holds several values, its kind and shape. */
et_status et_describe_array(et_stored_column *stored, const et_array *array, et_error *err);
static inline uint64_t et_row_bytes(const et_stored_column *stored) {
    return stored->width * (stored->kind == ET_COLUMN_BYTES ? 1 : sizeof(float));
}
/* Gives such a column room in the draft, and returns its offset. */
uint64_t et_reserve_arrays(et_draft *draft, et_stored_column *stored, uint64_t rows);
/* Writes its rows as they are stored. Returns whether all values are finite floats. */
bool et_write_array(et_sink *sink, const et_array *array);

/* Gives the draft the columns of `count` arrays. */
et_status et_store_arrays(et_builder *builder, const et_array *arrays, size_t count, et_error *err);

#endif
