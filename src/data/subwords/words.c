/* The `pre_tokenizer` section, and what version 2 of the format moved out of it. Each step cuts up the words
 * of the step before it. */
#include "data/escape.h"
#include "data/subwords/rules.h"

typedef enum {
    WHITE,
    LETTER,
    NUMBER,
    OTHER
} character_class;

typedef character_class classifier(int32_t code);

/* Where the run of characters that are like the one at `at` ends. */
static inline size_t run_end(et_span text, size_t at, classifier *classify, character_class *kind) {
    *kind = classify(et_take_character(text, &at));
    for (size_t next = at; at < text.length && classify(et_take_character(text, &next)) == *kind;) at = next;
    return at;
}

static inline size_t measure_run(et_span text, classifier *classify, bool *is_gap) {
    character_class kind;
    size_t length = run_end(text, 0, classify, &kind);
    *is_gap = kind == WHITE;
    return length;
}

static character_class by_space(int32_t code) {
    return et_is_white(code) ? WHITE : LETTER;
}

static character_class by_word(int32_t code) {
    return et_is_white(code) ? WHITE : et_is_wordlike(code) ? LETTER : OTHER;
}

static character_class by_punctuation(int32_t code) {
    if (et_is_white(code)) return WHITE;
    if (code > 0x7f)
        return et_in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) ? OTHER : LETTER;
    return code > ' ' && code <= '~' && !et_is_letter((char)code) && !et_is_digit((char)code) ? OTHER
                                                                                              : LETTER;
}

static character_class by_category(int32_t code) {
    if (et_is_white(code)) return WHITE;
    if (code <= 0x7f) return et_is_letter((char)code) ? LETTER : et_is_digit((char)code) ? NUMBER : OTHER;
    if (et_in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO)) return LETTER;
    return et_in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) ? NUMBER : OTHER;
}

static size_t measure_spaced(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)self;
    return measure_run(text, by_space, is_gap);
}

static size_t measure_word(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)self;
    return measure_run(text, by_word, is_gap);
}

static size_t measure_bert(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)self;
    size_t first = 0;
    return by_punctuation(et_take_character(text, &first)) == OTHER
               ? first
               : measure_run(text, by_punctuation, is_gap);
}

#define GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

static size_t measure_gpt2(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)self, (void)is_gap;
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; *text.text == '\'' && i < ET_COUNT(endings); i++)
        if (et_span_starts_with(text, et_span_of(endings[i]))) return strlen(endings[i]);
    character_class kind;
    size_t end = run_end(text, *text.text == ' ' && text.length > 1, by_category, &kind), last = end;
    if (kind != WHITE || end == text.length) return end;
    et_take_previous(text, &last);
    return last ? last : end;
}

static size_t measure_delimited(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)is_gap;
    size_t end = 1;
    while (end < text.length && (text.text[end] != *self->delimiter.text ||
                                 !et_span_starts_with(et_span_rest(text, end), self->delimiter)))
        end++;
    return end;
}

static et_span mark_spaces(const et_word_cutter *step, et_span text, bool is_first, et_text *out) {
    bool prepends =
        step->prepending == ET_PREPEND_ALWAYS || (step->prepending == ET_PREPEND_FIRST && is_first);
    out->length = 0;
    if (prepends && *text.text != ' ' && !et_span_starts_with(text, step->space))
        et_append_span(out, step->space);
    for (const char *space; (space = memchr(text.text, ' ', text.length));) {
        size_t length = (size_t)(space - text.text);
        et_text_append(out, text.text, length);
        et_append_span(out, step->space);
        text = et_span_rest(text, length + 1);
    }
    et_append_span(out, text);
    return et_text_span(out);
}

static et_span spell_bytes(et_span text, et_text *out) {
    out->length = 0;
    size_t copied = 0;
    for (size_t at = 0; at < text.length; at++) {
        int32_t code = et_byte_character((unsigned char)text.text[at]);
        if (code < 0x80) continue;
        et_text_append(out, text.text + copied, at - copied);
        et_append_character(out, (uint32_t)code);
        copied = at + 1;
    }
    et_append_span(out, et_span_rest(text, copied));
    return et_text_span(out);
}

static void encode_from(et_splitter *splitter, int index, et_span text, bool is_first) {
    if (!text.length) return;
    if (index == splitter->rules->cutter_count) {
        splitter->rules->encode(splitter, text);
        return;
    }
    const et_word_cutter *step = &splitter->rules->cutters[index];
    if (step->space.length) text = mark_spaces(step, text, is_first, &splitter->marked[index]);
    for (; text.length && !et_splitter_is_done(splitter); is_first = false) {
        bool is_gap = false;
        et_span word = et_span_head(text, step->measure ? step->measure(step, text, &is_gap) : text.length);
        text = et_span_rest(text, word.length);
        if (step->spells_bytes) word = spell_bytes(word, &splitter->spelt[index]);
        if (!is_gap) encode_from(splitter, index + 1, word, is_first);
    }
    splitter->failed |= splitter->marked[index].failed || splitter->spelt[index].failed;
}

