/* The `pre_tokenizer` section. Each step cuts up the words of the step before it. */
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

/* GPT-2's pattern: 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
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

static size_t measure_metaspace(const et_word_cutter *self, et_span text, bool *is_gap) {
    (void)is_gap;
    size_t end = 1;
    while (end < text.length && (text.text[end] != *self->space.text ||
                                 !et_span_starts_with(et_span_rest(text, end), self->space)))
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
    for (size_t i = 0; i < text.length; i++)
        et_append_character(out, (uint32_t)et_byte_character((unsigned char)text.text[i]));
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

et_status et_read_metaspace(et_subword_reader *reader, const json_t *step, et_word_cutter *out,
                            et_error *err) {
    size_t length = 0;
    ET_TRY(et_read_span(reader, step, "replacement", &out->space, err));
    if (out->space.length) et_take_character(out->space, &length);
    if (!length || length != out->space.length) return et_refuse_key("replacement", err);
    int scheme = et_get(step, "prepend_scheme") ? et_get_choice(step, "prepend_scheme", "always first never")
                                                : ET_PREPEND_ALWAYS;
    if (scheme < 0) return et_refuse_key("prepend_scheme", err);
    out->prepending =
        json_is_false(et_get(step, "add_prefix_space")) ? ET_PREPEND_NEVER : (et_prepending)scheme;
    out->measure = json_is_false(et_get(step, "split")) ? NULL : measure_metaspace;
    return ET_OK;
}

et_status et_read_word_cutter(et_subword_reader *reader, const json_t *step, et_error *err) {
    enum {
        METASPACE,
        BYTE_LEVEL
    };
    static const et_word_cutter kinds[] = {{0},
                                           {measure_gpt2, .spells_bytes = true},
                                           {.measure = measure_bert},
                                           {.measure = measure_word},
                                           {.measure = measure_spaced}};
    et_subword_rules *rules = reader->rules;
    int type;
    ET_TRY(et_read_step_type(step, "Metaspace ByteLevel BertPreTokenizer Whitespace WhitespaceSplit", &type,
                             err));
    if (rules->cutter_count == ET_MOST_CUTTERS) return et_fail(err, ET_INVALID, "there are too many steps");
    et_word_cutter *made = &rules->cutters[rules->cutter_count++];
    *made = kinds[type];
    if (type == BYTE_LEVEL && json_is_false(et_get(step, "use_regex"))) made->measure = NULL;
    if (type == BYTE_LEVEL && et_get_bool(step, "add_prefix_space")) made->space = et_span_of(" ");
    return type == METASPACE ? et_read_metaspace(reader, step, made, err) : ET_OK;
}
