/* How long each row's sequence is at some point of a model (graph/packed.h). The host works the lengths out
 * as it forms a batch, so a plan depends only on each feature's capacity. */
#ifndef ET_MODEL_PACKING_H
#define ET_MODEL_PACKING_H

#include "data/sequence.h"
#include "graph/graph.h"

/* A sequence of n steps gives (n + shift) / stride + 1, and at least one. A window that spans k steps over p
 * of padding has the shift p - k. */
typedef struct {
    int64_t shift, stride;
} et_length_rule;

typedef struct et_packing {
    /* The lengths are a feature's own, or a rule over another packing's, or else all `longest`. */
    const et_feature *feature;
    const struct et_packing *parent;
    et_length_rule rule;

    int64_t shortest, longest; /* of any row */
    int64_t capacity;
    et_value offsets;
    et_value draw; /* for dropout: its `first_row` counts the steps before this shard's */
} et_packing;

static inline int64_t et_length_after(et_length_rule rule, int64_t length) {
    return ET_MAX(length + rule.shift, 0) / rule.stride + 1;
}

int64_t et_packed_length(const et_packing *packing, const et_source *source, uint32_t row);
int64_t et_packed_total(const et_packing *packing, const et_source *source, const uint32_t *rows,
                        size_t count);

/* Room for `count` rows with so many steps in all. It is rounded up by at most a sixteenth, so that few plans
 * serve all batches. */
int64_t et_capacity_of(const et_feature *feature, int64_t steps, size_t count);
/* The same for these rows. Without a source, they have the mean length. */
int64_t et_capacity_for(const et_feature *feature, const et_source *source, const uint32_t *rows,
                        size_t count);

#endif
