/* Time series, and groups of columns. */
#include "data/fixture.h"

#include "data/sequence.h"

#define SERIES(list, name, keys)                                                                             \
    list "_features: [{name: " name ", column: x, type: timeseries, preprocessing: {" keys "}}]\n"
#define RAW(keys) SERIES("input", "x", "normalization: null, " keys)
#define GROUP(keys) "input_features: [{name: v, column: 'a_*', preprocessing: {" keys "}}]\n"
#define FORECAST(keys) SERIES("output", "y", "horizon: 3, " keys)
#define BY_TIME "preprocessing: {split: {type: datetime, column: t, probabilities: [0.5, 0.25, 0.25]}}\n"
#define ROW(...) (const double[]){__VA_ARGS__}, ET_COUNT(((const double[]){__VA_ARGS__}))

static et_status fit_text(fixture *f, const char *text, const char *yaml) {
    f->files.validation = true;
    return prepare(f, write_text(f, text), yaml, "y");
}

static void expect_row(fixture *f, const et_feature *feature, uint32_t row, const double *expected,
                       size_t count) {
    float values[32];
    assert_int_equal(feature->width, count);
    et_gather_values(f->source, feature, &row, 1, values, count);
    for (size_t i = 0; i < count; i++) assert_near(values[i], expected[i], 1e-5);
}

static void expect_input(fixture *f, uint32_t row, const double *expected, size_t count) {
    expect_row(f, f->features->inputs, row, expected, count);
}

static const char cells[] = "x,y\n1 2 3,1.5\n4,2.5\n,3.5\n5 6,4.5\n";

DATA_TEST(series_in_cells_are_padded_and_cut) {
    assert_done(fit_text(f, cells, RAW("padding_value: -1")));
    expect_input(f, 0, ROW(1, 2, 3));
    expect_input(f, 1, ROW(4, -1, -1));
    expect_input(f, 2, ROW(-1, -1, -1));
    assert_done(bind_other(f, write_text(f, "x,z\n7,0\n"), false));
    expect_input(f, 0, ROW(7, -1, -1));
    assert_done(fit_text(f, cells, RAW("padding: left, timeseries_length_limit: 2, fill_value: '9'")));
    assert_heard(
        "series of up to 3 values; only the first 2 are used, which is its preprocessing.timeseries");
    expect_input(f, 0, ROW(1, 2));
    expect_input(f, 1, ROW(0, 4));
    expect_input(f, 2, ROW(0, 9));
    assert_done(fit_text(f, cells, RAW("missing_value_strategy: bfill")));
    expect_input(f, 2, ROW(5, 6, 0));
    assert_done(fit_text(f, cells, SERIES("input", "x", "")));
    expect_input(f, 3, ROW(1.5 / sqrt(3.5), 2.5 / sqrt(3.5), 0));
}

DATA_TEST(a_tokenizer_separates_the_steps) {
    const char *text = "x;y\n1,2.5,3;1\n4, 5;2\n";
    assert_done(fit_text(f, text, RAW("tokenizer: comma")));
    expect_input(f, 0, ROW(1, 2.5, 3));
    expect_input(f, 1, ROW(4, 5, 0));
    assert_rejected(fit_text(f, text, RAW("")), ":2: column 'x': '1,2.5,3' is not a number");
    assert_rejected(fit_text(f, "x,y\n1,1\n2,2\n", RAW("")), "set window_size to take windows");
    assert_rejected(fit_text(f, "x,z\n1 2,1\n3 4 5,2\n", SERIES("output", "y", "")),
                    ":2: column 'x': this target has 2");
}

DATA_TEST(lists_of_many_lengths_are_inferred_as_series) {
    assert_done(fit_text(f, "x,v,y\n[1 2 3],[1 2],1.5\n[4],[3 4],2.5\n[5 6],[5 6],3.5\n[],[7 8],4.5\n", ""));
    assert_string_equal(show_features(f), "x:timeseries v:vector > y:number");
}

DATA_TEST(a_window_ends_with_its_own_row) {
    const char *text = "x,y\n1,1.5\n2,2.5\n,3.5\n4,4.5\n";
    assert_done(fit_text(f, text, RAW("window_size: 3, padding_value: -1")));
    expect_input(f, 0, ROW(-1, -1, 1));
    expect_input(f, 3, ROW(2, -1, 4));
    assert_done(fit_text(f, text, RAW("window_size: 3, fill_value: '9'")));
    expect_input(f, 3, ROW(2, 9, 4));
    assert_done(fit_text(f, text, RAW("window_size: 5, missing_value_strategy: ffill")));
    expect_input(f, 3, ROW(0, 1, 2, 2, 4));
}

