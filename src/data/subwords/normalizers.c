/* The `normalizer` section. */
#include "data/escape.h"
#include "data/subwords/rules.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

et_span et_normalize(et_splitter *splitter, et_span text) {
    size_t longest = et_longest_normalized(text);
    for (int i = 0; i < splitter->rules->normalizer_count && text.length; i++) {
        const et_normalizer *step = &splitter->rules->normalizers[i];
        et_text *out = &splitter->normalized[i % 2];
        out->length = 0;
        step->apply(step, text, out);
        splitter->failed |= out->failed;
        if (out->length > longest)
            splitter->problem = "the tokenizer's normalizer makes this text far longer", out->length = 0;
        text = et_text_span(out);
    }
    return text;
}

/* ---- One character at a time ---- */

static void keep(int32_t code, et_text *out) {
    et_append_character(out, (uint32_t)code);
}

static void clean(int32_t code, et_text *out) {
    bool is_break = code == '\t' || code == '\n' || code == '\r';
    if (!is_break && (code == ET_REPLACEMENT_CHARACTER ||
                      et_in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)))
        return;
    keep(et_is_white(code) ? ' ' : code, out);
}

/* SentencePiece's cleaning. */
static void clean_for_translation(int32_t code, et_text *out) {
    bool is_space = code == '\t' || code == '\n' || code == '\f' || code == '\r' || code == 0x1680 ||
                    (code >= 0x200b && code <= 0x200f) || code == 0x2028 || code == 0x2029 ||
                    code == 0x2581 || code == 0xfeff || code == ET_REPLACEMENT_CHARACTER;
    bool is_control = (code && code < ' ') || code == 0x7f || code == 0x8f || code == 0x9f;
    if (is_space || !is_control) keep(is_space ? ' ' : code, out);
}

static void set_ideograph_apart(int32_t code, et_text *out) {
    static const int32_t blocks[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                        {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                        {0x2f800, 0x2fa1f}};
    bool is_ideograph = false;
    for (size_t i = 0; i < ET_COUNT(blocks); i++)
        is_ideograph |= code >= blocks[i][0] && code <= blocks[i][1];
    if (is_ideograph) keep(' ', out);
    keep(code, out);
    if (is_ideograph) keep(' ', out);
}

static void drop_accent(int32_t code, et_text *out) {
    if (utf8proc_category(code) != UTF8PROC_CATEGORY_MN) keep(code, out);
}

static void drop_mark(int32_t code, et_text *out) {
    if (!et_in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME)) keep(code, out);
}

static void lower(int32_t code, et_text *out) {
    keep(utf8proc_tolower(code), out);
    if (code == 0x130) keep(0x307, out); /* the dot of İ stays, as an accent */
}

/* None of them changes visible ASCII but for its capitals. */
static void change_each(const et_normalizer *self, et_span text, et_text *out) {
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        for (unsigned char c; at < text.length && (c = (unsigned char)text.text[at]) >= ' ' && c <= '~'; at++)
            if (c >= 'A' && c <= 'Z' && self->change == lower) break;
        et_text_append(out, text.text + start, at - start);
        if (at < text.length) self->change(et_take_character(text, &at), out);
    }
}

/* ---- The whole text ---- */

static void put_in_form(const et_normalizer *self, et_span text, et_text *out) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text.length; i++) bits |= (unsigned char)text.text[i];
    utf8proc_uint8_t *formed = NULL;
    utf8proc_ssize_t length =
        bits < 0x80 ? 0
                    : utf8proc_map((const utf8proc_uint8_t *)text.text, (utf8proc_ssize_t)text.length,
                                   &formed, (utf8proc_option_t)(UTF8PROC_STABLE | self->options));
    out->failed |= length == UTF8PROC_ERROR_NOMEM;
    et_append_span(out, formed ? (et_span){(const char *)formed, (size_t)length} : text);
    free(formed);
}

enum {
    LEFT = 1,
    RIGHT = 2
};

static void strip(const et_normalizer *self, et_span text, et_text *out) {
    if (self->options & LEFT) text = et_span_rest(text, et_skip_white(text, 0));
    if (self->options & RIGHT) text.length = et_skip_white_back(text, text.length);
    et_append_span(out, text);
}

static void prepend(const et_normalizer *self, et_span text, et_text *out) {
    et_append_span(out, self->content);
    et_append_span(out, text);
}

