#include "data/records.h"

#include "data/unicode.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static const size_t longest_cell = (size_t)ET_MOST_CELL_MIB << 20;

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static const char *skip_padding(const et_scanner *scanner, const char *at) {
    while (at < scanner->end && (*at == ' ' || (*at == '\t' && scanner->delimiter != '\t'))) at++;
    return at;
}

static inline et_span trim(const char *begin, const char *end) {
    while (begin < end && *begin == ' ') begin++;
    et_span span = {begin, (size_t)(end - begin)};
    bool bare = begin == end || ((signed char)*begin > ' ' && (signed char)end[-1] > ' ');
    return bare ? span : et_trim(span);
}

static const char *find_field_end(const et_scanner *scanner, const char *at) {
    const char *end = at + ET_MIN((size_t)(scanner->end - at), 2 * longest_cell);
    char delimiter = scanner->delimiter;
    for (; at < end; at++) {
        if (*at == delimiter) break;
        if ((unsigned char)*at <= '\r' && (is_line_end(*at) || (*at == '\t' && delimiter == ' '))) break;
    }
    return at;
}

/* NULL if there is none. Adds the line breaks before it to `breaks`. */
static const char *find_closing_quote(const char *at, const char *end, uint32_t *breaks) {
    for (; at < end; at++) {
        if (*at == '"' && (at + 1 == end || at[1] != '"')) return at;
        at += *at == '"';
        *breaks += *at == '\r' || (*at == '\n' && at[-1] != '\r');
    }
    return NULL;
}

/* Leaves `field->quoted` false for text that only starts with a quotation, as in: "Hi" she said. */
static et_status scan_quoted(et_scanner *scanner, et_scanned_field *field, et_error *err) {
    uint32_t breaks = 0;
    size_t reach = ET_MIN((size_t)(scanner->end - scanner->at), longest_cell + 4);
    const char *close = find_closing_quote(scanner->at + 1, scanner->at + reach, &breaks);
    const char *next = close ? close + 1 : scanner->end;
    if (scanner->delimiter != ' ') next = skip_padding(scanner, next);
    if (close && find_field_end(scanner, next) == next) {
        *field = (et_scanned_field){trim(scanner->at + 1, close), true};
        scanner->at = next;
        scanner->line += breaks;
    } else if (!close && scanner->at + reach < scanner->end) {
        return et_fail(err, ET_INVALID,
                       "%s:%u: a quote opens here and is not closed within the limit of %d MiB for a cell; "
                       "if quotes are plain text in this file, set preprocessing.reader.quoting=false",
                       scanner->path, scanner->line, ET_MOST_CELL_MIB);
    } else if (!close || breaks) {
        return et_fail(
            err, ET_INVALID,
            "%s:%u: a quote opens here and is never closed at the end of a cell; if quotes are plain "
            "text in this file, set preprocessing.reader.quoting=false",
            scanner->path, scanner->line);
    }
    return ET_OK;
}

static et_status scan_field(et_scanner *scanner, et_scanned_field *field, et_error *err) {
    uint32_t line = scanner->line;
    const char *begin = scanner->at = skip_padding(scanner, scanner->at);
    field->quoted = false;
    if (begin < scanner->end && *begin == '"' && scanner->quoting) ET_TRY(scan_quoted(scanner, field, err));
    if (!field->quoted) {
        scanner->at = find_field_end(scanner, begin);
        field->span = trim(begin, scanner->at);
    }
    if (field->span.length > longest_cell)
        return et_fail(err, ET_INVALID, "%s:%u: a cell is longer than the limit of %d MiB", scanner->path,
                       line, ET_MOST_CELL_MIB);
    return ET_OK;
}

