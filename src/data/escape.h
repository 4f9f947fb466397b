/* Backslash escapes, as JSON and Python write them in strings. */
#ifndef ET_DATA_ESCAPE_H
#define ET_DATA_ESCAPE_H

#include "data/cell.h"

/* Appends the UTF-8 form of a code point. */
void et_append_character(et_text *out, uint32_t character);
/* Appends what stands between a string's quotes. An escape that means no character of a text becomes U+FFFD,
 * and an unknown one, as in C:\data, stays as it is. */
void et_append_unescaped(et_text *out, et_span escaped);
/* Appends the text as a JSON string. */
void et_append_quoted(et_text *out, et_span text);

#endif
