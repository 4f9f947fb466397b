#include "graph/dropout.h"

#include "support/check.h"

enum {
    ROWS = 512,
    WIDTH = 128,
    COUNT = ROWS * WIDTH
};

/* Five standard errors of a correlation, or ten or more of a share. */
#define CHANCE (5 / sqrt(COUNT))

static et_mask mask_for(float rate, uint64_t layer, uint64_t step) {
    return et_mask_of((et_dropout){rate, layer}, &(et_draw){et_random_bits(7, step), 0},
                      &ET_SHAPE(ET_F32, ROWS, WIDTH));
}

/* A factor has the mean 1 and the variance scale - 1. */
static double correlation(et_mask a, et_mask b, int64_t lag) {
    double sum = 0;
    for (int64_t i = 0; i < COUNT; i++)
        sum += (et_mask_factor(&a, i) - 1) * (et_mask_factor(&b, i + lag) - 1);
    return sum / COUNT / (a.scale - 1);
}

TEST(keeps_the_right_share_and_the_mean) {
    static const float rates[] = {0, 0.01F, 0.1F, 0.5F, 0.9F};
    for (const float *rate = rates; rate < rates + ET_COUNT(rates); rate++) {
        et_mask mask = mask_for(*rate, 1, 0);
        double kept = 0;
        for (int64_t i = 0; i < COUNT; i++) kept += et_mask_factor(&mask, i) != 0;
        assert_near(kept / COUNT, 1 - *rate, CHANCE * sqrt(*rate * (1.0 - *rate)));
        assert_near(mask.scale * (1 - *rate), 1, 1e-6);
    }
}

TEST(layers_steps_and_neighbours_are_uncorrelated) {
    static const float rates[] = {0.1F, 0.5F};
    for (const float *rate = rates; rate < rates + ET_COUNT(rates); rate++) {
        et_mask mask = mask_for(*rate, 0, 0);
        assert_near(correlation(mask, mask, 0), 1, 0.05);
        for (uint64_t other = 1; other <= 12; other++) {
            assert_near(correlation(mask, mask_for(*rate, other, 0), 0), 0, CHANCE);
            assert_near(correlation(mask, mask_for(*rate, 0, other), 0), 0, CHANCE);
            assert_near(correlation(mask_for(*rate, other, 0), mask_for(*rate, 0, other), 0), 0, CHANCE);
            assert_near(correlation(mask, mask, (int64_t)other), 0, CHANCE);
            assert_near(correlation(mask, mask, (int64_t)1 << other), 0, CHANCE);
        }
    }
}

TEST(a_shard_has_its_rows_of_the_batchs_mask) {
    const et_dropout dropout = {0.5F, 3};
    const int64_t rows = 10, members = 3, width = 7, span = members * width;
    et_mask whole = et_mask_of(dropout, &(et_draw){5, 0}, &ET_SHAPE(ET_F32, rows, members, width));
    for (int64_t first = 1; first < rows; first++) {
        et_mask part = et_mask_of(dropout, &(et_draw){5, (uint64_t)first},
                                  &ET_SHAPE(ET_F32, rows - first, members, width));
        for (int64_t i = 0; i < (rows - first) * span; i++)
            assert_true(et_mask_factor(&part, i) == et_mask_factor(&whole, first * span + i));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_the_right_share_and_the_mean),
        cmocka_unit_test(layers_steps_and_neighbours_are_uncorrelated),
        cmocka_unit_test(a_shard_has_its_rows_of_the_batchs_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
