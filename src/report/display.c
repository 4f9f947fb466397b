#include "report/display.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* One character of users' text, as it is shown. */
typedef struct {
    char text[12];
    int width;
    size_t source_length;
} glyph;

static bool is_control(utf8proc_int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return reorders || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

static glyph next_glyph(const char *string) {
    utf8proc_int32_t code = 0;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)string, strnlen(string, 4), &code);
    glyph shown = {.source_length = length > 0 ? (size_t)length : 1};
    if (length > 0 && !is_control(code)) {
        memcpy(shown.text, string, shown.source_length);
        shown.width = utf8proc_charwidth(code);
    } else if (length > 1) {
        shown.width = snprintf(shown.text, sizeof shown.text, "\\u%04x", (unsigned)code);
    } else {
        shown.width = snprintf(shown.text, sizeof shown.text, "\\x%02x", (unsigned char)*string);
    }
    return shown;
}

void et_display_append(et_text *out, const char *string) {
    while (*string) {
        glyph shown = next_glyph(string);
        et_text_puts(out, shown.text);
        string += shown.source_length;
    }
}

int et_display_width(const char *string) {
    int width = 0;
    while (*string) {
        glyph shown = next_glyph(string);
        width += shown.width;
        string += shown.source_length;
    }
    return width;
}

size_t et_display_fit(const char *string, int columns) {
    size_t length = 0;
    while (string[length]) {
        glyph shown = next_glyph(string + length);
        columns -= shown.width;
        if (columns < 0) break;
        length += shown.source_length;
    }
    return length;
}

et_figure et_figure_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    et_figure figure = {{0}};
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && digits[from - 1] != '-' && (length - from) % 3 == 0) figure.text[to++] = ',';
        figure.text[to++] = digits[from];
    }
    return figure;
}

et_figure et_figure_counted(int64_t count, const char *noun) {
    et_figure figure = et_figure_count(count);
    size_t used = strlen(figure.text);
    snprintf(figure.text + used, sizeof figure.text - used, " %s%s", noun, count == 1 ? "" : "s");
    return figure;
}

et_figure et_figure_score(double score) {
    double size = fabs(score);
    if (size >= 1000 && size < 1e12) return et_figure_count(llround(score));
    et_figure figure;
    if (size >= 1000 || (size > 0 && size < 1e-3))
        snprintf(figure.text, sizeof figure.text, "%.3e", score);
    else
        snprintf(figure.text, sizeof figure.text, "%.*f", size < 10 ? 4 : 2, score);
    return figure;
}

et_figure et_figure_duration(double seconds) {
    et_figure figure;
    int whole = (int)lround(fmin(seconds, 1e9));
    if (seconds < 0.9995)
        snprintf(figure.text, sizeof figure.text, "%.0f ms", seconds * 1e3);
    else if (whole < 60)
        snprintf(figure.text, sizeof figure.text, "%.1f s", seconds);
    else if (whole < 3600)
        snprintf(figure.text, sizeof figure.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(figure.text, sizeof figure.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return figure;
}

et_figure et_figure_bytes(double bytes) {
    et_figure figure;
    if (bytes < 0x1p10)
        snprintf(figure.text, sizeof figure.text, "%.0f B", bytes);
    else if (bytes < 0x1p20)
        snprintf(figure.text, sizeof figure.text, "%.1f KiB", bytes * 0x1p-10);
    else if (bytes < 0x1p30)
        snprintf(figure.text, sizeof figure.text, "%.1f MiB", bytes * 0x1p-20);
    else
        snprintf(figure.text, sizeof figure.text, "%.2f GiB", bytes * 0x1p-30);
    return figure;
}

/* Three digits, in the largest of `units` that leaves a whole part. Each is a thousand of the one before. */
static et_figure in_units(double value, const char *const *units) {
    for (; fabs(value) >= 999.5 && units[1]; units++) value /= 1000;
    et_figure figure;
    int decimals = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", decimals, value, *units);
    return figure;
}

et_figure et_figure_latency(double seconds) {
    if (seconds >= 0.9995) return et_figure_duration(seconds);
    return in_units(seconds * 1e6, (const char *[]){"µs", "ms", NULL});
}

et_figure et_figure_amount(double amount) {
    if (fabs(amount) < 999.5) return et_figure_count(llround(amount));
    return in_units(amount / 1000, (const char *[]){"k", "M", "G", "T", "P", NULL});
}

et_figure et_figure_share(double share) {
    et_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f%%", fabs(share) < 0.0995, 100 * share);
    return figure;
}
