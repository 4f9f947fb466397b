/* A piece is the cells of one column in one chunk of rows, packed tightly until the whole column is known. */
#ifndef ET_DATA_PIECE_H
#define ET_DATA_PIECE_H

#include "data/dictionary.h"

#include <string.h>

/* What some cell shows. A column's facts are those of its pieces together. */
enum {
    ET_HAS_PLAIN = 1 << 0,
    ET_HAS_PLAIN_FRACTION = 1 << 1,
    ET_MISFITS_POINT = 1 << 2, /* neither missing nor a number, if that is the decimal mark */
    ET_MISFITS_COMMA = 1 << 3,
    ET_MARK_MATTERS = 1 << 4,
    ET_HAS_COMMA = 1 << 5,
    ET_HAS_VALUE = 1 << 6,   /* more than a placeholder such as a dash */
    ET_HAS_PRESENT = 1 << 7, /* not missing */
    ET_HAS_TEXT = 1 << 8,    /* not empty */
    ET_HAS_NO_VECTOR = 1 << 9,
    ET_HAS_NO_LIST = 1 << 10
};

typedef struct {
    uint32_t flags;
    uint32_t longest;         /* of the lists of numbers, */
    uint64_t vectors, values; /* how many cells hold one, and their lengths together */
} et_facts;

void et_facts_merge(et_facts *facts, et_facts more);

/* A packed cell is a 16-bit tag, then as many bytes of payload as the tag says. */
enum {
    ET_TAG_LENGTH = 15,
    ET_TAG_NUMBER = 1 << 4, /* otherwise the payload is a level of the piece */
    ET_TAG_NEGATIVE = 1 << 5,
    ET_TAG_DECIMALS_SHIFT = 6,
    ET_LONGEST_PACKED_CELL = 10
};

/* A zeroed piece is empty. Like et_text, it remembers a failed allocation. */
typedef struct {
    et_text cells;
    et_dictionary levels; /* every cell that is not a plain decimal */
    uint32_t rows, flags;
} et_piece;

void et_piece_enlarge(et_piece *piece);

static inline void et_piece_put(et_piece *piece, unsigned tag, uint64_t payload) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a payload's high bytes are cut off");
    et_text *cells = &piece->cells;
    piece->rows++;
    if (cells->capacity - cells->length <= ET_LONGEST_PACKED_CELL) et_piece_enlarge(piece);
    if (cells->failed) return;
    unsigned length = 8 - (unsigned)__builtin_clzll(payload | 1) / 8;
    char *at = cells->data + cells->length;
    cells->length += 2 + length;
    memcpy(at, &(uint16_t){(uint16_t)(tag | length)}, 2);
    memcpy(at + 2, &payload, 8);
}

static inline void et_piece_add_plain(et_piece *piece, et_plain plain) {
    bool like_thousands = (plain.decimals == 3) & (plain.digits - 1000 < 999000);
    unsigned fraction = ET_HAS_PLAIN_FRACTION | ET_MARK_MATTERS | (like_thousands ? 0 : ET_MISFITS_COMMA);
    piece->flags |= ET_HAS_PLAIN | (plain.decimals ? fraction : 0);
    et_piece_put(piece,
                 ET_TAG_NUMBER | (plain.negative ? ET_TAG_NEGATIVE : 0) |
                     plain.decimals << ET_TAG_DECIMALS_SHIFT,
                 plain.digits);
}

static inline void et_piece_add_level(et_piece *piece, et_span text) {
    int32_t level = et_dictionary_add(&piece->levels, text);
    piece->cells.failed |= level < 0;
    et_piece_put(piece, 0, (uint32_t)level);
}

/* `listed_missing` holds the user's spellings of a missing value, or is NULL for the usual ones. */
static inline void et_piece_add(et_piece *piece, et_span cell, const et_dictionary *listed_missing) {
    et_plain plain;
    if (et_scan_plain(cell, &plain) && !(listed_missing && et_dictionary_find(listed_missing, cell) >= 0))
        et_piece_add_plain(piece, plain);
    else
        et_piece_add_level(piece, cell);
}

/* Appends the piece to `out`, which then shows any failure, and returns its facts. */
et_facts et_piece_pack(const et_piece *piece, const et_dictionary *listed_missing, et_text *out);
void et_piece_clear(et_piece *piece);
void et_piece_free(et_piece *piece);

/* A position in a packed piece. */
typedef struct {
    uint32_t rows, level_count;
    const char *cells; /* NULL: every cell is level 0 */
    const char *levels;
} et_packed;

/* `packed` may be NULL, for a piece of `rows` empty cells. */
et_packed et_packed_open(const char *packed, uint32_t rows);

/* Returns true for a plain decimal. Otherwise `out->digits` is a level. */
static inline bool et_packed_cell(et_packed *piece, et_plain *out) {
    uint16_t tag = 1;
    uint64_t payload = 0;
    if (piece->cells) {
        memcpy(&tag, piece->cells, 2);
        memcpy(&payload, piece->cells + 2, 8);
        piece->cells += 2 + (tag & ET_TAG_LENGTH);
    }
    *out = (et_plain){payload & UINT64_MAX >> (64 - 8 * (tag & ET_TAG_LENGTH)),
                      (unsigned)tag >> ET_TAG_DECIMALS_SHIFT, tag & ET_TAG_NEGATIVE};
    return tag & ET_TAG_NUMBER;
}

/* The next level, NUL-terminated. */
static inline et_span et_packed_level(et_packed *piece, bool *missing) {
    et_span text = {piece->levels + 1, strlen(piece->levels + 1)};
    *missing = *piece->levels;
    piece->levels += text.length + 2;
    return text;
}

#endif
