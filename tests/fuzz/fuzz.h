/* The libFuzzer targets. Each takes any bytes, and must accept them or refuse them with a message. */
#ifndef ET_TESTS_FUZZ_H
#define ET_TESTS_FUZZ_H

#include "base/file.h"
#include "data/cell.h"
#include "etude/etude.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define require(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);                        \
            abort();                                                                                         \
        }                                                                                                    \
    } while (0)

/* Under ETUDE_FUZZ_STRICT nothing may be refused, which shows that a seed reaches its target's end. */
static inline bool accepted(et_status status, const et_error *err) {
    bool is_right =
        status == ET_OK || (status == ET_INVALID && *err->message && !getenv("ETUDE_FUZZ_STRICT"));
    if (!is_right) fprintf(stderr, "%s\n", err->message);
    require(is_right);
    return status == ET_OK;
}

/* The same for a public call, which may also find that damaged numbers diverge. */
static inline bool succeeded(etude_status status, const etude_context *context) {
    et_error err;
    et_error_set(&err, "%s", etude_error(context));
    return !strstr(err.message, "diverged") && accepted((et_status)status, &err);
}

/* A NUL-terminated copy, for the caller to free. */
static inline char *copy_of(et_span input) {
    char *text = calloc(input.length + 1, 1);
    require(text);
    for (size_t i = 0; i < input.length; i++) text[i] = input.text[i];
    return text;
}

/* Takes what comes before the first `mark` off `rest`, and the mark too. */
static inline et_span cut_at(et_span *rest, char mark) {
    const char *end = rest->length ? memchr(rest->text, mark, rest->length) : NULL;
    et_span part = {rest->text, end ? (size_t)(end - rest->text) : rest->length};
    size_t taken = part.length + (end != NULL);
    *rest = (et_span){rest->text + taken, rest->length - taken};
    return part;
}

static inline const char *write_file(const char *path, et_span content) {
    et_error err;
    require(et_write_file(path, content.text, content.length, &err) == ET_OK);
    return path;
}

/* Changes one key or value of the JSON within `text`, and returns the new size; 0 if it cannot. */
size_t mutate_json(char *text, size_t size, size_t capacity, unsigned seed);

/* If `input` is a line SAMPLE/FILE and then that file's content, calls `use` within a copy of that sample
 * (see samples.py). The file still has the sample's content then. */
typedef void sample_user(etude_context *context, const char *file, et_span content);
bool with_sample(et_span input, sample_user *use);

/* Writes a safetensors file. If its first eight bytes are zero, the header is the rest of their line. */
const char *write_weights(const char *path, et_span content);

void fuzz_table(et_span input);
void fuzz_lines(et_span input);
void fuzz_cell(et_span input);
void fuzz_image(et_span input);
void fuzz_arrow(et_span input);
void fuzz_tokenizer(et_span input);
void fuzz_config(et_span input);
void fuzz_arguments(et_span input);
/* These write to the current folder. */
void fuzz_hub(et_span input);
void fuzz_safetensors(et_span input);
void fuzz_model(et_span input);
void fuzz_checkpoint(et_span input);
void fuzz_pretrained(et_span input);
void fuzz_report(et_span input);
void fuzz_study(et_span input);

#endif
