/* Text and numbers as they are shown to people. */
#ifndef ET_REPORT_DISPLAY_H
#define ET_REPORT_DISPLAY_H

#include "base/text.h"

#include <stdint.h>

/* Appends users' text. Whatever could drive a terminal or forge a line, and bytes that are not UTF-8, become
 * escapes such as \x1b. */
void et_display_append(et_text *out, const char *string);
/* The terminal columns that et_display_append fills with `string`. */
int et_display_width(const char *string);
/* The length in bytes of the longest start of `string` that fills at most `columns`. */
size_t et_display_fit(const char *string, int columns);

typedef struct {
    char text[32];
} et_figure;

et_figure et_figure_count(int64_t count);     /* 1,234,567 */
et_figure et_figure_score(double score);      /* 0.8738, 12.35, 46,167, 3.100e-05 */
et_figure et_figure_duration(double seconds); /* 12 ms, 3.4 s, 2 min 05 s, 1 h 07 min */
et_figure et_figure_latency(double seconds);  /* 85.0 µs, 1.25 ms, and from a second as a duration */
et_figure et_figure_bytes(double bytes);      /* 512 B, 64.0 KiB, 37.5 MiB, 1.25 GiB */
et_figure et_figure_amount(double amount);    /* 512, 33.3 k, 1.25 M, 650 G */
et_figure et_figure_share(double share);      /* 0.4%, 12% */
/* 1 step, 1,024 steps. The noun is short, and its plural adds an s. */
et_figure et_figure_counted(int64_t count, const char *noun);

#endif
