/* The parts of a page. It has no script and loads nothing, and users' text enters it only through et_html. */
#ifndef ET_REPORT_PAGE_HTML_H
#define ET_REPORT_PAGE_HTML_H

#include "report/grid.h"

/* Appends `markup`, in which %s is a text that gets escaped (NULL is empty), %d an int and %g a double. */
void et_html(et_text *page, const char *markup, ...) ET_PRINTF(2, 3);

/* Begins a page about the folder `name`, which holds a `kind`, such as a run. */
void et_html_open(et_text *page, const char *kind, const char *name);
void et_html_close(et_text *page);

void et_html_section(et_text *page, const char *title);
/* One headline figure. Those of a page stand together inside <dl class=tiles>. */
void et_html_tile(et_text *page, const char *name, const char *value, const char *note);

typedef enum {
    ET_HALF_WIDTH,
    ET_FULL_WIDTH
} et_card_width;

/* A chart or a table, with its title and a note under it that may be NULL. */
void et_card_open(et_text *page, et_card_width width, const char *title);
void et_card_close(et_text *page, const char *note);

/* Frees the grid. */
void et_html_table(et_text *page, et_grid *grid);

enum {
    ET_COLOURS = 12 /* the style sheet's classes c0 and up */
};

/* One row of a bar chart. `share` is of the full length. */
void et_html_bar(et_text *page, const char *name, double share, const char *value, int colour);

#endif
