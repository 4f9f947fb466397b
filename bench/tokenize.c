/* Reads texts, each ended by a NUL, from a file, and prints a JSON line of each one's ids and their text.
 *
 *     tokenize TOKENIZER_JSON TEXTS
 *
 * A first line has the seconds that loading took and those that cutting up all texts took, on one thread. */
#include "base/file.h"
#include "base/json.h"
#include "base/machine.h"
#include "data/subwords/subwords.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    et_blob file, texts;
    et_pool pool;
    const et_subwords *subwords;
    et_splitter *splitter;
    et_text decoded, line;
} session;

static void append_ids(et_text *line, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) et_text_printf(line, "%s%d", line->length ? "," : "", ids[i]);
}

static et_status print(session *work, const int32_t *ids, size_t count, et_error *err) {
    const et_subwords *subwords = work->subwords;
    json_t *text;
    work->decoded.length = work->line.length = 0;
    et_subwords_decode(subwords, ids, count, &work->decoded);
    append_ids(&work->line, subwords->before, subwords->before_count);
    append_ids(&work->line, ids, count);
    append_ids(&work->line, subwords->after, subwords->after_count);
    et_text_puts(&work->line, "],");
    ET_ALLOC(text, work->decoded.failed ? NULL : json_string(work->decoded.data), err);
    et_json_write(&work->line, text, 0);
    json_decref(text);
    if (work->line.failed) return et_fail_memory(err);
    printf("[[%s]\n", work->line.data);
    return ET_OK;
}

static et_status split_all(session *work, bool prints, et_error *err) {
    for (const char *at = work->texts.data, *end = at + work->texts.size; at < end;) {
        et_span text = {at, strnlen(at, (size_t)(end - at))};
        const int32_t *ids;
        size_t count;
        ET_TRY(et_split_text(work->splitter, text, SIZE_MAX, &ids, &count, err));
        if (prints) ET_TRY(print(work, ids, count, err));
        at += ET_MIN(text.length + 1, (size_t)(end - at));
    }
    return ET_OK;
}

static et_status run(session *work, const char *tokenizer, const char *texts, et_error *err) {
    ET_TRY(et_blob_open(&work->texts, texts, err));
    double start = et_now();
    ET_TRY(et_blob_open(&work->file, tokenizer, err));
    ET_TRY(et_subwords_parse(&work->subwords, (et_span){work->file.data, work->file.size}, &work->pool, err));
    ET_ALLOC(work->splitter, et_splitter_new(work->subwords), err);
    double loaded = et_now();
    ET_TRY(split_all(work, false, err));
    printf("[%.6f,%.6f]\n", loaded - start, et_now() - loaded);
    return split_all(work, true, err);
}

int main(int argc, char **argv) {
    session work = {0};
    et_error err = {"usage: tokenize TOKENIZER_JSON TEXTS"};
    et_status status = argc == 3 ? run(&work, argv[1], argv[2], &err) : ET_INVALID;
    if (status != ET_OK) fprintf(stderr, "%s\n", err.message);
    et_splitter_free(work.splitter);
    et_text_free(&work.decoded);
    et_text_free(&work.line);
    et_pool_free(&work.pool);
    et_blob_close(&work.file);
    et_blob_close(&work.texts);
    return (int)status;
}
