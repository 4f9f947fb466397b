/* Reads JSON Lines, or one array of objects. Each object is a row, and a nested object gives columns such as
 * address.city. A list stays in its cell as JSON. */
#include "data/escape.h"
#include "data/reader.h"
#include "data/unicode.h"

enum {
    /* Rows lack keys freely, up to this many cells for each byte of text beyond a first million. */
    MOST_CELLS_PER_BYTE = 16,
    FREE_CELLS = 1 << 20
};

typedef struct {
    et_builder *builder;
    const char *begin, *end;
    bool in_array;
    uint32_t first_row;
} json_file;

typedef struct {
    const json_file *file;
    const char *at;
    uint32_t line;
    et_chunk *chunk;
    uint32_t next_column; /* most likely */
    et_text name;         /* of the current value */
    et_error *err;
} json_parser;

static bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Comments, and the fences of Markdown, run to the end of their line. */
static bool starts_remark(const char *at, const char *end) {
    return (*at == '/' || *at == '`') && at + 1 < end && at[1] == *at;
}

/* The next character that matters, or 0 at the end. */
static char peek(json_parser *p) {
    for (const char *end = p->file->end; p->at < end; p->at++) {
        if (starts_remark(p->at, end))
            while (p->at + 1 < end && p->at[1] != '\n' && p->at[1] != '\r') p->at++;
        else if (!is_blank(*p->at))
            return *p->at;
        p->line += *p->at == '\n' || (*p->at == '\r' && (p->at + 1 == end || p->at[1] != '\n'));
    }
    return '\0';
}

static bool take(json_parser *p, char wanted) {
    bool found = peek(p) == wanted;
    p->at += found;
    return found;
}

static et_status expected(json_parser *p, const char *what) {
    const char *path = p->file->builder->draft->path;
    if (!peek(p))
        return et_fail(p->err, ET_INVALID, "%s:%u: the JSON is cut short: expected %s", path, p->line, what);
    int shown = 0;
    while (p->at + shown < p->file->end && (shown < 20 || (p->at[shown] & 0xc0) == 0x80) &&
           (unsigned char)p->at[shown] >= ' ')
        shown++;
    return et_fail(p->err, ET_INVALID, "%s:%u: not valid JSON: expected %s, found '%.*s'", path, p->line,
                   what, shown, p->at);
}

static et_status check_limits(const json_parser *p, size_t length, int depth) {
    const char *path = p->file->builder->draft->path;
    if (depth > ET_MOST_NESTING)
        return et_fail(p->err, ET_INVALID, "%s:%u: nested deeper than the limit of %d levels", path, p->line,
                       ET_MOST_NESTING);
    if (length > (size_t)ET_MOST_CELL_MIB << 20)
        return et_fail(p->err, ET_INVALID, "%s:%u: a cell is longer than the limit of %d MiB", path, p->line,
                       ET_MOST_CELL_MIB);
    return ET_OK;
}

/* From its opening quote. `out` is what stands between the quotes. */
static et_status scan_string(json_parser *p, et_span *out, bool *escaped) {
    const char *begin = p->at + 1, *at = begin, *end = p->file->end;
    for (*escaped = false; at < end && *at != '"' && *at != '\n'; at++) {
        if (*at != '\\' || at + 1 == end) continue;
        *escaped = true;
        at += at[1] != '\n';
    }
    if (at == end || *at != '"')
        return et_fail(p->err, ET_INVALID, "%s:%u: not valid JSON: a string is not closed on its line",
                       p->file->builder->draft->path, p->line);
    *out = (et_span){begin, (size_t)(at - begin)};
    p->at = at + 1;
    return check_limits(p, out->length, 0);
}

static bool is_word_character(char c) {
    return et_is_digit(c) || et_is_letter(c) || c == '.' || c == '-' || c == '+';
}

/* A number, true, false or null; also NaN and Infinity, as Python writes them. */
static et_status scan_word(json_parser *p, et_span *out) {
    *out = (et_span){p->at, 0};
    while (p->at + out->length < p->file->end && is_word_character(p->at[out->length])) out->length++;
    double value;
    if (!et_scan_plain(*out, &(et_plain){0}) && !et_span_is_one_of(*out, "true false null nan") &&
        !et_parse_number(*out, '.', &value))
        return expected(p, "a value");
    p->at += out->length;
    return ET_OK;
}

static et_status scan_key(json_parser *p, et_span *key, bool *escaped) {
    if (peek(p) != '"') return expected(p, "a key in double quotes");
    ET_TRY(scan_string(p, key, escaped));
    return take(p, ':') ? ET_OK : expected(p, "a colon");
}

