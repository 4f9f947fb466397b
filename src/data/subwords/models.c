/* The `model` section: the vocabulary, WordPiece and Unigram. */
#include "data/subwords/rules.h"

#include <math.h>

/* ---- WordPiece: the longest piece, again and again ---- */

static bool is_longer_than(et_span word, int64_t characters) {
    if ((int64_t)word.length <= characters) return false;
    for (size_t i = 0; i < word.length; i++) characters -= (word.text[i] & 0xc0) != 0x80;
    return characters < 0;
}

static void encode_word_pieces(et_splitter *splitter, et_span word) {
    const et_subword_rules *rules = splitter->rules;
    size_t before = splitter->ids.length;
    int32_t node = is_longer_than(word, rules->longest_word) ? ET_NO_NODE : ET_TRIE_ROOT, id;
    for (size_t length; (length = et_trie_longest(&rules->vocabulary, node, word, &id));
         node = rules->continuation) {
        et_splitter_emit(splitter, id);
        word = et_span_rest(word, length);
    }
    if (!word.length) return;
    splitter->ids.length = before;
    et_splitter_emit(splitter, rules->unknown);
}

static et_status read_word_piece(et_subword_rules *rules, const json_t *model, et_error *err) {
    const char *prefix = et_get_text(model, "continuing_subword_prefix");
    if (!prefix) return et_refuse_key("continuing_subword_prefix", err);
    if (rules->unknown < 0) return et_refuse_key("unk_token", err);
    rules->longest_word = et_get_int(model, "max_input_chars_per_word");
    if (rules->longest_word <= 0) return et_refuse_key("max_input_chars_per_word", err);
    rules->continuation = et_trie_walk(&rules->vocabulary, ET_TRIE_ROOT, et_span_of(prefix));
    rules->encode = encode_word_pieces;
    return ET_OK;
}

/* ---- Unigram: the likeliest pieces, by Viterbi's algorithm ---- */

enum {
    UNKNOWN_PENALTY = 10,
    EXACT_POWERS_OF_TEN = 22
};

/* The best way to spell a word up to some byte. */
typedef struct {
    double score;
    size_t length, next_length; /* of its last piece, 0 while there is no way; and of the piece after it */
    int32_t id;
} path;

static void offer(path *paths, size_t start, size_t end, int32_t id, double score) {
    score += paths[start].score;
    if (!paths[end].length || score > paths[end].score) paths[end] = (path){score, end - start, 0, id};
}

static void offer_pieces(const et_subword_rules *rules, et_span word, size_t start, size_t character_end,
                         path *paths) {
    bool is_known = false;
    int32_t node = ET_TRIE_ROOT;
    for (size_t end = start; end < word.length && (node = et_trie_step(&rules->vocabulary, node,
                                                                       word.text[end++])) != ET_NO_NODE;) {
        int32_t id = rules->vocabulary.slots[node].id;
        if (id < 0) continue;
        offer(paths, start, end, id, rules->scores[id]);
        is_known |= end == character_end;
    }
    if (!is_known) offer(paths, start, character_end, rules->unknown, rules->unknown_score);
}

static void encode_unigrams(et_splitter *splitter, et_span word) {
    const et_subword_rules *rules = splitter->rules;
    path *paths = et_splitter_scratch(splitter, word.length + 1, sizeof *paths);
    if (!paths) return;
    memset(paths, 0, (word.length + 1) * sizeof *paths);
    for (size_t start = 0, end = 0; start < word.length; start = end) {
        et_take_character(word, &end);
        offer_pieces(rules, word, start, end, paths);
    }
    for (size_t end = word.length; end; end -= paths[end].length)
        paths[end - paths[end].length].next_length = paths[end].length;
    for (const path *at = paths, *next; at->next_length; at = next) {
        next = at + at->next_length;
        if (at == paths || at->id != rules->unknown || next->id != rules->unknown)
            et_splitter_emit(splitter, next->id);
    }
}

/* The `tokenizers` package reads a score as its digits divided by a power of ten, which rounds twice. That
 * last bit settles ties, as between the spellings of a row of dashes. Files have the shortest digits of each
 * score. */
