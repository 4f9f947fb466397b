#include "report/grid.h"

#include "report/display.h"

#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2 /* spaces between columns */
};

static void add(et_grid *grid, char mark, const char *text, size_t length) {
    et_text_append(&grid->entries, &mark, 1);
    et_text_append(&grid->entries, text, length);
    et_text_append(&grid->entries, "", 1);
}

void et_grid_left(et_grid *grid, const char *text) {
    add(grid, ET_GRID_LEFT, text, strlen(text));
}

void et_grid_right(et_grid *grid, const char *text) {
    add(grid, ET_GRID_RIGHT, text, strlen(text));
}

void et_grid_end_row(et_grid *grid) {
    add(grid, ET_GRID_ROW_END, "", 0);
}

void et_grid_headings(et_grid *grid, const char *headings) {
    while (*headings) {
        size_t length = strcspn(headings + 1, "<>");
        add(grid, *headings, headings + 1, length);
        headings += 1 + length;
    }
}

const char *et_grid_next(const et_grid *grid, const char *entry) {
    const et_text *entries = &grid->entries;
    size_t place = entry ? (size_t)(entry - entries->data) + strlen(entry) + 1 : 0;
    return !entries->failed && place < entries->length ? entries->data + place : NULL;
}

/* NULL when memory runs out. */
static int *measure_columns(const et_grid *grid) {
    size_t columns = 1, column = 0;
    for (const char *entry = NULL; (entry = et_grid_next(grid, entry));) {
        column = *entry == ET_GRID_ROW_END ? 0 : column + 1;
        columns = ET_MAX(columns, column);
    }
    int *widths = calloc(columns, sizeof *widths);
    column = 0;
    for (const char *entry = NULL; widths && (entry = et_grid_next(grid, entry));) {
        int width = et_display_width(entry + 1);
        if (width && width > widths[column]) widths[column] = width;
        column = *entry == ET_GRID_ROW_END ? 0 : column + 1;
    }
    return widths;
}

void et_grid_write(et_text *out, et_grid *grid) {
    int *widths = measure_columns(grid);
    int column = 0, owed = 0; /* spaces are written only before text, so that no line ends in them */
    out->failed |= !widths || grid->entries.failed;
    for (const char *entry = NULL; widths && (entry = et_grid_next(grid, entry));) {
        if (*entry == ET_GRID_ROW_END) {
            et_text_puts(out, "\n");
            column = owed = 0;
            continue;
        }
        int slack = widths[column++] - et_display_width(entry + 1);
        owed += *entry == ET_GRID_RIGHT ? slack : 0;
        if (entry[1]) {
            et_text_printf(out, "%*s", owed, "");
            et_display_append(out, entry + 1);
            owed = 0;
        }
        owed += GAP + (*entry == ET_GRID_LEFT ? slack : 0);
    }
    free(widths);
    et_text_free(&grid->entries);
}
