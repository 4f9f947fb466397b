/* The ops of models for images, other than convolutions and norms. */
#include "cases.h"
#include "graph/ops/pixel_loss.h"
#include "graph/ops/resample.h"
#include "graph/ops/reshape.h"

enum {
    BATCH = 2,
    MOST_VALUES = 4096
};

static void reshapes(case_visitor *visitor) {
    CASE(visitor, &F32(3, 70), .in = {IN(NORMAL, 3, 2, 5, 7)});
}

static void visit_pool(case_visitor *visitor, et_pool_attrs attrs, int64_t channels, bool ties) {
    static float x[MOST_VALUES], y[MOST_VALUES];
    static int32_t chosen[MOST_VALUES];
    const et_op *op = visitor->op;
    operand large = {F32(BATCH, attrs.height, attrs.width, channels), .given = x};
    uint64_t count = (uint64_t)et_elements(&large.shape);
    /* Without ties, values are too far apart for a numeric gradient's step to change a maximum. */
    for (uint64_t i = 0; i < count; i++)
        x[i] = (float)(et_random_permuted(5, count, i) % (ties ? 3 : count)) / 32 - 4;
    et_call pool = {
        .attrs = &attrs, .in = &(et_tensor){large.shape, .data = x}, .out = {{.data = y}, {.data = chosen}}};
    et_op_max_pool.shape(&pool);
    et_op_max_pool.reference(&pool);
    operand small = {pool.out[0].shape, .given = y}, places = {pool.out[1].shape, CONSTANT, .given = chosen};
    bool grows = op == &et_op_unpool || op == &et_op_average_pool_grad;
    CASE(visitor, &attrs, {grows ? small : large, only_if(op->input_count == 2, places)}, ties);
}

static void pools(case_visitor *visitor) {
    static const et_pool_attrs windows[] = {
        {{2, 2, 0}, {2, 2, 0}, 4, 6}, {{2, 2, 0}, {2, 2, 0}, 5, 7}, {{3, 2, 1}, {3, 2, 1}, 6, 7},
        {{3, 1, 1}, {2, 3, 1}, 4, 8}, {{1, 2, 0}, {4, 1, 2}, 5, 3}, {{7, 1, 0}, {5, 1, 0}, 7, 5},
        {{2, 2, 1}, {2, 2, 1}, 1, 1},
    };
    static const int64_t channels[] = {1, 3, 8, 21, 32};
    for (size_t w = 0; w < ET_COUNT(windows); w++)
        for (size_t c = 0; c < ET_COUNT(channels); c++)
            visit_pool(visitor, windows[w], channels[c], (w + c) % 3 == 2);
}

static void resizings(case_visitor *visitor) {
    static const int64_t sizes[][5] = {{3, 4, 6, 8, 2}, {4, 3, 5, 7, 19}, {1, 1, 4, 5, 16}, {9, 8, 2, 5, 3},
                                       {5, 5, 5, 5, 1}, {2, 7, 11, 3, 8}, {23, 2, 45, 1, 4}};
    for (size_t i = 0; i < ET_COUNT(sizes); i++)
        for (int bilinear = 0; bilinear < 2; bilinear++)
            CASE(visitor, &(et_resize_attrs){sizes[i][2], sizes[i][3], bilinear},
                 .in = {IN(NORMAL, BATCH, sizes[i][0], sizes[i][1], sizes[i][4])});
}

static void pixel_losses(case_visitor *visitor) {
    static const float class_weights[] = {1, 0.5F, 0, 2, 3, 1, 1, 0.1F, 7, 1, 2};
    static const int64_t sizes[][3] = {{1, 1, 2}, {3, 16, 3}, {2, 21, 11}, {5, 7, 1}};
    for (size_t i = 0; i < ET_COUNT(sizes); i++) {
        int64_t height = sizes[i][0], width = sizes[i][1], count = sizes[i][2];
        int32_t classes[128];
        for (uint64_t p = 0; p < ET_COUNT(classes); p++)
            classes[p] = (int32_t)(et_random_bits(i, p) % (uint64_t)(count + 1)) - 1;
        operand mask = {ET_SHAPE(ET_I32, BATCH, height, width), CONSTANT, .given = classes};
        for (int weighted = 0; weighted < 2; weighted++)
            CASE(visitor, &(et_pixel_loss_attrs){weighted ? class_weights : NULL},
                 .in = {IN(weighted ? NORMAL : EXTREME, BATCH, height, width, count), mask,
                        IN(POSITIVE, BATCH)});
    }
}

const op_cases image_cases[] = {
    {&et_op_reshape, reshapes, EXACT},
    {&et_op_max_pool, pools, EXACT},
    {&et_op_unpool, pools, EXACT},
    {&et_op_unpool_grad, pools, EXACT},
    {&et_op_average_pool, pools, PER_ELEMENT},
    {&et_op_average_pool_grad, pools, PER_ELEMENT},
    {&et_op_resize, resizings, PER_ELEMENT},
    {&et_op_resize_grad, resizings, PER_ELEMENT},
    {&et_op_pixel_loss, pixel_losses, PER_ELEMENT},
    {NULL, NULL, 0},
};
