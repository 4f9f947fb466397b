/* SentencePiece's precompiled normaliser. In base64, it is a size in bytes, a double-array trie of that size
 * in the layout of darts-clone, and the replacements that its leaves point to, each ended by a NUL. */
#include "data/subwords/rules.h"

typedef struct {
    const uint32_t *units;
    size_t count;
    et_span replacements;
} charsmap;

enum {
    HAS_LEAF = 1 << 8,
    LONGEST_CLUSTER = 5 /* bytes; the `tokenizers` package takes a longer one character by character */
};
#define IS_LEAF 0x80000000U

static uint32_t unit_at(const charsmap *map, size_t place) {
    return place < map->count ? map->units[place] : IS_LEAF;
}

static size_t offset_of(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & 1 << 9 ? 8 : 0);
}

/* The replacement of the shortest key that `text` starts with, or NULL. */
static const char *find(const charsmap *map, et_span text) {
    size_t place = offset_of(unit_at(map, 0));
    for (size_t i = 0; i < text.length && text.text[i]; i++) {
        unsigned char byte = (unsigned char)text.text[i];
        uint32_t unit = unit_at(map, place ^ byte);
        if ((unit & (IS_LEAF | 0xff)) != byte) return NULL;
        place ^= byte ^ offset_of(unit);
        if (!(unit & HAS_LEAF)) continue;
        size_t start = unit_at(map, place) & ~IS_LEAF;
        return start < map->replacements.length ? map->replacements.text + start : NULL;
    }
    return NULL;
}

/* Of the text's first grapheme cluster. */
static size_t cluster_length(et_span text) {
    size_t length = 0;
    utf8proc_int32_t state = 0, last = et_take_character(text, &length);
    for (size_t next = length; length < text.length; length = next) {
        int32_t code = et_take_character(text, &next);
        if ((last | code) < 0x80 ? last != '\r' || code != '\n'
                                 : utf8proc_grapheme_break_stateful(last, code, &state))
            break;
        last = code;
    }
    return length;
}

static void apply(const et_normalizer *self, et_span text, et_text *out) {
    size_t copied = 0, longest = et_longest_normalized(text);
    for (size_t at = 0, cluster_end = 0; at < text.length && out->length <= longest;) {
        size_t start = at;
        const char *replacement = NULL;
        et_take_character(text, &at);
        if (start == cluster_end) {
            et_span cluster = {text.text + start, cluster_length(et_span_rest(text, start))};
            cluster_end += cluster.length;
            if (cluster_end > at && cluster.length <= LONGEST_CLUSTER)
                replacement = find(self->table, cluster);
            if (replacement) at = cluster_end;
        }
        if (!replacement) replacement = find(self->table, (et_span){text.text + start, at - start});
        if (!replacement) continue;
        et_text_append(out, text.text + copied, start - copied);
        et_text_puts(out, replacement);
        copied = at;
    }
    et_append_span(out, et_span_rest(text, copied));
}

/* Gives the number of bytes, which is 0 for a text that is not base64. */
static size_t decode_base64(const char *text, unsigned char *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    for (unsigned bits = 0, held = 0; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit) return 0;
        bits = (bits << 6 | (unsigned)(digit - digits)) & 0xffff;
        held += 6;
        if (held >= 8) held -= 8, out[size++] = (unsigned char)(bits >> held);
    }
    return size;
}

et_status et_read_charsmap(et_subword_reader *reader, const json_t *step, et_normalizer *out, et_error *err) {
    const char *key = "precompiled_charsmap", *encoded = et_get_text(step, key);
    if (!encoded) return et_refuse_key(key, err);
    uint32_t *words; /* little-endian, and zeros after them */
    charsmap *map;
    ET_NEW(reader->pool, words, strlen(encoded) / 5 + 2, err);
    ET_NEW(reader->pool, map, 1, err);
    size_t size = decode_base64(encoded, (unsigned char *)words);
    if (size < sizeof *words || words[0] > size - sizeof *words) return et_refuse_key(key, err);
    *map = (charsmap){words + 1, words[0] / sizeof *words,
                      et_span_rest((et_span){(const char *)words, size}, sizeof *words + words[0])};
    *out = (et_normalizer){apply, .table = map};
    return ET_OK;
}
