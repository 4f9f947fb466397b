/* A frozen encoder's outputs, computed once. A batch then carries them in place of the feature. */
#ifndef ET_MODEL_STORED_H
#define ET_MODEL_STORED_H

#include "data/source.h"

#include <string.h>

enum {
    ET_MOST_STORED_SOURCES = 3 /* a file for each split */
};

typedef struct {
    const json_t *encoder; /* NULL for an input that is encoded as it comes */
    int64_t width;
    bool has_steps; /* otherwise a row is one step */
    struct et_stored_rows {
        const et_source *source;
        const uint64_t *starts; /* [the table's rows + 1], in steps; a row that no split has is empty */
        const float *values;    /* [steps, width] */
    } of[ET_MOST_STORED_SOURCES];
} et_stored;

/* Copies a row's steps. The row is one that et_store_outputs was given. */
static inline void et_gather_stored(const et_stored *stored, const et_source *source, uint32_t row,
                                    float *out) {
    const struct et_stored_rows *rows = stored->of;
    while (rows->source != source) rows++;
    uint64_t width = (uint64_t)stored->width, first = rows->starts[row];
    memcpy(out, rows->values + first * width, (rows->starts[row + 1] - first) * width * sizeof *out);
}

#endif
