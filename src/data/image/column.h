/* The picture in a cell: a row of an array, or the file that the cell names. Errors name both cell and file.
 */
#ifndef ET_DATA_IMAGE_COLUMN_H
#define ET_DATA_IMAGE_COLUMN_H

#include "data/image/codec.h"

/* A cell that is not missing. */
typedef struct {
    const et_table *table;
    const et_column *column;
    uint32_t row;
} et_image_cell;

/* Refuses a column of numbers, and arrays of another shape or with gaps. */
et_status et_check_image_column(const et_table *table, const et_column *column, et_error *err);
/* A row of [height, width], [height, width, channels] or, with few channels, [channels, height, width]. */
et_picture et_picture_in_array(const et_column *column, uint32_t row);

et_status et_read_picture(et_picture *out, et_image_cell cell, et_decoding how, et_bench *bench,
                          et_error *err);
/* Hashes the file's size and last bytes, which follow from all of its pixels. Only a file that does not end
 * as an image is decoded, to see whether it was cut short. */
et_status et_survey_file(uint64_t *hash, et_image_cell cell, et_bench *bench, et_error *err);
/* Puts the cell and its file before the message. */
void et_blame_image(et_image_cell cell, et_error *err);
#define et_image_fail(cell, err, ...) (et_error_set(err, __VA_ARGS__), et_blame_image(cell, err), ET_INVALID)

bool et_is_named_as_image(const char *path);

#endif
