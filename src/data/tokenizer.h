/* Ludwig's plain tokenizers. */
#ifndef ET_DATA_TOKENIZER_H
#define ET_DATA_TOKENIZER_H

#include "data/cell.h"

#define ET_TOKENIZERS "space space_punct comma underscore characters untokenized stripped"
typedef enum {
    ET_BY_SPACE,
    ET_BY_WORD, /* runs of letters, digits and underscores, and each other character but spaces */
    ET_BY_COMMA,
    ET_BY_UNDERSCORE,
    ET_BY_CHARACTER,
    ET_WHOLE,
    ET_WHOLE_STRIPPED
} et_tokenizer;

#define ET_OTHER_TOKENIZERS "sentencepiece clip gpt2bpe bert ngram"
#define ET_TOKENIZER_KEY(names)                                                                              \
    {                                                                                                        \
        "tokenizer", ET_KEY_CHOICE, 0, "space",                                                              \
            .choices = (names), .unsupported = ET_OTHER_TOKENIZERS " hf_tokenizer",                          \
            .help = "How a cell is cut up. In a column of lists such as `[a, b]`, the items are the tokens." \
    }

static inline const char *et_token_separator(et_tokenizer tokenizer) {
    if (tokenizer == ET_BY_CHARACTER) return "";
    return tokenizer == ET_BY_COMMA ? "," : tokenizer == ET_BY_UNDERSCORE ? "_" : " ";
}

/* Set the first two fields, and free `token` at the end. */
typedef struct {
    et_tokenizer tokenizer;
    bool lowercase;
    et_text token; /* the latest, never empty; check `failed` */
    const char *at;
    bool is_list;
    bool follows_space; /* under ET_BY_WORD: a space came before the latest */
} et_tokens;

static inline void et_tokens_start(et_tokens *tokens, const char *text, bool is_list) {
    tokens->at = text;
    tokens->is_list = is_list;
}

/* False when there is no more. */
bool et_tokens_next(et_tokens *tokens);
/* Whether a token of ET_BY_WORD is a run of letters and digits, and not a symbol. */
bool et_is_word(const char *token);
/* The bytes of the character at `text` if it is a space of any kind, otherwise 0. */
size_t et_space_length(const char *text);

#endif
