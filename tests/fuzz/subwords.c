/* The reader of tokenizer.json, and whatever tokenizer it accepts. */
#include "data/subwords/subwords.h"
#include "fuzz/fuzz.h"

static void check_text(const et_subwords *subwords, et_splitter *splitter, et_span text) {
    et_error err = {""};
    const int32_t *ids;
    size_t count;
    if (!accepted(et_split_text(splitter, text, 1000, &ids, &count, &err), &err)) return;
    for (size_t i = 0; i < count; i++) require(ids[i] >= 0 && ids[i] < subwords->count);
    et_text decoded = {0};
    et_subwords_decode(subwords, ids, count, &decoded);
    json_t *valid = json_string(decoded.data);
    require(valid);
    json_decref(valid);
    et_text_free(&decoded);
}

/* The file's own start is one of the texts, and may end within a character. */
void fuzz_tokenizer(et_span input) {
    et_error err = {""};
    et_pool pool = {0};
    const et_subwords *subwords;
    if (accepted(et_subwords_parse(&subwords, input, &pool, &err), &err)) {
        et_splitter *splitter = et_splitter_new(subwords);
        require(splitter);
        check_text(subwords, splitter,
                   et_span_of(" The  café\t's e\xcc\x81 \xef\xac\x81 中😀 <unk> [MASK]</s>\r\n"));
        check_text(subwords, splitter, (et_span){input.text, ET_MIN(input.length, 300)});
        for (int32_t id = 0; id < ET_MIN(subwords->count, 20); id++)
            check_text(subwords, splitter, et_span_of(subwords->tokens[id]));
        et_splitter_free(splitter);
    }
    et_pool_free(&pool);
}
