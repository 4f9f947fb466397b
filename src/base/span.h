/* A stretch of bytes that someone else owns. */
#ifndef ET_BASE_SPAN_H
#define ET_BASE_SPAN_H

#include "base/text.h"

#include <string.h>

typedef struct {
    const char *text; /* not NUL-terminated */
    size_t length;
} et_span;

et_span et_span_of(const char *text);
/* Whether the span is one of the space-separated lower-case `words`, in any letter case. */
bool et_span_is_one_of(et_span span, const char *words);

static inline bool et_same_span(et_span a, et_span b) {
    return a.length == b.length && (!a.length || !memcmp(a.text, b.text, a.length));
}

static inline et_span et_span_head(et_span span, size_t length) {
    return (et_span){span.text, length};
}

static inline et_span et_span_rest(et_span span, size_t start) {
    return (et_span){span.text + start, span.length - start};
}

static inline bool et_span_starts_with(et_span span, et_span start) {
    return span.length >= start.length && !memcmp(span.text, start.text, start.length);
}

/* The literal may hold zero bytes. */
#define ET_STARTS_WITH(span, literal) et_span_starts_with(span, (et_span){literal, sizeof(literal) - 1})

static inline et_span et_text_span(const et_text *text) {
    return text->length ? (et_span){text->data, text->length} : (et_span){"", 0};
}

static inline void et_append_span(et_text *text, et_span span) {
    et_text_append(text, span.text, span.length);
}

#endif
