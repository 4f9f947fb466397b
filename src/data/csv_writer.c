#include "data/csv_writer.h"

#include "base/file.h"
#include "data/cell.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void drain(et_csv_writer *writer) {
    if (writer->text)
        et_text_append(writer->text, writer->buffer, writer->used);
    else if (writer->status == ET_OK)
        writer->status =
            et_write_all(writer->fd, writer->name, writer->buffer, writer->used, &writer->failure);
    writer->used = 0;
}

static void put(et_csv_writer *writer, char c) {
    if (writer->used == sizeof writer->buffer) drain(writer);
    writer->buffer[writer->used++] = c;
}

static void put_text(et_csv_writer *writer, const char *text) {
    for (; *text; text++) put(writer, *text);
}

static void begin_cell(et_csv_writer *writer, bool empty) {
    if (writer->cells++) put(writer, ',');
    writer->last_was_empty = empty;
}

static bool is_formula(const char *text) {
    double value;
    if (!*text || !strchr("=+-@\t\r", *text)) return false;
    return !et_parse_number(et_span_of(text), '.', &value) && !et_parse_number(et_span_of(text), ',', &value);
}

void et_csv_text(et_csv_writer *writer, const char *text) {
    begin_cell(writer, !*text);
    /* Some spreadsheets cut at semicolons or tabs, which could start a formula in the middle of a cell. */
    bool quoted = strpbrk(text, ",;\t\"\r\n");
    if (quoted) put(writer, '"');
    if (!writer->exact && is_formula(text)) put(writer, '\'');
    for (; *text; text++) {
        if (*text == '"') put(writer, '"');
        put(writer, *text);
    }
    if (quoted) put(writer, '"');
}

void et_csv_integer(et_csv_writer *writer, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    begin_cell(writer, false);
    put_text(writer, text);
}

/* `value` times ten to the `power`, within a few roundings. */
static double scale(double value, int power) {
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    for (; power > 15; power -= 15) value *= 1e15;
    for (; power < -15; power += 15) value /= 1e15;
    return power < 0 ? value / powers[-power] : value * powers[power];
}

typedef struct {
    int64_t digits;
    int exponent;
} decimal;

/* The point halfway to a neighbouring float, in units of ten to the `exponent`, moved towards `value` by more
 * than the scaling can be wrong. A whole number that lies exactly there is kept if it rounds to `value`. */
static double halfway(float value, double neighbour, int exponent) {
    double point = (value + neighbour) / 2, scaled = scale(point, -exponent);
    bool exact = value > 0x1p24 && exponent <= 15 && fmod(point, scale(1, ET_MAX(exponent, 0))) == 0;
    if (exact && (float)point == value) return scaled;
    return scaled + (neighbour < value ? 0.001 : -0.001);
}

/* Scales the interval that rounds to this positive float to whole numbers of about eleven digits, and drops
 * digits while a number is left in it. */
static decimal shortest_decimal(float value) {
    int exponent = (int)floor(ilogbf(value) * 0.30103) - 10;
    double middle = scale(value, -exponent), unit = 1;
    int64_t low = (int64_t)ceil(halfway(value, nextafterf(value, 0), exponent));
    int64_t high = (int64_t)halfway(value, value < FLT_MAX ? nextafterf(value, INFINITY) : 0x1p128, exponent);
    for (; (low + 9) / 10 <= high / 10; exponent++) {
        low = (low + 9) / 10;
        high /= 10;
        unit *= 10;
    }
    int64_t nearest = llround(middle / unit);
    return (decimal){ET_MAX(low, ET_MIN(high, nearest)), exponent};
}

static void put_decimal(et_csv_writer *writer, decimal number) {
    char reversed[20];
    int count = 0;
    for (int64_t rest = number.digits; rest; rest /= 10) reversed[count++] = (char)('0' + rest % 10);
    int magnitude = count - 1 + number.exponent;
    bool scientific = magnitude < -5 || magnitude > 15;
    int last = scientific ? 1 - count : number.exponent; /* the place of the last digit; 0 is the units' */
    for (int place = ET_MAX(last + count - 1, 0); place >= ET_MIN(last, 0); place--) {
        if (place == -1) put(writer, '.');
        put(writer, place >= last && place < last + count ? reversed[place - last] : '0');
    }
    if (!scientific) return;
    char exponent[16];
    snprintf(exponent, sizeof exponent, "e%d", magnitude);
    put_text(writer, exponent);
}

static void put_float(et_csv_writer *writer, float value) {
    if (value < 0) put(writer, '-');
    if (value == 0 || !isfinite(value))
        put_text(writer, value == 0 ? "0" : isnan(value) ? "nan" : "inf");
    else
        put_decimal(writer, shortest_decimal(fabsf(value)));
}

void et_csv_float(et_csv_writer *writer, float value) {
    begin_cell(writer, isnan(value));
    if (!isnan(value)) put_float(writer, value);
}

void et_csv_vector(et_csv_writer *writer, const double *values, size_t count) {
    begin_cell(writer, count == 0);
    for (size_t i = 0; i < count; i++) {
        if (i) put(writer, ' ');
        put_float(writer, (float)values[i]);
    }
}

static et_status report(const et_csv_writer *writer, et_error *err) {
    if (writer->status != ET_OK) *err = writer->failure;
    return writer->status;
}

et_status et_csv_end_row(et_csv_writer *writer, et_error *err) {
    if (writer->cells == 1 && writer->last_was_empty)
        put_text(writer, "\"\""); /* readers skip a blank line */
    put(writer, '\n');
    writer->cells = 0;
    return report(writer, err);
}

et_status et_csv_flush(et_csv_writer *writer, et_error *err) {
    drain(writer);
    return report(writer, err);
}