/* Appends the value with the same spacing however it was written. */
static et_status copy_value(json_parser *p, et_text *out, int depth) {
    char first = peek(p), last = first == '[' ? ']' : '}';
    const char *begin = p->at;
    et_span span;
    bool escaped;
    ET_TRY(check_limits(p, out->length, depth));
    if (first != '[' && first != '{') {
        ET_TRY(first == '"' ? scan_string(p, &span, &escaped) : scan_word(p, &span));
        et_text_append(out, begin, (size_t)(p->at - begin));
        return ET_OK;
    }
    et_text_append(out, p->at++, 1);
    for (bool more = !take(p, last); more;) {
        if (first == '{') {
            ET_TRY(scan_key(p, &span, &escaped));
            et_text_append(out, span.text - 1, span.length + 2);
            et_text_puts(out, ": ");
        }
        ET_TRY(copy_value(p, out, depth + 1));
        more = take(p, ',');
        if (more) et_text_append(out, ", ", 2);
        if (!more && !take(p, last)) return expected(p, first == '[' ? "a comma or ]" : "a comma or }");
    }
    et_text_append(out, &last, 1);
    return check_limits(p, out->length, depth);
}

static et_status scan_cell(json_parser *p, et_span *cell, int depth) {
    et_text *scratch = &p->chunk->scratch;
    char first = peek(p);
    bool copied = true;
    scratch->length = 0;
    if (first == '[') {
        ET_TRY(copy_value(p, scratch, depth));
    } else if (first == '"') {
        ET_TRY(scan_string(p, cell, &copied));
        if (copied) et_append_unescaped(scratch, *cell);
    } else {
        ET_TRY(scan_word(p, cell));
        if (first == 'n' || first == 'N') cell->length = 0;
        return ET_OK;
    }
    if (scratch->failed) return et_fail_memory(p->err);
    *cell = et_trim(copied ? (et_span){scratch->data, scratch->length} : *cell);
    return ET_OK;
}

static et_status check_density(const json_file *file, uint64_t rows, uint64_t columns, const char *from,
                               const char *to, et_error *err) {
    if (rows * columns <= FREE_CELLS + (uint64_t)(to - from) * MOST_CELLS_PER_BYTE) return ET_OK;
    return et_fail(
        err, ET_INVALID,
        "%s: its objects have too few keys in common to be rows of one table (the limit is %d cells "
        "for each byte); put keys that vary into a list",
        file->builder->draft->path, MOST_CELLS_PER_BYTE);
}

static void fill_gap(et_piece *piece, uint32_t rows) {
    while (piece->rows < rows) et_piece_add_level(piece, et_span_of(""));
}

static et_status find_piece(json_parser *p, et_piece **out) {
    et_chunk *chunk = p->chunk;
    et_compose(&p->name, 0);
    if (p->name.failed) return et_fail_memory(p->err);
    et_span name = {p->name.data, p->name.length};
    int32_t id = (int32_t)p->next_column;
    if (p->next_column >= chunk->names.count ||
        strcmp(et_dictionary_text(&chunk->names, p->next_column).text, name.text))
        id = et_dictionary_add(&chunk->names, name);
    if (id < 0) return et_fail_memory(p->err);
    if (id == ET_MOST_COLUMNS || chunk->names.text.length > (size_t)ET_MOST_NAMES_MIB << 20)
        return et_fail(p->err, ET_INVALID,
                       "%s:%u: more than the limit of %d columns or %d MiB of their names",
                       p->file->builder->draft->path, p->line, ET_MOST_COLUMNS, ET_MOST_NAMES_MIB);
    p->next_column = (uint32_t)id + 1;
    ET_TRY(et_chunk_widen(chunk, p->next_column, p->err));
    *out = &chunk->columns[id].piece;
    return ET_OK;
}

static et_status read_cell(json_parser *p, int depth) {
    et_span cell;
    et_piece *piece;
    ET_TRY(scan_cell(p, &cell, depth));
    ET_TRY(find_piece(p, &piece));
    if (piece->rows > p->chunk->rows)
        return et_fail(p->err, ET_INVALID, "%s:%u: the key '%.60s' appears twice in one row",
                       p->file->builder->draft->path, p->line, p->name.data);
    fill_gap(piece, p->chunk->rows);
    et_piece_add(piece, cell, p->file->builder->listed_missing);
    return ET_OK;
}

/* From after its opening brace. */
static et_status read_object(json_parser *p, int depth) {
    ET_TRY(check_limits(p, 0, depth));
    if (take(p, '}')) return ET_OK;
    et_compose(&p->name, 0);
    size_t prefix = p->name.length;
    do {
        et_span key = {0};
        bool escaped;
        ET_TRY(scan_key(p, &key, &escaped));
        p->name.length = prefix;
        et_text_append(&p->name, ".", depth > 1);
        et_append_unescaped(&p->name, et_trim(key));
        ET_TRY(take(p, '{') ? read_object(p, depth + 1) : read_cell(p, depth + 1));
    } while (take(p, ','));
    return take(p, '}') ? ET_OK : expected(p, "a comma or }");
}