/* A pattern that is too costly to match is taken not to. */
static void replace(const et_normalizer *self, et_span text, et_text *out) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    size_t done = 0;
    int result = match ? 0 : PCRE2_ERROR_NOMEMORY;
    for (uint32_t options = PCRE2_NOTEMPTY; match && out->length <= et_longest_normalized(text);
         options |= PCRE2_NO_UTF_CHECK) {
        result = pcre2_match(self->table, (PCRE2_SPTR)text.text, text.length, done, options, match, NULL);
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(match);
        if (result < 0 || found[0] < done || found[1] <= done) break;
        et_text_append(out, text.text + done, found[0] - done);
        et_append_span(out, self->content);
        done = found[1];
    }
    out->failed |= result == PCRE2_ERROR_NOMEMORY;
    et_append_span(out, et_span_rest(text, done));
    pcre2_match_data_free(match);
}

/* ---- Reading ---- */

static void *allocate_in_pool(size_t size, void *pool) {
    return et_pool_alloc(pool, size, 1);
}

static void leave_in_pool(void *memory, void *pool) {
    (void)memory, (void)pool;
}

static et_status read_replacement(et_subword_reader *reader, const json_t *step, et_normalizer *out,
                                  et_error *err) {
    const char *literal = et_get_text(et_get(step, "pattern"), "String");
    const char *pattern = literal ? literal : et_step_regex(step);
    if (!pattern) return et_refuse_key("pattern", err);
    ET_TRY(et_read_span(reader, step, "content", &out->content, err));
    pcre2_general_context *memory;
    pcre2_compile_context *context;
    ET_ALLOC(memory, pcre2_general_context_create(allocate_in_pool, leave_in_pool, reader->pool), err);
    ET_ALLOC(context, pcre2_compile_context_create(memory), err);
    int problem;
    PCRE2_SIZE position;
    uint32_t options = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    out->apply = replace;
    out->table = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options, &problem,
                               &position, context);
    if (out->table) return ET_OK;
    return problem == PCRE2_ERROR_HEAP_FAILED ? et_fail_memory(err) : et_refuse_key("pattern", err);
}

static et_status add(et_subword_reader *reader, et_normalizer step, et_error *err) {
    et_subword_rules *rules = reader->rules;
    if (rules->normalizer_count == ET_MOST_NORMALIZERS)
        return et_fail(err, ET_INVALID, "there are too many steps");
    if (step.change) step.apply = change_each;
    rules->normalizers[rules->normalizer_count++] = step;
    return ET_OK;
}

static et_status read_bert(et_subword_reader *reader, const json_t *step, et_error *err) {
    bool lowers = et_get_bool(step, "lowercase");
    if (et_get_bool(step, "clean_text")) ET_TRY(add(reader, (et_normalizer){.change = clean}, err));
    if (et_get_bool(step, "handle_chinese_chars"))
        ET_TRY(add(reader, (et_normalizer){.change = set_ideograph_apart}, err));
    if (json_is_boolean(et_get(step, "strip_accents")) ? et_get_bool(step, "strip_accents") : lowers) {
        ET_TRY(add(reader, (et_normalizer){put_in_form, .options = UTF8PROC_DECOMPOSE}, err));
        ET_TRY(add(reader, (et_normalizer){.change = drop_accent}, err));
    }
    return lowers ? add(reader, (et_normalizer){.change = lower}, err) : ET_OK;
}

et_status et_read_normalizer(et_subword_reader *reader, const json_t *step, et_error *err) {
    enum {
        BERT,
        PRECOMPILED,
        REPLACE,
        PREPEND,
        STRIP,
        FIRST_PLAIN
    };
    static const et_normalizer plain[] = {{.change = lower},
                                          {.change = drop_mark},
                                          {.change = clean_for_translation},
                                          {put_in_form, .options = UTF8PROC_COMPOSE},
                                          {put_in_form, .options = UTF8PROC_DECOMPOSE},
                                          {put_in_form, .options = UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                                          {put_in_form, .options = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
    int type;
    et_normalizer made = {0};
    ET_TRY(et_read_step_type(
        step, "BertNormalizer Precompiled Replace Prepend Strip Lowercase StripAccents Nmt NFC NFD NFKC NFKD",
        &type, err));
    switch (type) {
    case BERT: return read_bert(reader, step, err);
    case PRECOMPILED: ET_TRY(et_read_charsmap(reader, step, &made, err)); break;
    case REPLACE: ET_TRY(read_replacement(reader, step, &made, err)); break;
    case PREPEND:
        made.apply = prepend;
        ET_TRY(et_read_span(reader, step, "prepend", &made.content, err));
        break;
    case STRIP:
        made = (et_normalizer){strip, .options = LEFT * et_get_bool(step, "strip_left") |
                                                 RIGHT * et_get_bool(step, "strip_right")};
        break;
    default: made = plain[type - FIRST_PLAIN];
    }
    return add(reader, made, err);
}
