#include "base/span.h"

#include "base/ascii.h"

et_span et_span_of(const char *text) {
    return (et_span){text, strlen(text)};
}

bool et_span_is_one_of(et_span span, const char *words) {
    while (*words) {
        size_t same = 0;
        while (same < span.length && words[same] > ' ' && et_fold_case(span.text[same]) == words[same])
            same++;
        if (same == span.length && words[same] <= ' ') return true;
        while (*words && *words++ != ' ') continue;
    }
    return false;
}
