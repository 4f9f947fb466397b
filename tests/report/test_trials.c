#include "report/trials.h"
#include "support/check.h"

static json_t *parse(const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static void assert_label(const char *text, const char *expected) {
    json_t *value = parse(text);
    assert_string_equal(et_label_of(value).text, expected);
    json_decref(value);
}

TEST(values_are_short) {
    assert_label("0.00123456", "0.00123");
    assert_label("2500.0", "2500");
    assert_label("[{\"size\": 64, \"norm\": null}, true, \"relu\"]", "[{size:64,norm:null},true,relu]");
    assert_label("\"x価格価格価格価格価格価格価格価格価格価格価格\"",
                 "x価格価格価格価格価格価格価格価格価格価...");
}

TEST(a_heading_is_as_much_of_a_path_as_tells_it_apart) {
    json_t *trials =
        parse("[{\"id\": 7, \"status\": \"failed\", \"reason\": \"too large\", \"params\":"
              " {\"a.layers.0.size\": 1, \"a.layers.1.size\": 2, \"t.optimizer.type\": \"sgd\"}},"
              " {\"id\": 8, \"status\": \"running\", \"score\": 0.5, \"flops\": 2e9, \"params\": "
              "{\"t.rate\": 0.1}}]");
    et_grid grid = {0};
    et_text text = {0};
    et_trials_grid(&grid, trials, SIZE_MAX, "mean_absolute_error", ET_WITH_COSTS | ET_WITH_PARAMETERS);
    et_grid_write(&text, &grid);
    assert_string_equal(
        text.data,
        "trial  status      MAE  epochs  time  FLOP/epoch  0.size  1.size  optimizer.type  rate  why\n"
        "    7  failed        -       -     -           -       1       2             sgd     -  too large\n"
        "    8  running  0.5000       -     -      2.00 G       -       -               -   0.1\n");
    et_text_free(&text);
    json_decref(trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_short),
        cmocka_unit_test(a_heading_is_as_much_of_a_path_as_tells_it_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