/* Goes on to the start of the next row, or to the end of the text. */
static et_status leave_row(json_parser *p) {
    if (!peek(p) && !p->file->in_array) return ET_OK;
    bool comma = p->file->in_array && take(p, ',');
    if (p->file->in_array && take(p, ']')) return peek(p) ? expected(p, "nothing after the array") : ET_OK;
    if (p->file->in_array && !comma) return expected(p, "a comma or ]");
    return peek(p) ? ET_OK : expected(p, "an object");
}

static et_status read_rows(json_parser *p, const char *limit) {
    et_chunk *chunk = p->chunk;
    for (const char *from = p->at; p->at < limit;) {
        uint32_t line = p->line;
        if (!take(p, '{')) return expected(p, "an object such as {\"size\": 3}, one for each row");
        p->name.length = p->next_column = 0;
        ET_TRY(read_object(p, 1));
        et_chunk_end_row(chunk, line);
        ET_TRY(check_density(p->file, chunk->rows, chunk->column_count, from, p->at, p->err));
        ET_TRY(leave_row(p));
    }
    for (uint32_t i = 0; i < chunk->column_count; i++) fill_gap(&chunk->columns[i].piece, chunk->rows);
    return ET_OK;
}

static et_status parse(void *file, et_chunk *chunk, et_bookmark *cursor, const char *limit, et_error *err) {
    json_parser parser = {file, cursor->at, cursor->line, chunk, .err = err};
    et_status status = read_rows(&parser, limit);
    et_text_free(&parser.name);
    *cursor = (et_bookmark){parser.at, parser.line};
    return status;
}

static const char *before_blanks(const json_file *file, const char *at) {
    while (at > file->begin && is_blank(*--at)) continue;
    return at;
}

static const char *guess(void *user, const char *from, const char *limit) {
    const json_file *file = user;
    for (const char *at = from; (at = memchr(at, '{', (size_t)(limit - at))); at++) {
        const char *before = before_blanks(file, at);
        if (file->in_array ? *before == ',' && *before_blanks(file, before) == '}' : *before == '}')
            return at;
    }
    return NULL;
}

static et_status keep(void *user, et_chunk *chunk, uint32_t first_line, et_error *err) {
    (void)first_line;
    const json_file *file = user;
    et_draft *draft = file->builder->draft;
    for (uint32_t i = 0; i < chunk->column_count; i++)
        ET_TRY(et_draft_column(draft, et_dictionary_text(&chunk->names, i), &chunk->columns[i].column, err));
    return check_density(file, draft->rows - file->first_row + chunk->rows, draft->column_count, file->begin,
                         file->end, err);
}

/* Past the value, without checking it. */
static void skim_value(json_parser *p) {
    et_span span;
    bool escaped;
    for (size_t depth = 0; peek(p) && (depth || !strchr(",]}", *p->at));) {
        depth += (size_t)((*p->at == '[' || *p->at == '{') - (*p->at == ']' || *p->at == '}'));
        if (*p->at != '"')
            p->at++;
        else if (scan_string(p, &span, &escaped) != ET_OK)
            return;
    }
}

/* Whether the text is a single object that holds the table, by columns or under a key, instead of one row. */
static bool wraps_table(json_parser p) {
    bool all_nested = true, lists_objects = false, escaped;
    et_span key;
    take(&p, '{');
    do {
        if (scan_key(&p, &key, &escaped) != ET_OK) return false;
        json_parser inside = p;
        lists_objects |= take(&inside, '[') && take(&inside, '{');
        all_nested &= peek(&p) == '[' || peek(&p) == '{';
        skim_value(&p);
    } while (take(&p, ','));
    return (all_nested || lists_objects) && take(&p, '}') && !peek(&p);
}

/* JSON opens an object with a key, or a list with an object or a list; a header such as "[mm],x" does not. */
bool et_is_json(et_span text) {
    json_parser p = {&(json_file){.end = text.text + text.length}, .at = text.text};
    if (take(&p, '{')) return take(&p, '"') || take(&p, '\'') || (take(&p, '}') && take(&p, '{'));
    return take(&p, '[') && (take(&p, '{') || take(&p, '[') || (take(&p, ']') && !peek(&p)));
}

et_status et_read_json(et_builder *builder, et_span text, et_error *err) {
    et_draft *draft = builder->draft;
    json_file file = {builder, text.text, text.text + text.length, .first_row = draft->rows};
    json_parser start = {&file, text.text, 1, .err = err};
    file.in_array = take(&start, '[');
    if (!peek(&start) || (file.in_array && peek(&start) == ']'))
        return et_fail(err, ET_INVALID, "%s: the file holds no table", draft->path);
    if (!file.in_array && wraps_table(start))
        return et_fail(
            err, ET_INVALID,
            "%s: this is one JSON object, not an object for each row; save the rows as an array or as "
            "JSON Lines (in pandas, orient=\"records\"), or put a single row in [ ]",
            draft->path);
    draft->has_header = true;
    if (!builder->decimal_mark) builder->decimal_mark = '.';
    et_text_format format = {&file, .guess = guess, .parse = parse, .keep = keep};
    return et_builder_parse(builder, &format, (et_bookmark){start.at, start.line}, file.end, err);
}
