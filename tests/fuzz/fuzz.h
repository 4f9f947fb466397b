/* The libFuzzer targets. Each takes any bytes, and must accept them or refuse them with a message. */
#ifndef ET_TESTS_FUZZ_H
#define ET_TESTS_FUZZ_H

#include "base/file.h"
#include "data/cell.h"

#include <stdio.h>
#include <stdlib.h>

#define require(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);                        \
            abort();                                                                                         \
        }                                                                                                    \
    } while (0)

static inline bool accepted(et_status status, const et_error *err) {
    if (status == ET_FAILED) fprintf(stderr, "%s\n", err->message);
    require(status == ET_OK || (status == ET_INVALID && *err->message));
    return status == ET_OK;
}

/* A NUL-terminated copy, for the caller to free. */
static inline char *copy_of(et_span input) {
    char *text = calloc(input.length + 1, 1);
    require(text);
    for (size_t i = 0; i < input.length; i++) text[i] = input.text[i];
    return text;
}

void fuzz_table(et_span input);
void fuzz_lines(et_span input);
void fuzz_cell(et_span input);
void fuzz_image(et_span input);
void fuzz_tokenizer(et_span input);

void fuzz_config(et_span input);
void fuzz_set(et_span input);
/* These write to the current folder. */
void fuzz_safetensors(et_span input);
void fuzz_model(et_span input);
void fuzz_checkpoint(et_span input);

#endif
