#include "data/tokenizer.h"

#include <string.h>
#include <utf8proc.h>

typedef enum {
    SPACE,
    WORD,
    SYMBOL
} character_class;

/* Gives the length of the character at `text` too. */
static character_class classify(const char *text, size_t *length) {
    *length = 1;
    if (*text == ' ') return SPACE;
    if (et_is_letter(*text) || et_is_digit(*text)) return WORD;
    utf8proc_int32_t code;
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
    if (size <= 0) return SYMBOL;
    *length = (size_t)size;
    utf8proc_category_t category = utf8proc_category(code);
    if ((code >= '\t' && code <= '\r') ||
        (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP))
        return SPACE;
    return code == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO) ? WORD
                                                                                                 : SYMBOL;
}

bool et_is_word(const char *token) {
    size_t length;
    return classify(token, &length) == WORD;
}

size_t et_space_length(const char *text) {
    size_t length;
    return classify(text, &length) == SPACE ? length : 0;
}

static et_span stripped(et_span span) {
    const char *end = span.text + span.length, *first = NULL, *last = NULL;
    size_t length;
    for (const char *at = span.text; at < end; at += length) {
        if (classify(at, &length) == SPACE) continue;
        first = first ? first : at;
        last = at + length;
    }
    return first ? (et_span){first, (size_t)(last - first)} : et_span_of("");
}

static et_span take_until(const char **at, const char *separator) {
    et_span span = {*at, strcspn(*at, separator)};
    *at += span.length + ((*at)[span.length] != 0);
    return span;
}

static et_span take_character(const char **at, bool whole_words) {
    const char *start = *at;
    size_t length;
    character_class first = classify(start, &length);
    *at += length;
    while (whole_words && first == WORD && classify(*at, &length) == WORD) *at += length;
    return (et_span){start, whole_words && first == SPACE ? 0 : (size_t)(*at - start)};
}

/* Always moves on, but may give an empty span. */
static et_span take(const char **at, et_tokenizer tokenizer) {
    switch (tokenizer) {
    case ET_BY_SPACE: return take_until(at, " ");
    case ET_BY_WORD: return take_character(at, true);
    case ET_BY_COMMA: return stripped(take_until(at, ","));
    case ET_BY_UNDERSCORE: return stripped(take_until(at, "_"));
    case ET_BY_CHARACTER: return take_character(at, false);
    case ET_WHOLE: return take_until(at, "");
    default: return stripped(take_until(at, ""));
    }
}

bool et_tokens_next(et_tokens *tokens) {
    et_text *token = &tokens->token;
    tokens->follows_space = false;
    for (token->length = 0; !token->length && !token->failed;) {
        if (tokens->is_list ? !et_list_next(&tokens->at, token) : !*tokens->at) return false;
        if (tokens->is_list) continue;
        et_span span = take(&tokens->at, tokens->tokenizer);
        tokens->follows_space |= !span.length;
        et_text_append(token, span.text, span.length);
    }
    if (tokens->lowercase && !token->failed) et_lower_case(token->data);
    return !token->failed;
}
