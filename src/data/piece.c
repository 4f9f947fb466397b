/* Packed, a piece is a header, its cells, a margin for whole-word reads, and for each level a byte that says
 * whether it is missing and its text. */
#include "data/piece.h"

#include "data/unicode.h"

#include <stdlib.h>

typedef struct {
    uint32_t level_count, cell_bytes;
} piece_header;

static const char margin[2 * ET_LONGEST_PACKED_CELL];

void et_facts_merge(et_facts *facts, et_facts more) {
    facts->flags |= more.flags;
    facts->longest = ET_MAX(facts->longest, more.longest);
    facts->vectors += more.vectors;
    facts->values += more.values;
}

void et_piece_enlarge(et_piece *piece) {
    size_t length = piece->cells.length;
    et_text_append(&piece->cells, margin, sizeof margin);
    piece->cells.length = length;
}

/* A mark that is `known` to misfit is not tried again. */
static uint32_t examine_as_number(et_span text, uint32_t known, bool allow_placeholders) {
    double with_point = 0, with_comma = 0;
    bool point = !(known & ET_MISFITS_POINT) && et_parse_number(text, '.', &with_point);
    bool comma = !(known & ET_MISFITS_COMMA) && et_parse_number(text, ',', &with_comma);
    if (!point && !comma && allow_placeholders && et_spells_no_number(text)) return 0;
    return ET_HAS_VALUE | (point ? 0 : ET_MISFITS_POINT) | (comma ? 0 : ET_MISFITS_COMMA) |
           (point != comma || with_point != with_comma ? ET_MARK_MATTERS : 0) |
           (strchr(text.text, ',') ? ET_HAS_COMMA : 0);
}

static uint32_t examine(et_span text, uint32_t known, bool allow_placeholders) {
    bool may_be_numbers = !(known & ET_MISFITS_POINT) || !(known & ET_MISFITS_COMMA);
    bool list = text.text[0] == '[' && text.text[text.length - 1] == ']';
    return ET_HAS_PRESENT | (list ? 0 : ET_HAS_NO_LIST) |
           (may_be_numbers ? examine_as_number(text, known, allow_placeholders) : 0);
}

static bool is_missing(et_span text, const et_dictionary *listed_missing) {
    return listed_missing ? !text.length || et_dictionary_find(listed_missing, text) >= 0
                          : et_spells_missing(text);
}

/* Sets `lengths` to each level's count of numbers plus one, or 0 if it is missing. */
static bool measure_levels(et_packed piece, uint32_t *lengths) {
    for (uint32_t level = 0; level < piece.level_count; level++) {
        bool missing;
        et_span text = et_packed_level(&piece, &missing);
        if (missing) continue;
        lengths[level] = (uint32_t)et_parse_vector(text.text, NULL, 0) + 1;
        if (lengths[level] == 1 && strcmp(text.text, "[]") != 0) return false;
    }
    return true;
}

/* Of the packed texts, since composing can change how many numbers one holds. Returns false when memory runs
 * out. */
static bool measure_vectors(et_packed piece, et_facts *facts) {
    if (!piece.level_count) {
        facts->vectors = facts->values = piece.rows;
        facts->longest = piece.rows > 0;
        return true;
    }
    uint32_t *lengths = calloc(piece.level_count, sizeof *lengths);
    if (!lengths) return false;
    if (!measure_levels(piece, lengths)) facts->flags |= ET_HAS_NO_VECTOR;
    for (uint32_t row = 0; row < piece.rows && !(facts->flags & ET_HAS_NO_VECTOR); row++) {
        et_plain cell;
        uint32_t length = et_packed_cell(&piece, &cell) ? 2 : lengths[cell.digits];
        if (!length--) continue;
        facts->vectors++;
        facts->values += length;
        facts->longest = ET_MAX(facts->longest, length);
    }
    free(lengths);
    return true;
}

et_facts et_piece_pack(const et_piece *piece, const et_dictionary *listed_missing, et_text *out) {
    et_facts facts = {.flags = piece->flags};
    if (facts.flags & ET_HAS_PLAIN)
        facts.flags |= ET_HAS_VALUE | ET_HAS_PRESENT | ET_HAS_TEXT | ET_HAS_NO_LIST;
    size_t start = out->length;
    out->failed = out->failed || piece->cells.failed;
    piece_header header = {piece->levels.count, (uint32_t)piece->cells.length};
    et_text_append(out, (const char *)&header, sizeof header);
    et_text_append(out, piece->cells.data, piece->cells.length);
    et_text_append(out, margin, sizeof(uint64_t));
    for (uint32_t level = 0; level < piece->levels.count; level++) {
        et_span text = et_dictionary_text(&piece->levels, level);
        char missing = is_missing(text, listed_missing);
        if (text.length) facts.flags |= ET_HAS_TEXT;
        if (!missing) facts.flags |= examine(text, facts.flags, !listed_missing);
        et_text_append(out, &missing, 1);
        et_text_append(out, text.text, text.length + 1);
        et_compose(out, out->length - text.length - 1);
    }
    out->failed = out->failed || !measure_vectors(et_packed_open(out->data + start, piece->rows), &facts);
    return facts;
}

void et_piece_clear(et_piece *piece) {
    piece->cells.length = piece->rows = piece->flags = 0;
    et_dictionary_clear(&piece->levels);
}

void et_piece_free(et_piece *piece) {
    et_text_free(&piece->cells);
    et_dictionary_free(&piece->levels);
}

et_packed et_packed_open(const char *packed, uint32_t rows) {
    if (!packed) return (et_packed){rows, 1, NULL, "\1"};
    piece_header header;
    memcpy(&header, packed, sizeof header);
    const char *cells = packed + sizeof header;
    return (et_packed){rows, header.level_count, cells, cells + header.cell_bytes + sizeof(uint64_t)};
}
