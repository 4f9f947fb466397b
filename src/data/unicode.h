/* Text that looks the same is made the same. */
#ifndef ET_DATA_UNICODE_H
#define ET_DATA_UNICODE_H

#include "data/cell.h"

/* Composes the text from `start` on (Unicode's form NFC), so that e with a combining accent is é, and makes
 * no-break spaces plain. */
void et_compose(et_text *text, size_t start);
/* Replaces each byte that is not valid UTF-8 with a question mark. */
void et_mend_utf8(char *text);
/* Whether two names differ at most in letter case, punctuation, spaces and composition. */
bool et_same_but_for_style(const char *a, const char *b);
/* Without the spaces, tabs and no-break spaces at its ends. */
et_span et_trim(et_span span);

#endif
