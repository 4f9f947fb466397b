/* A source of a few rows that its owner writes and rewrites, with no table behind it and no allocation. It
 * takes only cells whose meaning is beyond doubt; for any other, the owner makes a table. */
#ifndef ET_DATA_SLATE_H
#define ET_DATA_SLATE_H

#include "data/source.h"

typedef struct et_slate et_slate;

/* Gives NULL unless every input is a number, a label or a vector that is read from its own row alone, and
 * `reader`, the section preprocessing.reader, leaves cells their usual meaning. */
et_status et_slate_new(et_slate **out, const et_features *features, const json_t *reader, size_t rows,
                       et_error *err);
void et_slate_free(et_slate *slate); /* accepts NULL */
et_source *et_slate_source(const et_slate *slate);

/* Each writes one cell of an input, or returns false. */

/* A number, or for a vector its value at `place`. NaN is missing. */
bool et_slate_put_number(et_slate *slate, int input, size_t row, size_t place, double value);
/* The same, or a label. NULL is missing. Without `silently`, a label that deserves a notice is refused. */
bool et_slate_put_text(et_slate *slate, int input, size_t row, size_t place, const char *text, bool silently);

#endif