void et_encode_words(et_splitter *splitter, et_span text, bool is_first) {
    encode_from(splitter, 0, text, is_first);
}

/* ---- Reading ---- */

static et_status add(et_subword_reader *reader, et_word_cutter step, et_error *err) {
    et_subword_rules *rules = reader->rules;
    if (rules->cutter_count == ET_MOST_CUTTERS) return et_fail(err, ET_INVALID, "there are too many steps");
    rules->cutters[rules->cutter_count++] = step;
    return ET_OK;
}

static et_status read_character(et_subword_reader *reader, const json_t *object, const char *key,
                                et_span *out, et_error *err) {
    size_t length = 0;
    ET_TRY(et_read_span(reader, object, key, out, err));
    if (out->length) et_take_character(*out, &length);
    return length && length == out->length ? ET_OK : et_refuse_key(key, err);
}

et_status et_read_metaspace(et_subword_reader *reader, const json_t *step, et_word_cutter *out,
                            et_error *err) {
    const char *key = et_get(step, "prepend") ? "prepend" : "prepend_scheme";
    int scheme = et_get(step, key) ? et_get_choice(step, key, "always first never") : ET_PREPEND_ALWAYS;
    if (scheme < 0) return et_refuse_key(key, err);
    out->prepending =
        json_is_false(et_get(step, "add_prefix_space")) ? ET_PREPEND_NEVER : (et_prepending)scheme;
    return read_character(reader, step, "replacement", &out->space, err);
}

et_status et_read_piece_normalizer(et_subword_reader *reader, const json_t *step, et_error *err) {
    et_word_cutter made = {.space = et_span_of(" ")};
    ET_TRY(et_read_step_type(step, "Metaspace PrefixSpace", &(int){0}, err));
    if (et_text_is(step, "type", "Metaspace")) ET_TRY(et_read_metaspace(reader, step, &made, err));
    if (!et_text_is(step, "whitespace_match", "any_unicode")) return add(reader, made, err);
    if (made.prepending != ET_PREPEND_ALWAYS)
        return et_fail(err, ET_INVALID, "any_unicode is supported only with prepend: always");
    ET_TRY(add(reader, (et_word_cutter){.measure = measure_spaced}, err));
    return add(reader, made, err);
}

static et_status read_split(et_subword_reader *reader, const json_t *step, et_word_cutter *out,
                            et_error *err) {
    const json_t *pattern = et_get(step, "pattern");
    const char *regex = et_step_regex(step);
    bool isolates = !et_get(step, "behavior") || et_text_is(step, "behavior", "Isolated");
    bool is_gpt2 = regex && !strcmp(regex, GPT2_PATTERN);
    out->measure = is_gpt2 ? measure_gpt2 : measure_delimited;
    if (is_gpt2 && isolates) return ET_OK;
    if (!regex && et_get(pattern, "String") && et_text_is(step, "behavior", "MergedWithNext") &&
        !et_get_bool(step, "invert"))
        return read_character(reader, pattern, "String", &out->delimiter, err);
    return et_fail(err, ET_INVALID,
                   "Split is supported only by GPT-2's pattern, or before each of one character");
}

et_status et_read_word_cutter(et_subword_reader *reader, const json_t *step, et_error *err) {
    enum {
        BERT,
        WORDS,
        SPACED,
        BYTE_LEVEL,
        METASPACE
    };
    int type;
    et_word_cutter made = {0};
    ET_TRY(et_read_step_type(step, "BertPreTokenizer Whitespace WhitespaceSplit ByteLevel Metaspace Split",
                             &type, err));
    switch (type) {
    case BERT: made.measure = measure_bert; break;
    case WORDS: made.measure = measure_word; break;
    case SPACED: made.measure = measure_spaced; break;
    case BYTE_LEVEL:
        made.spells_bytes = true;
        if (!json_is_false(et_get(step, "use_regex"))) made.measure = measure_gpt2;
        if (et_get_bool(step, "add_prefix_space")) made.space = et_span_of(" ");
        break;
    case METASPACE:
        ET_TRY(et_read_metaspace(reader, step, &made, err));
        if (!json_is_false(et_get(step, "split"))) made.measure = measure_delimited;
        made.delimiter = made.space;
        break;
    default: ET_TRY(read_split(reader, step, &made, err));
    }
    return add(reader, made, err);
}

et_status et_read_byte_level(et_subword_reader *reader, const json_t *model, et_error *err) {
    return et_get_bool(model, "byte_level") ? add(reader, (et_word_cutter){.spells_bytes = true}, err)
                                            : ET_OK;
}
