/* Numbers, truth values and dates, against the C library. */
#include "base/random.h"
#include "data/cell.h"
#include "data/date.h"
#include "support/check.h"

#include <stdio.h>

TEST(numbers_are_rounded_as_strtod_does_and_keep_their_spelling) {
    int plain = 0;
    for (uint64_t i = 0; i < 100000; i++) {
        char text[80];
        double drawn = et_random_normal(1, i) * pow(10, (double)(i % 23) - 8), value;
        snprintf(text, sizeof text, i % 3 ? "%.*f" : "%.*e", (int)(et_random_bits(2, i) % 21), drawn);
        assert_true(et_parse_number(et_span_of(text), '.', &value));
        assert_true(value == strtod(text, NULL));
        uint32_t code;
        if (!et_parse_plain(et_span_of(text), &value, &code)) continue;
        et_cell_buffer buffer;
        assert_true(value == strtod(text, NULL));
        assert_string_equal(et_spell_plain(value, code, &buffer), text);
        plain++;
    }
    assert_true(plain > 40000);
}

TEST(numbers_may_be_dressed_up) {
    static const struct {
        const char *text;
        char mark;
        double value;
    } cases[] = {{"1,234,567.5", '.', 1234567.5},
                 {"1.234,5", ',', 1234.5},
                 {"1 234,5", ',', 1234.5},
                 {"1'234.5", '.', 1234.5},
                 {"12,34,567", '.', 1234567},
                 {"-$1,200", '.', -1200},
                 {"$-5", '.', -5},
                 {"12,50 €", ',', 12.5},
                 {"(3.5)", '.', -3.5},
                 {"12.5%", '.', 0.125},
                 {"\u22127", '.', -7},
                 {"7-", '.', -7},
                 {"5.", '.', 5},
                 {"1,5E+03", ',', 1500},
                 {"-Inf", '.', -INFINITY}};
    double value;
    for (size_t i = 0; i < ET_COUNT(cases); i++)
        if (!et_parse_number(et_span_of(cases[i].text), cases[i].mark, &value) || value != cases[i].value)
            fail_now("%s", cases[i].text);
    static const char *const others[] = {"",   "-",    ".",   "1,23", "0,123", "1234,567", "1.2.3", "1e",
                                         "e5", "0x10", "1-2", "--1",  "$",     "11th",     "info",  "1 2"};
    for (size_t i = 0; i < ET_COUNT(others); i++)
        if (et_parse_number(et_span_of(others[i]), '.', &value)) fail_now("%s", others[i]);
}

TEST(vectors_and_truth_values) {
    float values[2];
    assert_int_equal(et_parse_vector("[1, -2.5e0, 3]", values, 2), 3);
    assert_true(values[0] == 1 && values[1] == -2.5F);
    assert_int_equal(et_parse_vector("1  x", values, 2), 0);
    assert_int_equal(et_parse_vector("1 1e99", values, 2), 0);
    assert_int_equal(et_parse_truth("YES"), 1);
    assert_int_equal(et_parse_truth("1.0"), 1);
    assert_int_equal(et_parse_truth("-1"), 0);
    assert_int_equal(et_parse_truth("False"), 0);
    assert_int_equal(et_parse_truth("2"), -1);
    char text[] = "ÉCOLE × ŁÓDŹ МИР";
    et_lower_case(text);
    assert_string_equal(text, "école × łódź мир");
}

TEST(dates_have_many_spellings) {
    const double midnight = 1709510400; /* 2024-03-04, by `date -u +%s` */
    static const struct {
        const char *text;
        double seconds;
    } cases[] = {{"2024-03-04", 0},
                 {"2024/3/4", 0},
                 {"04.03.2024", 0},
                 {"4/3/24", 0},
                 {"4 Mar 2024", 0},
                 {"04-MAR-24", 0},
                 {"Monday, March 4th, 2024", 0},
                 {"2024-03", -3 * 86400},
                 {"2024-03-04 01:02", 3720},
                 {"2024-03-04T00:00:01.5Z", 1.5},
                 {"2024-03-04T02:00:00+01:30", 1800},
                 {"4/3/2024 12:30 AM", 1800},
                 {"4/3/2024 1:00:00 pm", 46800}};
    double seconds;
    for (size_t i = 0; i < ET_COUNT(cases); i++)
        if (!et_parse_date(cases[i].text, true, &seconds) || seconds != midnight + cases[i].seconds)
            fail_now("%s", cases[i].text);
    assert_true(et_parse_date("03/04/2024", false, &seconds) && seconds == midnight);
    static const char *const others[] = {"2023-02-29",  "2024-13-01", "1 2 2024", "May",
                                         "10-20",       "1.2.3",      "2024",     "2024-03-04 25:00",
                                         "2024-03-04 x"};
    for (size_t i = 0; i < ET_COUNT(others); i++)
        if (et_parse_date(others[i], true, &seconds)) fail_now("%s", others[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_rounded_as_strtod_does_and_keep_their_spelling),
        cmocka_unit_test(numbers_may_be_dressed_up),
        cmocka_unit_test(vectors_and_truth_values),
        cmocka_unit_test(dates_have_many_spellings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
