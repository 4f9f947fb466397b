#include "data/dialect.h"

#include <string.h>

/* Detection looks at the first records only. It passes over a record that cannot be scanned: reading reports
 * it. */
enum {
    SAMPLE_RECORDS = 256
};

static bool peek(et_scanner *scanner, et_scanned_record *record) {
    et_error ignored;
    return et_scan_record(scanner, record, &ignored) == ET_OK && record->count;
}

typedef enum {
    MISSING,
    NUMBER,
    WORD
} cell_kind;

static cell_kind classify(et_span cell, double *value) {
    if (et_parse_number(cell, '.', value) || et_parse_number(cell, ',', value)) return NUMBER;
    return et_spells_missing(cell) || et_spells_no_number(cell) ? MISSING : WORD;
}

/* How well a delimiter cuts the sample. */
typedef struct {
    uint32_t width; /* the commonest count of fields; 1 if the delimiter does not fit at all */
    double share;   /* of records with that count */
    bool trailing;  /* each of them ends in an empty field */
} shape;

static shape measure(et_scanner scanner, et_scanned_record *record) {
    uint32_t counts[SAMPLE_RECORDS], titles = 0, records = 0, most = 0;
    bool ends_empty[SAMPLE_RECORDS];
    while (titles + records < SAMPLE_RECORDS && peek(&scanner, record)) {
        if (!records && record->count == 1) {
            titles++;
            continue;
        }
        ends_empty[records] = !record->fields[record->count - 1].span.length;
        counts[records++] = record->count;
    }
    shape best = {.width = 1};
    for (uint32_t i = 0; i < records; i++) {
        uint32_t same = 0, empty = 0;
        for (uint32_t j = i; j < records; j++) {
            same += counts[j] == counts[i];
            empty += counts[j] == counts[i] && ends_empty[j];
        }
        if (same <= most) continue;
        most = same;
        best = (shape){counts[i], (double)same / (titles + records), empty == same};
    }
    return best.width > 1 && (!titles || most > titles / 4 + 1) ? best : (shape){.width = 1};
}

/* A column of phrases also splits at spaces, but not evenly from its first line on, and into no numbers. */
static bool is_spaced_table(et_scanner scanner, et_scanned_record *record, shape found) {
    if (found.share < 0.7 || !peek(&scanner, record) || record->count == 1) return false;
    for (int i = 0; i < SAMPLE_RECORDS && record->count; i++) {
        double value;
        for (uint32_t j = 0; j < record->count && record->count == found.width; j++)
            if (classify(record->fields[j].span, &value) == NUMBER) return true;
        if (!peek(&scanner, record)) break;
    }
    return false;
}

static char detect_delimiter(et_scanner scanner, et_scanned_record *record) {
    char best = ',';
    double best_share = 0;
    /* A tie goes to the earlier one, since commas also occur within numbers and phrases. */
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        scanner.delimiter = *candidate;
        double share = measure(scanner, record).share;
        if (share <= best_share) continue;
        best = *candidate;
        best_share = share;
    }
    if (best_share == 1) return best;
    scanner.delimiter = ' ';
    shape spaced = measure(scanner, record);
    bool better = best_share < 0.5 || (spaced.share == 1 && best_share > 0.7);
    if (better && is_spaced_table(scanner, record, spaced)) return ' ';
    return best;
}

/* Excel's way to state the delimiter: a first line such as sep=; */
static char take_stated_delimiter(et_scanner *scanner) {
    const char *at = scanner->at + (scanner->at < scanner->end && *scanner->at == '"');
    if (scanner->end - at < 6 || !et_span_is_one_of((et_span){at, 4}, "sep=")) return 0;
    if (!strchr("\"\r\n", at[5]) || strchr("\"\r\n", at[4]) || at[4] & 0x80) return 0;
    et_scan_past_line(scanner);
    return at[4];
}

/* A column's first cell, and what the sample holds below it. */
typedef struct {
    et_span first, second;
    uint32_t numbers, words, first_repeats, second_repeats;
} column_sample;

static uint32_t sample_columns(et_scanner scanner, et_scanned_record *record, column_sample *columns) {
    if (!peek(&scanner, record)) return 0;
    uint32_t width = record->count;
    for (uint32_t j = 0; j < width; j++) columns[j] = (column_sample){.first = record->fields[j].span};
    for (int i = 0; i < SAMPLE_RECORDS && peek(&scanner, record); i++) {
        uint32_t count = ET_MIN(width, record->count), repeats = 0;
        for (uint32_t j = 0; j < count; j++)
            repeats += et_same_span(record->fields[j].span, columns[j].first);
        if (repeats == width && width > 1) continue; /* perhaps the header again */
        for (uint32_t j = 0; j < count; j++) {
            et_span cell = record->fields[j].span;
            double value;
            cell_kind kind = classify(cell, &value);
            columns[j].numbers += kind == NUMBER;
            columns[j].words += kind == WORD;
            columns[j].first_repeats += et_same_span(cell, columns[j].first);
            columns[j].second_repeats += et_same_span(cell, columns[j].second);
            if (i == 0) columns[j].second = cell;
        }
    }
    return width;
}

