/* Dropout masks are a function of seed, step, layer and position in the global batch. They are never stored,
 * and do not depend on shards or threads. */
#ifndef ET_GRAPH_DROPOUT_H
#define ET_GRAPH_DROPOUT_H

#include "base/random.h"
#include "graph/tensor.h"

typedef struct {
    float rate;     /* 0: none */
    uint64_t layer; /* a key that tells layers apart */
} et_dropout;

/* The part that changes with each shard and step, passed as a tensor of ET_DRAW_SHAPE. */
typedef struct {
    uint64_t key;
    uint64_t first_row; /* of this shard, within the global batch */
} et_draw;

#define ET_DRAW_SHAPE ET_SHAPE(ET_I32, sizeof(et_draw) / 4)

/* The mask of one tensor. Element i is kept when its hash, 31 bits wide, reaches the threshold. */
typedef struct {
    uint32_t origin, twist;
    int32_t threshold;
    float scale;
} et_mask;

#define ET_MASK_STRIDE 0x9e3779b1U
#define ET_MASK_MIX_1 0x21f0aaadU
#define ET_MASK_MIX_2 0x735a2d97U

/* `draw` may be NULL when the rate is zero. */
static inline et_mask et_mask_of(et_dropout dropout, const et_draw *draw, const et_shape *shape) {
    if (dropout.rate == 0) return (et_mask){.scale = 1};
    uint64_t key = et_random_bits(draw->key, dropout.layer);
    uint64_t first_element = draw->first_row * (uint64_t)(et_elements(shape) / shape->dims[0]);
    return (et_mask){.origin = (uint32_t)(key + first_element * ET_MASK_STRIDE),
                     .twist = (uint32_t)(key >> 32),
                     .threshold = (int32_t)((double)dropout.rate * INT32_MAX),
                     .scale = 1 / (1 - dropout.rate)};
}

static inline float et_mask_factor(const et_mask *mask, int64_t element) {
    uint32_t x = mask->origin + (uint32_t)element * ET_MASK_STRIDE;
    x = (x ^ x >> 16) * ET_MASK_MIX_1;
    x = (x ^ x >> 15 ^ mask->twist) * ET_MASK_MIX_2;
    return (int32_t)(x >> 1) >= mask->threshold ? mask->scale : 0;
}

#endif