/* Row r has the time r and the value 10 r, unless it is `gap`. */
static const char *write_ramp(fixture *f, int gap) {
    et_text text = {0};
    et_text_puts(&text, "t,x\n");
    for (int row = 0; row < 40; row++) et_text_printf(&text, row == gap ? "%d,\n" : "%d,%d\n", row, 10 * row);
    return write_built(f, &text);
}

static void expect_span(et_rows rows, uint32_t first, uint32_t last, uint32_t count) {
    assert_int_equal(rows.count, count);
    assert_int_equal(rows.items[0], first);
    assert_int_equal(rows.items[count - 1], last);
}

DATA_TEST(a_horizon_never_reaches_a_later_split) {
    assert_done(prepare(f, write_ramp(f, -1), FORECAST("") BY_TIME, "y"));
    assert_string_equal(show_features(f), "y_history:timeseries > y:timeseries");
    assert_null(strstr(f->heard.data, "warning"));
    expect_span(f->splits[ET_TRAINING], 0, 16, 17);
    expect_span(f->splits[ET_VALIDATION], 20, 26, 7);
    expect_span(f->splits[ET_TEST], 30, 36, 7);
    double deviation = 10 * sqrt(25.5), targets[3]; /* of 0, 10, ..., 160 */
    expect_row(f, f->features->outputs, 8, ROW(10 / deviation, 20 / deviation, 30 / deviation));
    et_gather_targets(f->source, f->features->outputs, &(uint32_t){36}, 1, targets, 3);
    assert_memory_equal(targets, ((double[]){370, 380, 390}), sizeof targets);
    expect_row(f, f->features->outputs, 39, ROW(0, 0, 0));
    assert_done(prepare(f, write_ramp(f, 8), FORECAST("") BY_TIME, "y"));
    expect_span(f->splits[ET_TRAINING], 0, 16, 14);
}

DATA_TEST(windows_ask_for_the_order_of_time) {
    assert_done(prepare(f, write_ramp(f, -1), FORECAST(""), "y"));
    assert_heard("so a random split leaks held-out values into training");
    assert_rejected(prepare(f, write_text(f, "t,x\n5,1\n4,2\n3,3\n2,4\n1,5\n"), FORECAST("") BY_TIME, "y"),
                    ":3: column 't': this time is earlier than the one above");
    assert_rejected(fit_text(f, "x,z\n1,1\n2,4\n3,9\n", FORECAST("")), "horizon: ");
    assert_rejected(prepare(f, write_ramp(f, -1), RAW("window_size: 3"), "x"),
                    "is a target, so it cannot be an input");
}

static const char spectra[] = "a_2,b,a_1,a,y\n1,5,10,7,1.5\n,6,20,9,2.5\n3,8,30,8,3.5\n";

DATA_TEST(a_pattern_joins_columns_in_the_order_of_the_training_file) {
    assert_done(fit_text(f, spectra, GROUP("normalization: null")));
    assert_string_equal(show_features(f), "v:vector b:number a:number > y:number");
    expect_input(f, 0, ROW(1, 10));
    expect_input(f, 1, ROW(2, 20));
    assert_done(bind_other(f, write_text(f, "a_1,a_3,a_2,a,b\n1,2,3,4,5\n"), false));
    expect_input(f, 0, ROW(3, 1));
    assert_rejected(bind_other(f, write_text(f, "a_1,a,b\n1,4,5\n"), false), "has no column 'a_2'");
    assert_done(fit_text(f, spectra, GROUP("")));
    expect_input(f, 2, ROW(M_SQRT1_2, 1));
    assert_done(fit_text(f, spectra, GROUP("missing_value_strategy: drop_row")));
    assert_int_equal(f->splits[ET_TRAINING].count, 2);
}

DATA_TEST(a_group_may_be_a_target_a_series_or_left_out) {
    f->files.validation = true;
    assert_done(prepare(f, write_text(f, spectra), "", "a_*"));
    assert_string_equal(show_features(f), "b:number a:number y:number > a_*:vector");
    assert_done(bind_other(f, write_text(f, "1,2,3\n4,5,6\n"), false));
    assert_done(
        fit_text(f, spectra,
                 "input_features: [{name: '*_*', type: timeseries, preprocessing: {normalization: null}}]"));
    expect_input(f, 1, ROW(0, 20));
    assert_done(fit_text(f, spectra, "input_features: [{name: 'a*', active: false}]"));
    assert_string_equal(show_features(f), "b:number > y:number");
}

