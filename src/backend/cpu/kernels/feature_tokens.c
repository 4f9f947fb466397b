/* Features' tokens: a small strided product for each feature. */
#include "graph/ops/feature_tokens.h"
#include "backend/cpu/kernels/multiply.h"

typedef enum {
    TOKENS,
    INPUT_GRAD,
    WEIGHT_GRAD
} pass;

/* A feature's product, and where its part of each matrix starts. */
typedef struct {
    et_product sizes;
    int64_t a, b, c;
} part;

static part part_of(const et_call *call, pass which, int64_t feature, int64_t first) {
    const et_columns *features = call->attrs;
    const et_shape *w = which == WEIGHT_GRAD ? &call->out[0].shape : &call->in[1].shape;
    int64_t rows = et_height(&call->in[0].shape), size = features->sizes[feature], width = et_width(w);
    et_strides x = {et_height(w), 1, 0}, y = {features->count * width, 1, 0}, weights = {width, 1, 0};
    int64_t token = feature * width, weight = first * width;
    switch (which) {
    case TOKENS: return (part){{rows, width, size, 1, x, weights, y}, first, weight, token};
    case INPUT_GRAD: return (part){{rows, size, width, 1, y, {1, width, 0}, x}, token, weight, first};
    default: return (part){{size, width, rows, 1, {1, x.row, 0}, y, weights}, first, token, weight};
    }
}

static void multiply_parts(const et_call *call, pass which, et_worker worker, float *scratch) {
    const et_columns *features = call->attrs;
    const float *a = call->in[0].data, *b = call->in[1].data,
                *bias = which == TOKENS ? call->in[2].data : NULL;
    float *c = call->out[0].data;
    for (int64_t feature = 0, first = 0; feature < features->count; first += features->sizes[feature++]) {
        part p = part_of(call, which, feature, first);
        if (features->sizes[feature]) {
            multiply((matrices){a + p.a, b + p.b, c + p.c}, p.sizes,
                     (epilogue){.bias = bias ? bias + p.c : NULL}, worker, scratch);
        } else if (bias) {
            et_range rows = et_worker_share(worker, p.sizes.m, 1);
            for (int64_t row = rows.begin; row < rows.end; row++)
                copy_floats(c + row * p.sizes.c.row + p.c, bias + p.c, p.sizes.n);
        }
    }
}

static size_t largest_scratch(const et_call *call, pass which) {
    size_t floats = 0;
    for (int64_t feature = 0; feature < ((const et_columns *)call->attrs)->count; feature++)
        floats = ET_MAX(floats, multiply_scratch(part_of(call, which, feature, 0).sizes));
    return floats;
}

#define PASS(name, which)                                                                                    \
    KERNEL(name) {                                                                                           \
        multiply_parts(call, which, worker, scratch);                                                        \
    }                                                                                                        \
    static size_t name##_scratch(const et_call *call) {                                                      \
        return largest_scratch(call, which);                                                                 \
    }

PASS(tokens, TOKENS)
PASS(input_grad, INPUT_GRAD)
PASS(weight_grad, WEIGHT_GRAD)

KERNELS(feature_tokens) = {
    {&et_op_feature_tokens, tokens, .scratch_floats = tokens_scratch},
    {&et_op_feature_tokens_input_grad, input_grad, .scratch_floats = input_grad_scratch},
    {&et_op_feature_tokens_weight_grad, weight_grad, .scratch_floats = weight_grad_scratch},
    {.op = NULL},
};
