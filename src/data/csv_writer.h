/* Buffered CSV output. A failed write is remembered and reported when a row ends. */
#ifndef ET_DATA_CSV_WRITER_H
#define ET_DATA_CSV_WRITER_H

#include "base/text.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set the fields above the gap and zero the rest. There is nothing to free. */
typedef struct {
    int fd;
    const char *name; /* for messages */
    bool exact;       /* false: text that a spreadsheet would run as a formula gets an apostrophe before it */
    et_text *text;    /* NULL, or what takes the output in place of `fd` */

    size_t cells, used;
    bool last_was_empty;
    et_status status;
    et_error failure;
    char buffer[1 << 15];
} et_csv_writer;

/* Each adds one cell to the row. Text that spells a number is never taken for a formula. */
void et_csv_text(et_csv_writer *writer, const char *text);
void et_csv_integer(et_csv_writer *writer, int64_t value);
/* The fewest digits that read back as the same float. NaN gives an empty cell. */
void et_csv_float(et_csv_writer *writer, float value);
/* Values separated by spaces, each rounded to a float. */
void et_csv_vector(et_csv_writer *writer, const double *values, size_t count);

et_status et_csv_end_row(et_csv_writer *writer, et_error *err);
/* Writes what is buffered. Call it after the last row. */
et_status et_csv_flush(et_csv_writer *writer, et_error *err);

#endif
