#include "report/display.h"
#include "support/check.h"

static void assert_shown(const char *string, const char *expected, int width) {
    et_text text = {0};
    et_display_append(&text, string);
    assert_string_equal(text.data, expected);
    assert_int_equal(et_display_width(string), width);
    et_text_free(&text);
}

TEST(width_is_counted_in_terminal_columns) {
    assert_shown("größe", "größe", 5);
    assert_shown("価格", "価格", 4);
    assert_shown("e\xcc\x81", "e\xcc\x81", 1);
}

TEST(controls_and_stray_bytes_become_escapes) {
    assert_shown("\x1b[2J", "\\x1b[2J", 7);
    assert_shown("a\nb\r", "a\\x0ab\\x0d", 10);
    assert_shown("\xc2\x9b", "\\u009b", 6);
    assert_shown((const char[]){'\xe2', '\x80', '\xae', 0}, "\\u202e", 6);
    assert_shown("caf\xe9", "caf\\xe9", 7);
    assert_shown("\xe4\xbe", "\\xe4\\xbe", 8);
}

TEST(counts_are_grouped_in_thousands) {
    assert_string_equal(et_figure_count(999).text, "999");
    assert_string_equal(et_figure_counted(1, "step").text, "1 step");
    assert_string_equal(et_figure_counted(1024, "step").text, "1,024 steps");
    assert_string_equal(et_figure_count(-123456).text, "-123,456");
    assert_string_equal(et_figure_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
}

TEST(scores_keep_the_digits_that_matter) {
    assert_string_equal(et_figure_score(0).text, "0.0000");
    assert_string_equal(et_figure_score(0.87384).text, "0.8738");
    assert_string_equal(et_figure_score(-12.346).text, "-12.35");
    assert_string_equal(et_figure_score(46166.7).text, "46,167");
    assert_string_equal(et_figure_score(3.1e-5).text, "3.100e-05");
    assert_string_equal(et_figure_score(2e300).text, "2.000e+300");
    assert_string_equal(et_figure_score(INFINITY).text, "inf");
}

TEST(durations_and_sizes_take_a_fitting_unit) {
    assert_string_equal(et_figure_duration(0.012).text, "12 ms");
    assert_string_equal(et_figure_duration(3.44).text, "3.4 s");
    assert_string_equal(et_figure_duration(59.96).text, "1 min 00 s");
    assert_string_equal(et_figure_duration(4020).text, "1 h 07 min");
    assert_string_equal(et_figure_latency(85e-6).text, "85.0 µs");
    assert_string_equal(et_figure_latency(999.7e-6).text, "1.00 ms");
    assert_string_equal(et_figure_amount(512).text, "512");
    assert_string_equal(et_figure_amount(6.5e11).text, "650 G");
    assert_string_equal(et_figure_bytes(512).text, "512 B");
    assert_string_equal(et_figure_bytes(65536).text, "64.0 KiB");
    assert_string_equal(et_figure_bytes(39321600).text, "37.5 MiB");
    assert_string_equal(et_figure_bytes(1342177280).text, "1.25 GiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(width_is_counted_in_terminal_columns),
        cmocka_unit_test(controls_and_stray_bytes_become_escapes),
        cmocka_unit_test(counts_are_grouped_in_thousands),
        cmocka_unit_test(scores_keep_the_digits_that_matter),
        cmocka_unit_test(durations_and_sizes_take_a_fitting_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