static double as_the_package_reads(double score) {
    double power = 1;
    for (int decimals = 0; decimals <= EXACT_POWERS_OF_TEN; decimals++) {
        long double digits = rintl((long double)score * power);
        if ((double)(digits / power) == score) return (double)digits / power;
        power *= 10;
    }
    return score;
}

static et_status read_unigram(et_subword_reader *reader, const json_t *model, et_error *err) {
    et_subword_rules *rules = reader->rules;
    const json_t *list = et_get(model, "vocab"), *unknown = et_get(model, "unk_id");
    double *scores, lowest = INFINITY;
    ET_NEW(reader->pool, scores, json_array_size(list), err);
    for (size_t id = 0; id < json_array_size(list); id++) {
        const json_t *score = json_array_get(json_array_get(list, id), 1);
        if (!json_is_number(score)) return et_refuse_key("vocab", err);
        scores[id] = as_the_package_reads(json_number_value(score));
        lowest = ET_MIN(lowest, scores[id]);
    }
    if (json_is_integer(unknown)) {
        if ((uint64_t)json_integer_value(unknown) >= json_array_size(list))
            return et_refuse_key("unk_id", err);
        rules->unknown = (int32_t)json_integer_value(unknown);
    }
    rules->scores = scores;
    rules->unknown_score = lowest - UNKNOWN_PENALTY;
    rules->encode = encode_unigrams;
    return ET_OK;
}

/* ---- The vocabulary: a map from tokens to ids, or Unigram's list of tokens and scores ---- */

static et_status name_tokens(et_subword_reader *reader, json_t *vocabulary, et_error *err) {
    const char *token;
    json_t *value;
    json_object_foreach(vocabulary, token, value) {
        json_int_t id = json_integer_value(value);
        if (!json_is_integer(value) || id < 0 || *reader->tokens[id])
            return et_fail(err, ET_INVALID, "the token '%.80s' has no id of its own", token);
        reader->tokens[id] = token;
    }
    for (size_t id = 0; id < json_array_size(vocabulary); id++) {
        token = json_string_value(json_array_get(json_array_get(vocabulary, id), 0));
        if (!token) return et_refuse_key("vocab", err);
        reader->tokens[id] = token;
    }
    return ET_OK;
}

static et_status read_vocabulary(et_subword_reader *reader, const json_t *model, et_error *err) {
    size_t bytes = 0, count = (size_t)reader->subwords->count;
    char *copy;
    ET_TRY(name_tokens(reader, json_object_get(model, "vocab"), err));
    for (size_t id = 0; id < count; id++) bytes += strlen(reader->tokens[id]);
    ET_TRY(et_trie_init(&reader->rules->vocabulary, bytes, reader->pool, err));
    ET_NEW(reader->pool, copy, bytes + count, err);
    for (size_t id = 0; id < count; id++) {
        et_span token = et_span_of(reader->tokens[id]);
        et_trie_add(&reader->rules->vocabulary, token, (int32_t)id);
        reader->tokens[id] = memcpy(copy, token.text, token.length + 1);
        copy += token.length + 1;
    }
    const char *unknown = et_get_text(model, "unk_token");
    reader->rules->unknown = unknown ? et_trie_find(&reader->rules->vocabulary, et_span_of(unknown)) : -1;
    return ET_OK;
}

et_status et_read_subword_model(et_subword_reader *reader, const json_t *model, et_error *err) {
    enum {
        WORD_PIECE,
        UNIGRAM,
        BPE
    };
    bool is_list = json_is_array(et_get(model, "vocab"));
    int type = is_list ? UNIGRAM : et_get(model, "merges") ? BPE : WORD_PIECE; /* older files name none */
    if (et_get(model, "type")) ET_TRY(et_read_step_type(model, "WordPiece Unigram BPE", &type, err));
    if (is_list != (type == UNIGRAM)) return et_refuse_key("vocab", err);
    if (et_get_bool(model, "byte_fallback"))
        return et_fail(err, ET_INVALID, "byte_fallback is not supported");
    ET_TRY(read_vocabulary(reader, model, err));
    if (type == WORD_PIECE) return read_word_piece(reader->rules, model, err);
    return type == UNIGRAM ? read_unigram(reader, model, err) : et_read_merges(reader, model, err);
}
