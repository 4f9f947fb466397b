/* A table of texts, filled cell by cell and then laid out. Its first row holds the headings. */
#ifndef ET_REPORT_GRID_H
#define ET_REPORT_GRID_H

#include "base/text.h"

typedef enum {
    ET_GRID_LEFT = '<',
    ET_GRID_RIGHT = '>',
    ET_GRID_ROW_END = ';'
} et_grid_mark;

/* A zeroed grid is empty. Running out of memory is remembered, and fails the text that it is written to. */
typedef struct {
    et_text entries; /* each is an et_grid_mark, a text and a NUL */
} et_grid;

/* Each adds a cell to the row. The text may be a user's. */
void et_grid_left(et_grid *grid, const char *text);
void et_grid_right(et_grid *grid, const char *text);
void et_grid_end_row(et_grid *grid);
/* Adds several cells, each after its mark: "<layer>time>GFLOP/s". */
void et_grid_headings(et_grid *grid, const char *headings);

/* The entry after `entry`, or with NULL the first. NULL follows the last. */
const char *et_grid_next(const et_grid *grid, const char *entry);

/* Appends the rows in aligned columns, and frees the grid. */
void et_grid_write(et_text *out, et_grid *grid);

#endif
