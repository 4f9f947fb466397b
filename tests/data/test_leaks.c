#include "base/random.h"
#include "data/fixture.h"

/* y is 2 a - c + 7 plus the noise, among `others` unrelated columns. Column c has a few gaps. */
static void fit_table(fixture *f, int rows, int others, double noise) {
    et_text text = {0};
    uint64_t turn = 0;
    for (int i = 0; i < others; i++) et_text_printf(&text, "other%d,", i);
    et_text_puts(&text, "a,b,c,y\n");
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < others; i++) et_text_printf(&text, "%.3f,", et_random_normal(1, turn++));
        double a = 1e6 + round(100 * et_random_normal(2, turn)), c = round(100 * et_random_normal(3, turn));
        double y = 2 * a - c + 7 + noise * et_random_normal(4, turn);
        et_text_printf(&text, "%.0f,%.2f,", a,
                       y + 10 * et_random_normal(5, turn++)); /* b is the best single guess */
        if (row % 50 != 7) et_text_printf(&text, "%.0f", c);
        et_text_printf(&text, ",%.3f\n", y);
    }
    assert_done(prepare(f, write_built(f, &text), "", "y"));
}

DATA_TEST(the_inputs_that_determine_a_target_are_named) {
    fit_table(f, 60, 3, 0);
    assert_heard("warning: the target 'y' is a linear function of the inputs 'a', 'c', which");
    fit_table(f, 2000, 150, 0);
    assert_heard("of the inputs 'a', 'c', which");
}

DATA_TEST(good_predictors_and_chance_are_no_leak) {
    fit_table(f, 2000, 3, 1);
    assert_null(strstr(f->heard.data, "warning"));
    fit_table(f, 40, 300, 200);
    assert_null(strstr(f->heard.data, "warning"));
}

DATA_TEST(a_copy_of_a_class_is_a_leak) {
    et_text text = {0};
    et_text_puts(&text, "x,stayed,left\n");
    for (int row = 0; row < 50; row++)
        et_text_printf(&text, "%d,%d,%d\n", row * row, row % 3 > 0, row % 3 == 0);
    assert_done(prepare(f, write_built(f, &text), "", "left"));
    assert_heard("of the input 'stayed', which");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(the_inputs_that_determine_a_target_are_named),
        data_test(good_predictors_and_chance_are_no_leak),
        data_test(a_copy_of_a_class_is_a_leak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