DATA_TEST(unfit_groups_are_refused) {
    assert_rejected(fit_text(f, spectra, "input_features: [{name: 'c*'}]"), "has no column 'c*'");
    assert_rejected(fit_text(f, spectra, "input_features: [{name: '*'}]"), "column 'y' is a target");
    assert_rejected(fit_text(f, spectra, "input_features: [{name: 'a*', type: number}]"), "must be a vector");
    assert_rejected(fit_text(f, spectra, GROUP("missing_value_strategy: ffill")),
                    "takes fill_with_const or drop_row");
    assert_rejected(fit_text(f, spectra, GROUP("vector_size: 3")), "has 2 columns, not 3");
    assert_rejected(fit_text(f, "a_1,a_2,y\n1,2,1.5\n3,x,2.5\n", GROUP("")),
                    ":3: column 'a_2': 'x' is not a number");
}

static void expect_steps(fixture *f, uint32_t row, const double *expected, size_t count) {
    const et_feature *feature = f->features->inputs;
    float values[32];
    assert_int_equal(et_sequence_length(f->source, feature, row) * (size_t)feature->channels, count);
    et_sequence_steps(f->source, feature, row, values);
    for (size_t i = 0; i < count; i++) assert_near(values[i], expected[i], 1e-5);
}

DATA_TEST(rows_keep_their_lengths_unless_training_had_only_one) {
    assert_done(fit_text(f, cells, RAW("padding_value: -1")));
    assert_true(f->features->inputs->mean_length == 2);
    expect_steps(f, 0, ROW(1, 2, 3));
    expect_steps(f, 1, ROW(4));
    expect_steps(f, 2, ROW(-1));
    assert_done(fit_text(f, "x,y\n1 2 3,1.5\n4 5 6,2.5\n", RAW("padding: left")));
    assert_done(bind_other(f, write_text(f, "x,z\n7 8,0\n"), false));
    expect_steps(f, 0, ROW(0, 7, 8));
}

DATA_TEST(each_channel_is_normalised_alone) {
    const char *text = "x;y\n[[1, 10], [2, 30]];1.5\n[[3, 50]];2.5\n;3.5\n";
    assert_done(fit_text(f, text, SERIES("input", "x", "fill_value: 4 10")));
    expect_steps(f, 0, ROW(-1, -1, 0, 0));
    expect_steps(f, 2, ROW(2, -1));
    expect_input(f, 1, ROW(1, 1, 0, 0));
    assert_rejected(bind_other(f, write_text(f, "x;z\n[[1, 2]];0\n[[1, 2, 3]];0\n"), false),
                    ":3: column 'x': the steps");
    assert_rejected(bind_other(f, write_text(f, "x;z\n1 2;0\n"), false),
                    "has 1 channels, but the model was trained on 2");
    assert_rejected(fit_text(f, text, RAW("fill_value: 1 2 3")), "whole steps of 2");
    assert_rejected(fit_text(f, "x;y\n[[1, 2], [3]];1\n[[1, 2]];2\n", RAW("")), "has several");
}

DATA_TEST(windows_over_a_group_have_its_columns_as_channels) {
    f->files.validation = true;
    assert_done(prepare(f, write_text(f, "a_1,a_2\n1,10\n2,30\n3,50\n4,\n5,90\n"),
                        "input_features: [{name: past, column: 'a_*', preprocessing: {window_size: 2, "
                        "normalization: null, padding_value: -1}}]\n"
                        "output_features: [{name: next, column: 'a_*', preprocessing: {horizon: 1}}]",
                        NULL));
    expect_steps(f, 0, ROW(-1, -1, 1, 10));
    expect_steps(f, 4, ROW(4, -1, 5, 90));
    assert_int_equal(f->splits[ET_TRAINING].count, 3);
    float values[2];
    double restored[2];
    et_gather_values(f->source, f->features->outputs, &(uint32_t){3}, 1, values, 2);
    et_feature_restore(f->features->outputs, values, restored);
    assert_near(restored[0], 5, 1e-5);
    assert_near(restored[1], 90, 1e-4);
    assert_done(prepare(f, f->path.text,
                        "output_features: [{name: next, column: 'a_*', preprocessing: {horizon: 1}}]",
                        "next"));
    assert_string_equal(show_features(f), "next_history:timeseries > next:timeseries");
    assert_int_equal(f->features->inputs->channels, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(series_in_cells_are_padded_and_cut),
        data_test(a_tokenizer_separates_the_steps),
        data_test(lists_of_many_lengths_are_inferred_as_series),
        data_test(a_window_ends_with_its_own_row),
        data_test(a_horizon_never_reaches_a_later_split),
        data_test(windows_ask_for_the_order_of_time),
        data_test(a_pattern_joins_columns_in_the_order_of_the_training_file),
        data_test(a_group_may_be_a_target_a_series_or_left_out),
        data_test(unfit_groups_are_refused),
        data_test(rows_keep_their_lengths_unless_training_had_only_one),
        data_test(each_channel_is_normalised_alone),
        data_test(windows_over_a_group_have_its_columns_as_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
