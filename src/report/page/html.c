#include "report/page/html.h"

#include "page_style.h"
#include "report/display.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

static void append_escaped(et_text *page, const char *string) {
    et_text shown = {0};
    et_display_append(&shown, string ? string : "");
    page->failed |= shown.failed;
    for (size_t i = 0; i < shown.length; i++) {
        if (strchr("&<>\"'", shown.data[i]))
            et_text_printf(page, "&#%d;", shown.data[i]);
        else
            et_text_append(page, &shown.data[i], 1);
    }
    et_text_free(&shown);
}

void et_html(et_text *page, const char *markup, ...) {
    va_list arguments;
    va_start(arguments, markup);
    for (const char *slot; (slot = strchr(markup, '%')); markup = slot + 2) {
        et_text_append(page, markup, (size_t)(slot - markup));
        if (slot[1] == 's')
            append_escaped(page, va_arg(arguments, const char *));
        else if (slot[1] == 'd')
            et_text_printf(page, "%d", va_arg(arguments, int));
        else if (slot[1] == 'g')
            et_text_printf(page, "%.4g", va_arg(arguments, double));
        else
            et_text_puts(page, "%");
    }
    et_text_puts(page, markup);
    va_end(arguments);
}

void et_html_open(et_text *page, const char *kind, const char *name) {
    static const unsigned char style[] = {PAGE_STYLE};
    et_html(page,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
            "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
            "'unsafe-inline'\">\n"
            "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
            "<meta name=generator content='Etude " ET_VERSION "'>\n<title>%s: %s</title>\n<style>\n",
            kind, name);
    et_text_append(page, (const char *)style, sizeof style);
    et_html(page, "</style>\n<main>\n<header><p>%s</p><h1>%s</h1></header>\n", kind, name);
}

void et_html_close(et_text *page) {
    et_html(page, "<footer>Written by Etude " ET_VERSION "</footer>\n</main>\n</html>\n");
}

void et_html_section(et_text *page, const char *title) {
    et_html(page, "<h2>%s</h2>\n", title);
}

void et_html_tile(et_text *page, const char *name, const char *value, const char *note) {
    et_html(page, "<div><dt>%s<dd><b>%s</b>%s</div>\n", name, value, note);
}

void et_card_open(et_text *page, et_card_width width, const char *title) {
    et_html(page, "<section%s><h3>%s</h3>\n", width == ET_FULL_WIDTH ? " class=wide" : "", title);
}

void et_card_close(et_text *page, const char *note) {
    if (note) et_html(page, "<p class=note>%s</p>", note);
    et_html(page, "</section>\n");
}

void et_html_table(et_text *page, et_grid *grid) {
    const char *cell = "th";
    bool in_row = false;
    et_html(page, "<div class=scroll><table>");
    for (const char *entry = NULL; (entry = et_grid_next(grid, entry));) {
        if (!in_row) et_html(page, "\n<tr>");
        in_row = *entry != ET_GRID_ROW_END;
        if (in_row)
            et_html(page, "<%s%s>%s", cell, *entry == ET_GRID_LEFT ? " class=text" : "", entry + 1);
        else
            cell = "td";
    }
    et_html(page, "</table></div>\n");
    page->failed |= grid->entries.failed;
    et_text_free(&grid->entries);
}

void et_html_bar(et_text *page, const char *name, double share, const char *value, int colour) {
    et_html(
        page,
        "<div class='bar c%d'><span>%s</span><span><i style='width:%g%%'></i></span><span>%s</span></div>\n",
        colour % ET_COLOURS, name, 100 * fmin(fmax(share, 0), 1), value);
}
