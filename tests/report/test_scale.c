#include "report/page/scale.h"
#include "support/check.h"

static et_scale scale_of(unsigned flags, double least, double most) {
    et_scale scale = {.flags = flags};
    const double values[] = {NAN, most, INFINITY, least, -1e300};
    for (size_t i = 0; i < ET_COUNT(values); i++) et_scale_include(&scale, values[i]);
    return scale;
}

static void assert_marks(et_scale scale, const char *expected) {
    et_marks marks = et_scale_marks(&scale);
    et_text text = {0};
    for (int i = 0; i < marks.count; i++)
        et_text_printf(&text, "%s%s", i ? " " : "", marks.items[i].label.text);
    assert_string_equal(text.data, expected);
    et_text_free(&text);
}

TEST(marks_are_round) {
    assert_marks(scale_of(0, -0.31, 0.2), "-0.3 -0.2 -0.1 0 0.1 0.2");
    assert_marks(scale_of(0, 45100, 45210), "45.1k 45.12k 45.14k 45.16k 45.18k 45.2k");
    assert_marks(scale_of(ET_SCALE_FROM_ZERO, 2.2e6, 2.4e6), "0 500k 1M 1.5M 2M");
    assert_marks(scale_of(ET_SCALE_WHOLE, 1, 3), "1 2 3");
    assert_marks(scale_of(0, 7, 7), "7");
}

TEST(only_positive_values_far_apart_are_logarithmic) {
    et_scale rates = scale_of(ET_SCALE_MAY_LOG, 1e-5, 0.1);
    assert_near(et_scale_place(&rates, 1e-3), 0.5, 1e-9);
    assert_marks(rates, "1e-05 0.0001 0.001 0.01 0.1");
    assert_marks(scale_of(ET_SCALE_MAY_LOG, 2, 128), "2 5 10 20 50 100");
    assert_marks(scale_of(ET_SCALE_MAY_LOG, 0, 100), "0 20 40 60 80 100");
    assert_marks(scale_of(ET_SCALE_MAY_LOG, 20, 100), "20 40 60 80 100");
}

TEST(any_range_has_marks_and_holds_its_values) {
    const double ends[] = {-9e99, -1, -1e-300, 0, 5e-324, 1e-99, 1, 1 + 1e-15, 1.0001, 1e15, 9e99};
    for (unsigned flags = 0; flags <= ET_SCALE_MAY_LOG; flags += ET_SCALE_MAY_LOG)
        for (size_t a = 0; a < ET_COUNT(ends); a++)
            for (size_t b = a; b < ET_COUNT(ends); b++) {
                et_scale scale = scale_of(flags, ends[a], ends[b]);
                assert_in_range(et_scale_marks(&scale).count, 1, 9);
                assert_near(et_scale_place(&scale, ends[a]), 0.25, 0.25);
                assert_near(et_scale_place(&scale, ends[b]), 0.75, 0.25);
            }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_are_round),
        cmocka_unit_test(only_positive_values_far_apart_are_logarithmic),
        cmocka_unit_test(any_range_has_marks_and_holds_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
