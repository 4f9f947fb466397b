/* The trained weights, cut so that one op serves each piece: every table that has a row-sparse gradient, and
 * whatever lies between them. Without such tables there is one stretch. */
#ifndef ET_MODEL_STRETCHES_H
#define ET_MODEL_STRETCHES_H

#include "model/weights.h"

typedef struct {
    size_t offset;          /* in bytes, among the weights and among a shard's results alike */
    et_shape shape;         /* [rows, width] for a table, otherwise flat */
    const et_weight *owner; /* NULL unless it is a table */
    int64_t column;         /* among the owner's */
    size_t marks;           /* where they lie in a shard's results */
} et_stretch;

/* From a zeroed stretch to the first, and on to the last before `end`, which lies past every table. */
bool et_next_stretch(const et_weights *weights, size_t end, et_stretch *stretch);

/* The stretch, in a buffer that is laid out like the weights from `start` on. */
et_value et_stretch_values(et_graph *graph, const et_stretch *stretch, et_place start);
/* Its marks among the results in `slot`; none unless it is a table. */
et_value et_stretch_marks(et_graph *graph, const et_stretch *stretch, int slot);

#endif
