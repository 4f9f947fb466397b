/* Arrow's types, and the text of their values as a CSV file would hold it. A `place` counts from the start of
 * an array's buffers, so it includes the array's offset. */
#ifndef ET_DATA_ARROW_CELLS_H
#define ET_DATA_ARROW_CELLS_H

#include "data/array.h"
#include "data/arrow_abi.h"

typedef enum {
    ET_ARROW_OTHER, /* not read */
    ET_ARROW_NULL,
    ET_ARROW_BOOL,
    ET_ARROW_NUMBER,
    ET_ARROW_DECIMAL,
    ET_ARROW_DURATION,
    ET_ARROW_DATE,
    ET_ARROW_TIME,
    ET_ARROW_TIMESTAMP,
    ET_ARROW_TEXT,
    ET_ARROW_TEXT_VIEW,
    ET_ARROW_DICTIONARY,
    ET_ARROW_LIST,
    ET_ARROW_LIST_VIEW,
    ET_ARROW_FIXED_LIST,
    ET_ARROW_STRUCT
} et_arrow_kind;

typedef struct et_arrow_field {
    const char *name;
    et_arrow_kind kind;
    et_element element;              /* of its second buffer: values, offsets or indices */
    int decimals;                    /* of a decimal, or of the seconds in a time */
    int64_t length;                  /* of a fixed list */
    const char *zone;                /* of a timestamp, such as +01:00; empty if it has none */
    int offset;                      /* of that zone, in seconds */
    struct et_arrow_field *children; /* a dictionary's one child is its values */
    int64_t child_count, buffer_count;
} et_arrow_field;

/* `out` points into the schema and the pool. */
et_status et_arrow_describe(et_arrow_field *out, const struct ArrowSchema *schema, et_pool *pool, int depth,
                            et_error *err);
/* Whether the array has the buffers and children that the field implies. */
bool et_arrow_fits(const et_arrow_field *field, const struct ArrowArray *array);

static inline bool et_arrow_bit(const void *bits, int64_t place) {
    return ((const uint8_t *)bits)[place / 8] >> place % 8 & 1;
}
static inline bool et_arrow_is_null(const struct ArrowArray *array, int64_t place) {
    return array->null_count && array->buffers[0] && !et_arrow_bit(array->buffers[0], place);
}

/* Appends a value; nothing for a null. Lists are JSON, and so is all that lies `in_list`. */
void et_arrow_spell(et_text *out, const et_arrow_field *field, const struct ArrowArray *array, int64_t place,
                    bool in_list);

#endif