typedef enum {
    DATA_ROW,
    LIKELY_HEADER, /* words above words */
    SURE_HEADER
} verdict;

static verdict judge_first_row(et_scanner scanner, et_scanned_record *record, column_sample *columns) {
    uint32_t width = sample_columns(scanner, record, columns), numbers = 0, positions = 0, years = 0;
    bool rising = true, word_repeats = false, word_above_classes = false;
    double value, previous = 0;
    for (uint32_t j = 0; j < width; j++) {
        const column_sample *column = &columns[j];
        cell_kind kind = classify(column->first, &value);
        if (kind == WORD) {
            if (column->numbers > 4 * column->words && !column->first_repeats) return SURE_HEADER;
            word_repeats |= column->first_repeats > 0;
            word_above_classes |= column->second_repeats > 2;
        } else if (kind == NUMBER) {
            rising &= !numbers || value > previous;
            positions += value == numbers && column->first.length < 7 &&
                         !memchr(column->first.text, '.', column->first.length);
            years += column->first.length == 4 && value >= 1900 && value <= 2100;
            previous = value;
            numbers++;
        }
    }
    if (word_repeats) return DATA_ROW;
    if (!numbers) return LIKELY_HEADER;
    /* Names can be numbers: positions as pandas writes them, years, or wavelengths beside a label. */
    bool numbered = (positions == numbers && numbers > 2) || (years == numbers && numbers > 1) ||
                    (word_above_classes && numbers > 4);
    return rising && numbered ? LIKELY_HEADER : DATA_ROW;
}

/* Returns the position of the table's first record. Lines above it are titles only where that is beyond
 * doubt, since a header or a row with the wrong number of fields must be refused, never dropped. */
static et_scanner skip_titles(et_scanner top, uint32_t width, et_scanned_record *record,
                              column_sample *columns) {
    et_scanner next = top, past_lone_lines = top;
    bool all_lone = true, all_one_cell = true;
    for (int i = 0; i < SAMPLE_RECORDS; i++) {
        et_scanner here = next;
        if (!peek(&next, record)) break;
        double value;
        et_span first = record->fields[0].span;
        if (record->count == width && record->filled > ET_MAX(1, width / 2)) {
            if (i == 0) return top;
            bool set_apart = width > 2 && (record->line > top.line + 1 || classify(first, &value) == NUMBER);
            verdict found = judge_first_row(here, record, columns);
            return found == SURE_HEADER || (all_one_cell && (found == LIKELY_HEADER || set_apart))
                       ? here
                       : past_lone_lines;
        }
        bool worded = classify(first, &value) == WORD;
        all_one_cell &= worded && record->filled == 1;
        all_lone &= worded && (record->count == 1 || (*first.text == '#' && record->count != width));
        if (all_lone) past_lone_lines = next;
    }
    return past_lone_lines;
}

static void remark_on_delimiter(et_draft *draft, char delimiter) {
    if (delimiter == ';') et_remark(draft, "separated by semicolons");
    if (delimiter == '|') et_remark(draft, "separated by bars");
    if (delimiter == ' ') et_remark(draft, "separated by spaces");
}

static et_status count_columns(et_dialect *dialect, shape found, et_scanned_record *record, et_error *err) {
    et_scanner scanner = dialect->start;
    ET_TRY(et_scan_record(&scanner, record, err));
    if (!record->count) return et_fail(err, ET_INVALID, "%s: the file holds no table", scanner.path);
    dialect->columns = dialect->most_fields = record->count;
    if (!dialect->has_header) return ET_OK;
    if (found.trailing && found.width == record->count + 1) dialect->most_fields++;
    while (dialect->columns > found.width && !record->fields[dialect->columns - 1].span.length)
        dialect->columns--;
    return ET_OK;
}

et_status et_detect_dialect(et_dialect *out, et_span text, const et_reader_options *options,
                            et_scanned_record *record, et_pool *pool, et_draft *draft, et_error *err) {
    et_scanner top = {text.text,          text.text + text.length, 1,
                      options->delimiter, options->quoting,        draft->path};
    for (int64_t i = 0; i < options->skip_lines && top.at < top.end; i++) et_scan_past_line(&top);
    char stated = take_stated_delimiter(&top);
    if (!top.delimiter) top.delimiter = stated;
    if (!top.delimiter) {
        top.delimiter = detect_delimiter(top, record);
        remark_on_delimiter(draft, top.delimiter);
    }
    column_sample *columns;
    ET_NEW(pool, columns, et_most_fields(text.length), err);
    shape found = measure(top, record);
    out->start =
        options->skip_lines < 0 && found.width > 1 ? skip_titles(top, found.width, record, columns) : top;
    if (out->start.at != top.at) et_remark(draft, "skipped the title above line %u", out->start.line);
    out->has_header =
        options->header < 0 ? judge_first_row(out->start, record, columns) != DATA_ROW : options->header;
    ET_TRY(count_columns(out, found, record, err));
    if (options->header < 0 && !out->has_header)
        et_remark(draft, "no header, so the columns are column_1 to column_%u", out->columns);
    return ET_OK;
}