void et_scan_past_line(et_scanner *scanner) {
    const char *at = scanner->at, *end = scanner->end;
    while (at < end && !is_line_end(*at)) at++;
    /* Windows programs that write CR LF in text mode end lines with CR CR LF. */
    if (end - at > 2 && !memcmp(at, "\r\r\n", 3)) at++;
    if (end - at > 1 && !memcmp(at, "\r\n", 2)) at++;
    scanner->at = at + (at < end);
    scanner->line++;
}

enum {
    BLOCK = 16
};

/* A bit for each byte of the block that is the delimiter, a quote or a line end. */
static inline unsigned find_marks(const char *block, char delimiter) {
#ifdef __SSE2__
    __m128i bytes = _mm_loadu_si128((const __m128i *)block);
    __m128i ends = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r'));
    return (unsigned)_mm_movemask_epi8(ends | _mm_cmpeq_epi8(bytes, _mm_set1_epi8(delimiter)) |
                                       _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')));
#else
    unsigned marks = 0;
    for (int i = 0; i < BLOCK; i++)
        marks |= (unsigned)(block[i] == delimiter || block[i] == '"' || is_line_end(block[i])) << i;
    return marks;
#endif
}

/* Takes the fields up to the first quote a block at a time. Returns whether they are the whole line. */
static bool scan_bare_fields(et_scanner *scanner, et_scanned_record *record) {
    const char *begin = scanner->at, *end = begin + ET_MIN((size_t)(scanner->end - begin), longest_cell);
    char delimiter = scanner->delimiter;
    uint32_t count = 0, filled = 0;
    char stop = 0;
    for (const char *block = begin; !stop && end - block >= BLOCK && count < ET_MOST_COLUMNS - BLOCK;
         block += BLOCK) {
        for (unsigned marks = find_marks(block, delimiter); marks; marks &= marks - 1) {
            const char *at = block + __builtin_ctz(marks);
            if (*at != delimiter) stop = *at;
            if (stop == '"') break;
            et_span span = trim(begin, at);
            record->fields[count++] = (et_scanned_field){span, false};
            filled += span.length > 0;
            begin = at + !stop;
            if (stop) break;
        }
    }
    scanner->at = begin;
    record->count = count;
    record->filled = filled;
    return is_line_end(stop);
}

static et_status scan_line(et_scanner *scanner, et_scanned_record *record, et_error *err) {
    record->count = record->filled = 0;
    record->line = scanner->line;
    bool ended = scanner->delimiter != ' ' && scan_bare_fields(scanner, record);
    while (!ended) {
        if (record->count == ET_MOST_COLUMNS)
            return et_fail(err, ET_INVALID, "%s:%u: more than the limit of %d columns", scanner->path,
                           record->line, ET_MOST_COLUMNS);
        et_scanned_field *field = &record->fields[record->count++];
        ET_TRY(scan_field(scanner, field, err));
        record->filled += field->span.length > 0;
        if (scanner->delimiter == ' ') scanner->at = skip_padding(scanner, scanner->at);
        if (scanner->at == scanner->end || is_line_end(*scanner->at)) break;
        scanner->at += scanner->delimiter != ' ';
    }
    et_scan_past_line(scanner);
    return ET_OK;
}

et_status et_scan_record(et_scanner *scanner, et_scanned_record *record, et_error *err) {
    record->skipped = 0;
    while (scanner->at < scanner->end) {
        ET_TRY(scan_line(scanner, record, err));
        /* A table of one column writes a missing value as "". */
        if (record->filled || (record->count == 1 && record->fields[0].quoted)) return ET_OK;
        record->skipped += record->count > 1;
    }
    record->count = record->filled = 0;
    return ET_OK;
}

et_span et_field_text(et_scanned_field field, et_text *scratch) {
    if (!field.quoted || !memchr(field.span.text, '"', field.span.length)) return field.span;
    scratch->length = 0;
    for (size_t i = 0; i < field.span.length; i += 1 + (field.span.text[i] == '"'))
        et_text_append(scratch, field.span.text + i, 1);
    return scratch->failed ? field.span : (et_span){scratch->data, scratch->length};
}
