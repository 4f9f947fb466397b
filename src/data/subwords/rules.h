/* The stages of a tokenizer. A text is cut at its added tokens, normalised, cut at them again and then into
 * words, and the model turns each word into ids. Each stage reads its own section of tokenizer.json. */
#ifndef ET_DATA_SUBWORDS_RULES_H
#define ET_DATA_SUBWORDS_RULES_H

#include "config/config.h"
#include "data/subwords/characters.h"
#include "data/subwords/subwords.h"
#include "data/subwords/trie.h"

enum {
    ET_MOST_NORMALIZERS = 16,
    ET_MOST_CUTTERS = 5,
    ET_MOST_IDS = 1 << 22
};

typedef struct et_normalizer et_normalizer;
struct et_normalizer {
    void (*apply)(const et_normalizer *self, et_span text, et_text *out);
    void (*change)(int32_t code, et_text *out); /* for those that take one character at a time */
    int options;
    const void *table;
    et_span content;
};

typedef enum {
    ET_PREPEND_ALWAYS,
    ET_PREPEND_FIRST,
    ET_PREPEND_NEVER
} et_prepending;

typedef struct et_word_cutter et_word_cutter;
struct et_word_cutter {
    /* The length of the text's first word, or of the gap before it. NULL: the text is one word. */
    size_t (*measure)(const et_word_cutter *self, et_span text, bool *is_gap);
    et_span delimiter; /* for a measure that starts a word at each */
    et_span space;     /* what stands for one; empty if the text stays as it is */
    et_prepending prepending;
    bool spells_bytes;
};

typedef struct {
    int32_t id;
    bool single_word, strips_left, strips_right;
} et_added_token;

typedef struct et_subword_rules {
    et_added_token *added;
    et_trie added_raw, added_normalized; /* places in `added` */
    bool *is_special;                    /* [count] */

    et_normalizer normalizers[ET_MOST_NORMALIZERS];
    et_word_cutter cutters[ET_MOST_CUTTERS];
    int normalizer_count, cutter_count;

    void (*encode)(et_splitter *splitter, et_span word);
    et_trie vocabulary;
    int32_t unknown;
    int32_t continuation; /* WordPiece: the node after the prefix of a word's later pieces */
    int64_t longest_word;
    const double *scores; /* Unigram */
    double unknown_score;
    struct et_merge *merges; /* BPE */
    size_t merge_slots;
    bool fuses_unknown, prefers_whole_words;

    void (*decode)(const struct et_subword_rules *rules, et_span token, bool is_first, et_text *out);
    et_word_cutter joiner; /* what the decoder undoes; WordPiece's prefix is its `space` */
    bool cleans_up;
} et_subword_rules;

struct et_splitter {
    const et_subword_rules *rules;
    et_text ids; /* of int32_t */
    size_t most;
    et_text normalized[2], marked[ET_MOST_CUTTERS], spelt[ET_MOST_CUTTERS];
    void *scratch;
    size_t scratch_size;
    bool failed;         /* for want of memory */
    const char *problem; /* with the tokenizer's rules */
    bool is_whole[];     /* by id. BPE: merging the token's own characters was seen to give it */
};

/* Memory for one word, or NULL. */
void *et_splitter_scratch(et_splitter *splitter, size_t count, size_t size);

static inline void et_splitter_emit(et_splitter *splitter, int32_t id) {
    if (id < 0) splitter->problem = "the tokenizer cannot spell this text, and has no token for the unknown";
    et_text_append(&splitter->ids, (const char *)&id, sizeof id);
}

static inline bool et_splitter_is_done(const et_splitter *splitter) {
    return splitter->ids.length / sizeof(int32_t) >= splitter->most;
}

/* A tokenizer while it is read. */
typedef struct {
    et_subwords *subwords;
    et_subword_rules *rules;
    const char **tokens;
    et_pool *pool;
} et_subword_reader;

typedef et_status et_step_reader(et_subword_reader *reader, const json_t *step, et_error *err);

#define et_refuse_key(key, err) et_fail(err, ET_INVALID, "'%s' is missing or not valid", key)
/* The position of the step's `type` among the space-separated `types`; any other is refused. */
et_status et_read_step_type(const json_t *step, const char *types, int *out, et_error *err);
et_status et_read_span(et_subword_reader *reader, const json_t *object, const char *key, et_span *out,
                       et_error *err);
/* The regular expression of a step's `pattern`, or NULL. Version 2 of the format wraps it in a map. */
static inline const char *et_step_regex(const json_t *step) {
    const json_t *regex = et_get(et_get(step, "pattern"), "Regex");
    return json_string_value(json_is_object(regex) ? et_get(regex, "pattern") : regex);
}
/* Reads a Metaspace step, of the pre-tokenizer or the decoder. */
et_status et_read_metaspace(et_subword_reader *reader, const json_t *step, et_word_cutter *out,
                            et_error *err);

et_step_reader et_read_normalizer, et_read_piece_normalizer, et_read_word_cutter, et_read_byte_level,
    et_read_subword_model, et_read_merges, et_read_subword_decoder;
et_status et_read_charsmap(et_subword_reader *reader, const json_t *step, et_normalizer *out, et_error *err);

/* A normaliser may stop once its result is longer than this, which no real one's is. */
static inline size_t et_longest_normalized(et_span text) {
    return 32 * text.length + 256;
}

/* Lent until the next call. */
et_span et_normalize(et_splitter *splitter, et_span text);
/* Emits the ids of each word. `is_first`: the text is the start of the whole. */
void et_encode_words(et_splitter *splitter, et_span text, bool is_first);

#endif
