/* The ops that score a vocabulary and decode step by step. */
#include "cases.h"
#include "graph/ops/cache.h"
#include "graph/ops/prepacked.h"
#include "graph/ops/vocabulary.h"

#define I32(...) ET_SHAPE(ET_I32, __VA_ARGS__)
#define GIVEN(like, values) ((operand){.shape = (like), .content = CONSTANT, .given = (values)})

static const int64_t vocabularies[] = {4, 5, 16, 37, 300};

static void dense_transposed(case_visitor *visitor) {
    static const int64_t sizes[][3] = {{1, 2, 5}, {7, 19, 37}, {13, 32, 70}, {5, 8, 3}};
    for (size_t i = 0; i < ET_COUNT(sizes); i++)
        CASE(visitor, .in = {IN(NORMAL, sizes[i][0], sizes[i][1]), IN(NORMAL, sizes[i][2], sizes[i][1]),
                             only_if(i != 2, IN(NORMAL, sizes[i][2]))});
    CASE(visitor,
         .in = {LIKE(NORMAL, ET_SHAPE(ET_BF16, 7, 19)), LIKE(NORMAL, ET_SHAPE(ET_BF16, 37, 19)),
                IN(NORMAL, 37)},
         true);
}

static operand targets(int64_t steps, int64_t tokens) {
    return (operand){I32(steps), CLASSES, .number = tokens};
}

static void token_loss(case_visitor *visitor) {
    static const et_token_loss_attrs kinds[] = {{0, false}, {0.1F, false}, {0.1F, true}};
    static const float weights[] = {1, 0.5F, 0, 2, 1, 0.25F, 1, 3, 0};
    for (size_t v = 0; v < ET_COUNT(vocabularies); v++)
        for (size_t s = 0; s < ET_COUNT(kinds); s++)
            CASE(visitor, .attrs = &kinds[s],
                 .in = {IN(v % 2 ? EXTREME : CONSTANT, 9, vocabularies[v]), targets(9, vocabularies[v]),
                        GIVEN(F32(9), weights)});
}

static void mark_tokens(case_visitor *visitor) {
    static const int32_t offsets[] = {0, 1, 14, 20};
    static const et_best_tokens_attrs wanted[] = {{1, true, false}, {1, true, true}, {1, false, false}};
    for (size_t v = 0; v < ET_COUNT(vocabularies); v++)
        CASE(visitor, .attrs = &wanted[v % ET_COUNT(wanted)],
             .in = {IN(CONSTANT, 23, vocabularies[v]), targets(23, vocabularies[v]), GIVEN(I32(4), offsets)});
}

static void best_tokens(case_visitor *visitor) {
    static const et_best_tokens_attrs wanted[] = {
        {1, true, false}, {1, false, false}, {5, true, false}, {5, true, true}};
    for (size_t v = 2; v < ET_COUNT(vocabularies); v++)
        for (size_t w = 0; w < ET_COUNT(wanted); w++) {
            CASE(visitor, .attrs = &wanted[w], .in = {IN(CONSTANT, 7, vocabularies[v])});
            CASE(visitor, .attrs = &wanted[w], .in = {IN(ZERO_OR_ONE, 7, vocabularies[v])}); /* ties */
        }
}

static void keep(case_visitor *visitor) {
    static const int32_t slots[] = {4, 0, 6};
    for (int64_t extra = 0; extra <= 9; extra += 9)
        CASE(visitor, .in = {IN(CONSTANT, 3, 18 + extra), GIVEN(I32(3), slots), IN(CONSTANT, 7, 18)});
}

static void recall(case_visitor *visitor) {
    static const int32_t slots[] = {4, -1, 4, -3, 0};
    CASE(visitor, .in = {IN(CONSTANT, 3, 21), IN(CONSTANT, 7, 21), GIVEN(I32(5), slots)});
}

static void attend_cached(case_visitor *visitor) {
    static const int64_t heads[] = {1, 3, 2}, sizes[] = {37, 5, 32};
    int32_t lists[4][19];
    for (int row = 0; row < 4; row++)
        for (int j = 0; j < 19; j++) lists[row][j] = j > 6 * row ? -1 : (7 * j + row) % 20;
    for (size_t i = 0; i < ET_COUNT(heads); i++) {
        int64_t width = heads[i] * sizes[i];
        et_attend_cached_attrs attrs = {heads[i], .scale = i == 1};
        CASE(visitor, .attrs = &attrs,
             .in = {IN(CONSTANT, 4, i % 2 ? 3 * width : width), IN(CONSTANT, 20, 2 * width),
                    GIVEN(I32(4, 19), lists), only_if(i > 0, IN(CONSTANT, heads[i], 15))});
    }
}

/* The longest list spans three blocks of states, and the heads make groups of every size. */
static void attend_states(case_visitor *visitor) {
    static const int64_t heads[] = {7, 1, 4}, sizes[] = {2, 9, 5}, depths[] = {13, 53, 24};
    int32_t lists[3][53];
    for (int row = 0; row < 3; row++)
        for (int j = 0; j < 53; j++) lists[row][j] = j > 26 * row ? -1 : (7 * j + row) % 60;
    for (size_t i = 0; i < ET_COUNT(heads); i++) {
        int64_t width = heads[i] * sizes[i];
        et_attend_cached_attrs attrs = {heads[i], .scale = i == 1 ? 0.1F : 0};
        CASE(visitor, .attrs = &attrs,
             .in = {IN(CONSTANT, 3, width), IN(CONSTANT, 60, depths[i]), GIVEN(I32(3, 53), lists),
                    IN(CONSTANT, depths[i], 2 * width)});
    }
}

static void prepack(case_visitor *visitor) {
    static const int transposed[] = {0, 1};
    for (size_t t = 0; t < ET_COUNT(transposed); t++)
        for (size_t v = 0; v < ET_COUNT(vocabularies); v++)
            CASE(visitor, .attrs = &transposed[t], .in = {IN(CONSTANT, 19, vocabularies[v])});
}

static void dense_prepacked(case_visitor *visitor) {
    static const int64_t heights[] = {1, 2, 7, 17, 5};
    for (size_t v = 0; v < ET_COUNT(vocabularies); v++) {
        et_dense_prepacked_attrs attrs = {vocabularies[v], .relu = v % 2};
        CASE(visitor, .attrs = &attrs,
             .in = {IN(CONSTANT, heights[v], 45), LIKE(CONSTANT, et_panels_shape(45, attrs.width)),
                    only_if(v != 2, IN(CONSTANT, attrs.width))});
    }
}

const op_cases generation_cases[] = {
    {&et_op_dense_transposed, dense_transposed, LONG_SUM},
    {&et_op_token_loss, token_loss, LONG_SUM},
    {&et_op_mark_tokens, mark_tokens, LONG_SUM},
    {&et_op_best_tokens, best_tokens, LONG_SUM},
    {&et_op_keep, keep, EXACT},
    {&et_op_recall, recall, EXACT},
    {&et_op_attend_cached, attend_cached, LONG_SUM},
    {&et_op_attend_states, attend_states, LONG_SUM},
    {&et_op_prepack, prepack, EXACT},
    {&et_op_dense_prepacked, dense_prepacked, LONG_SUM},
    {.op = NULL},
};
