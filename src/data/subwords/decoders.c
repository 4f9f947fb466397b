/* The `decoder` section: from ids back to text. */
#include "data/escape.h"
#include "data/subwords/rules.h"

static void decode_word_piece(const et_subword_rules *rules, et_span token, bool is_first, et_text *out) {
    static const char *const touching[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    bool continues = !is_first && et_span_starts_with(token, rules->joiner.space),
         touches = is_first || continues;
    for (size_t i = 0; rules->cleans_up && i < ET_COUNT(touching); i++)
        touches |= et_span_starts_with(token, et_span_of(touching[i]));
    if (!touches) et_text_puts(out, " ");
    et_append_span(out, et_span_rest(token, continues ? rules->joiner.space.length : 0));
}

static void decode_metaspace(const et_subword_rules *rules, et_span token, bool is_first, et_text *out) {
    for (size_t at = 0, end = 0; at < token.length; at = end) {
        et_take_character(token, &end);
        if (!et_span_starts_with(et_span_rest(token, at), rules->joiner.space))
            et_text_append(out, token.text + at, end - at);
        else if (!is_first || rules->joiner.prepending == ET_PREPEND_NEVER)
            et_text_puts(out, " ");
    }
}

/* An added token may not be spelt in bytes. A NUL is left out, since it would end the text. */
static void decode_bytes(const et_subword_rules *rules, et_span token, bool is_first, et_text *out) {
    (void)rules, (void)is_first;
    size_t before = out->length;
    for (size_t at = 0; at < token.length;) {
        int byte = et_character_byte(et_take_character(token, &at));
        if (byte > 0) et_text_append(out, &(char){(char)byte}, 1);
        if (byte >= 0) continue;
        out->length = before;
        et_append_span(out, token);
        return;
    }
}

/* The bytes at the text's start that are a character, or could begin one; at least one. */
static size_t sequence_length(et_span text, bool *is_whole) {
    const unsigned char *bytes = (const unsigned char *)text.text;
    unsigned lead = bytes[0],
             low = lead == 0xe0   ? 0xa0
                   : lead == 0xf0 ? 0x90
                                  : 0x80,
             high = lead == 0xed   ? 0x9f
                    : lead == 0xf4 ? 0x8f
                                   : 0xbf;
    size_t wanted = lead < 0x80                  ? 1
                    : lead < 0xc2 || lead > 0xf4 ? 0
                    : lead < 0xe0                ? 2
                    : lead < 0xf0                ? 3
                                                 : 4,
           length = 1;
    while (length < ET_MIN(wanted, text.length) && bytes[length] >= low && bytes[length] <= high)
        length++, low = 0x80, high = 0xbf;
    *is_whole = length == wanted;
    return length;
}

static void append_as_utf8(et_text *out, et_span bytes) {
    for (size_t length; bytes.length; bytes = et_span_rest(bytes, length)) {
        bool is_whole;
        length = sequence_length(bytes, &is_whole);
        if (is_whole)
            et_text_append(out, bytes.text, length);
        else
            et_append_character(out, ET_REPLACEMENT_CHARACTER);
    }
}

void et_subwords_decode(const et_subwords *subwords, const int32_t *ids, size_t count, et_text *out) {
    const et_subword_rules *rules = subwords->rules;
    et_text bytes = {0};
    bool is_first = true;
    for (const int32_t *id = ids; id < ids + count; id++) {
        if (*id < 0 || *id >= subwords->count || rules->is_special[*id] || !*subwords->tokens[*id]) continue;
        if (rules->decode)
            rules->decode(rules, et_span_of(subwords->tokens[*id]), is_first, &bytes);
        else
            et_text_printf(&bytes, "%s%s", is_first ? "" : " ", subwords->tokens[*id]);
        is_first = false;
    }
    et_text_puts(out, "");
    append_as_utf8(out, et_text_span(&bytes));
    out->failed |= bytes.failed;
    et_text_free(&bytes);
}

et_status et_read_subword_decoder(et_subword_reader *reader, const json_t *step, et_error *err) {
    enum {
        WORD_PIECE,
        METASPACE,
        BYTE_LEVEL
    };
    et_subword_rules *rules = reader->rules;
    int type;
    ET_TRY(et_read_step_type(step, "WordPiece Metaspace ByteLevel", &type, err));
    if (rules->decode) return et_fail(err, ET_INVALID, "more than one step is not supported");
    rules->decode = type == WORD_PIECE  ? decode_word_piece
                    : type == METASPACE ? decode_metaspace
                                        : decode_bytes;
    rules->cleans_up = et_get_bool(step, "cleanup");
    if (type == WORD_PIECE) return et_read_span(reader, step, "prefix", &rules->joiner.space, err);
    return type == METASPACE ? et_read_metaspace(reader, step, &rules->joiner, err) : ET_OK;
}
