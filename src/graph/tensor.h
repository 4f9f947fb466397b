/* Shapes and element types. Every tensor is dense and row-major. */
#ifndef ET_GRAPH_TENSOR_H
#define ET_GRAPH_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    ET_F32,
    ET_I32,
    ET_BF16
} et_dtype;

enum {
    ET_MAX_RANK = 5
};

/* Rank 0 stands for no tensor at all: a scalar has the shape [1]. Unused dims are zero. */
typedef struct {
    et_dtype dtype;
    int rank;
    int64_t dims[ET_MAX_RANK];
} et_shape;

#define ET_SHAPE(dtype, ...)                                                                                 \
    ((et_shape){dtype, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* Most ops see a tensor as a matrix: the last dim is its width, and the others together its height. */
static inline int64_t et_width(const et_shape *shape) {
    return shape->dims[shape->rank - (shape->rank > 0)];
}

static inline int64_t et_height(const et_shape *shape) {
    int64_t rows = 1;
    for (int i = 0; i + 1 < shape->rank; i++) rows *= shape->dims[i];
    return rows;
}

static inline int64_t et_elements(const et_shape *shape) {
    return et_height(shape) * et_width(shape);
}

static inline size_t et_bytes(const et_shape *shape) {
    return (size_t)et_elements(shape) * (shape->dtype == ET_BF16 ? 2 : 4);
}

static inline bool et_same_dims(const et_shape *a, const et_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

/* The float32 shape with the same rows and another width. */
static inline et_shape et_with_width(const et_shape *shape, int64_t width) {
    et_shape result = *shape;
    result.dtype = ET_F32;
    result.dims[result.rank - 1] = width;
    return result;
}

/* A tensor as a kernel sees it. `data` is NULL for an optional input that is absent. */
typedef struct {
    et_shape shape;
    void *data;
    double zeros; /* the share of its values that a plan expects to be zero; only for forecasts */
} et_tensor;

/* Rounds to nearest, ties to even. A NaN stays a NaN. */
static inline uint16_t et_bf16_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffff) > 0x7f800000) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float et_float_from_bf16(uint16_t narrow) {
    uint32_t bits = (uint32_t)narrow << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
