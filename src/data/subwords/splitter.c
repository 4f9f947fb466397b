/* Takes a text through the stages, around its added tokens. */
#include "data/subwords/rules.h"

#include <stdlib.h>

et_splitter *et_splitter_new(const et_subwords *subwords) {
    et_splitter *splitter =
        calloc(1, sizeof *splitter + (size_t)subwords->count * sizeof *splitter->is_whole);
    if (splitter) splitter->rules = subwords->rules;
    return splitter;
}

void et_splitter_free(et_splitter *splitter) {
    if (!splitter) return;
    for (size_t i = 0; i < ET_COUNT(splitter->normalized); i++) et_text_free(&splitter->normalized[i]);
    for (int i = 0; i < ET_MOST_CUTTERS; i++) {
        et_text_free(&splitter->marked[i]);
        et_text_free(&splitter->spelt[i]);
    }
    et_text_free(&splitter->ids);
    free(splitter->scratch);
    free(splitter);
}

void *et_splitter_scratch(et_splitter *splitter, size_t count, size_t size) {
    if (count * size <= splitter->scratch_size) return splitter->scratch;
    free(splitter->scratch);
    splitter->scratch = malloc(2 * count * size);
    splitter->scratch_size = splitter->scratch ? 2 * count * size : 0;
    splitter->failed |= !splitter->scratch;
    return splitter->scratch;
}

static bool stands_alone(et_span text, size_t start, size_t end) {
    return (!start || !et_is_wordlike(et_take_previous(text, &start))) &&
           (end == text.length || !et_is_wordlike(et_take_character(text, &end)));
}

typedef void encoder(et_splitter *splitter, et_span text, bool is_first);

/* Emits the trie's added tokens, leftmost and longest first, and gives what lies between them to `encode`. */
static void encode_around(et_splitter *splitter, const et_trie *trie, et_span text, bool is_first,
                          encoder *encode) {
    size_t done = 0;
    for (size_t at = 0, length; at < text.length && !et_splitter_is_done(splitter); at += ET_MAX(length, 1)) {
        int32_t place;
        length = et_trie_longest(trie, ET_TRIE_ROOT, et_span_rest(text, at), &place);
        if (!length) continue;
        const et_added_token *token = &splitter->rules->added[place];
        if (token->single_word && !stands_alone(text, at, at + length)) continue;
        size_t start = token->strips_left ? et_skip_white_back(text, at) : at;
        if (start > done) encode(splitter, (et_span){text.text + done, start - done}, is_first && !done);
        et_splitter_emit(splitter, token->id);
        done = token->strips_right ? et_skip_white(text, at + length) : at + length;
    }
    if (done < text.length && !et_splitter_is_done(splitter))
        encode(splitter, et_span_rest(text, done), is_first && !done);
}

static void encode_raw(et_splitter *splitter, et_span text, bool is_first) {
    encode_around(splitter, &splitter->rules->added_normalized, et_normalize(splitter, text), is_first,
                  et_encode_words);
}

et_status et_split_text(et_splitter *splitter, et_span text, size_t most, const int32_t **ids, size_t *count,
                        et_error *err) {
    splitter->ids.length = 0;
    splitter->most = most;
    splitter->problem = NULL;
    encode_around(splitter, &splitter->rules->added_raw, text, true, encode_raw);
    et_text_puts(&splitter->ids, "");
    if (splitter->failed || splitter->ids.failed) return et_fail_memory(err);
    if (splitter->problem) return et_fail(err, ET_INVALID, "%s", splitter->problem);
    *ids = (const int32_t *)(const void *)splitter->ids.data;
    *count = ET_MIN(most, splitter->ids.length / sizeof **ids);
    return ET_OK;
}
