/* Transforms against values worked out by hand. */
#include "base/random.h"
#include "data/fixture.h"

#define INPUT(type, keys) "input_features: [{name: x, type: " type ", preprocessing: {" keys "}}]"
#define OUTPUT(type, keys) "output_features: [{name: y, type: " type ", preprocessing: {" keys "}}]"
#define LIST(...) (const double[]){__VA_ARGS__}, ET_COUNT(((const double[]){__VA_ARGS__}))

static const uint32_t first_rows[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

/* Trains on every row of a table whose column x (or y) has these cells, separated by commas. */
static et_status fit_cells(fixture *f, const char *cells, const char *yaml) {
    bool target = strstr(yaml, "output_features");
    et_text text = {0};
    et_text_puts(&text, target ? "y,x\n" : "x,y\n");
    for (int i = 0;; i++, cells++) {
        int length = (int)strcspn(cells, ",");
        et_text_printf(&text, "%.*s,%d.5\n", length, cells, i);
        if (!*(cells += length)) break;
    }
    f->files.validation = true;
    return prepare(f, write_built(f, &text), yaml, "y");
}

static void expect_floats(const float *actual, const double *expected, size_t count) {
    for (size_t i = 0; i < count; i++) assert_near(actual[i], expected[i], 1e-5);
}

static void expect_values(fixture *f, const et_feature *feature, const double *expected, size_t count) {
    float values[24];
    et_gather_values(f->source, feature, first_rows, count / (size_t)feature->width, values,
                     (size_t)feature->width);
    expect_floats(values, expected, count);
}

static void expect_input(fixture *f, const char *cells, const char *yaml, const double *expected,
                         size_t count) {
    assert_done(fit_cells(f, cells, yaml));
    expect_values(f, f->features->inputs, expected, count);
}

static void expect_positions(fixture *f, const double *expected, size_t count) {
    float positions[12];
    et_gather_positions(f->source, f->features->inputs, first_rows, count, positions, 1);
    expect_floats(positions, expected, count);
}

static void expect_ids(fixture *f, const et_feature *feature, const double *expected, size_t count) {
    int32_t ids[24];
    et_gather_ids(f->source, feature, first_rows, count, ids, 2);
    for (size_t i = 0; i < count; i++) assert_int_equal(ids[2 * i], (int32_t)expected[i]);
}

DATA_TEST(numbers_are_normalised) {
    expect_input(f, "1,3,5", INPUT("number", ""), LIST(-1, 0, 1));
    expect_input(f, "0.1,0.1,0.1", INPUT("number", ""), LIST(0, 0, 0));
    expect_input(f, "1,2,5", INPUT("number", "normalization: minmax"), LIST(0, 0.25, 1));
    expect_input(f, "1,2,3,6,9", INPUT("number", "normalization: iq"), LIST(-0.5, -0.25, 0, 0.75, 1.5));
    expect_input(f, "0,1,9", INPUT("number", "normalization: log1p"), LIST(0, 0.693147, 2.302585));
    expect_input(f, "7,-2", INPUT("number", "normalization: null"), LIST(7, -2));
    /* Mid-ranks 0.1, 0.4, 0.7 and 0.9. */
    expect_input(f, "1,2,2,4,1000", INPUT("number", "normalization: quantile"),
                 LIST(-1.281552, -0.253347, -0.253347, 0.524401, 1.281552));
    assert_done(bind_other(f, write_text(f, "x\n3\n-50\n1e9\n"), false));
    expect_values(f, f->features->inputs, LIST(0.135527, -1.281552, 1.281552));
    assert_rejected(fit_cells(f, "1,-1", INPUT("number", "normalization: log1p")),
                    ":3: column 'x': log1p needs");
    assert_rejected(fit_cells(f, "1,inf", INPUT("number", "")), ":3: column 'x': 'inf' is too large");
}

DATA_TEST(predictions_are_mapped_back) {
    static const char *const configs[] = {OUTPUT("number", ""), OUTPUT("number", "normalization: minmax"),
                                          OUTPUT("number", "normalization: log1p"),
                                          OUTPUT("number", "normalization: iq"),
                                          OUTPUT("number", "normalization: quantile")};
    for (size_t i = 0; i < ET_COUNT(configs); i++) {
        assert_done(fit_cells(f, "3,10,250,4", configs[i]));
        float value;
        double restored, raw;
        et_gather_values(f->source, f->features->outputs, &first_rows[1], 1, &value, 1);
        et_gather_targets(f->source, f->features->outputs, &first_rows[1], 1, &raw, 1);
        et_feature_restore(f->features->outputs, &value, &restored);
        assert_true(fabsf(value) < 3 && raw == 10);
        assert_near(restored, 10, 1e-4);
    }
}

#define RAW(strategy) INPUT("number", "normalization: null, " strategy)
DATA_TEST(missing_numbers_follow_the_strategy) {
    const char *cells = ",2,2,,8,";
    expect_input(f, cells, RAW("missing_value_strategy: fill_with_const, fill_value: -1"),
                 LIST(-1, 2, 2, -1, 8, -1));
    expect_input(f, cells, RAW("missing_value_strategy: fill_with_mean"), LIST(4, 2, 2, 4, 8, 4));
    expect_input(f, cells, RAW("missing_value_strategy: fill_with_mode"), LIST(2, 2, 2, 2, 8, 2));
    expect_input(f, cells, RAW("missing_value_strategy: ffill"), LIST(2, 2, 2, 2, 8, 8));
    expect_input(f, cells, RAW("missing_value_strategy: bfill"), LIST(2, 2, 2, 8, 8, 8));
    expect_input(f, cells, RAW("missing_value_strategy: drop_row"), LIST(2, 2, 2, 2, 8, 2));
    assert_int_equal(f->splits[ET_TRAINING].count, 3);
    assert_heard("left out 3 of 6 training rows");

    f->bins = 2;
    expect_input(f, "1,,3,5", INPUT("number", ""), LIST(-1, 0, 0, 1));
    expect_positions(f, LIST(0, -1, 1, 2));
    assert_done(fit_cells(f, "1,2,9", RAW("")));
    assert_done(bind_other(f, write_text(f, "x\nNA\n"), false));
    expect_values(f, f->features->inputs, LIST(2));
    expect_positions(f, LIST(1));
}

DATA_TEST(outliers_follow_their_strategy) {
    const char *cells = "1,2,100,3,,6";
    expect_input(f, cells, RAW("outlier_threshold: 1.5, outlier_strategy: fill_with_mean"),
                 LIST(1, 2, 3, 3, 0, 6));
    expect_input(f, cells,
                 RAW("outlier_threshold: 1.5, outlier_strategy: ffill, missing_value_strategy: bfill"),
                 LIST(1, 2, 2, 3, 6, 6));
    expect_input(f, cells,
                 INPUT("number", "outlier_threshold: 1.5, outlier_strategy: drop_row, normalization: minmax"),
                 LIST(0, 0.2));
    assert_int_equal(f->splits[ET_TRAINING].count, 5);
}

DATA_TEST(bins_are_quantiles) {
    f->bins = 2;
    assert_done(fit_cells(f, "0,1,4,5,8", INPUT("number", "")));
    expect_positions(f, LIST(0, 0.25, 1, 1.25, 2));
    assert_done(bind_other(f, write_text(f, "x\n-3\n99\n"), false));
    expect_positions(f, LIST(0, 2));
    assert_done(fit_cells(f, "7,7", INPUT("number", "")));
    assert_int_equal(f->features->inputs[0].bins, 1);
    expect_positions(f, LIST(0, 0));

    et_text cells = {0};
    for (int i = 0; i < 2000; i++) et_text_printf(&cells, "%s%d", i ? "," : "", i % 20 ? 0 : i);
    f->bins = 16;
    assert_done(fit_cells(f, cells.data, INPUT("number", "")));
    et_text_free(&cells);
    assert_in_range(f->features->inputs[0].bins, 15, 16);
}

/* Enough rows and inputs that the source keeps the first inputs' results and computes the last one's. */
DATA_TEST(large_tables_gather_the_same_numbers) {
    enum {
        ROWS = 70000,
        INPUTS = 32,
        BATCH = 150
    };
    et_text text = {0}, yaml = {0};
    et_text_puts(&text, "x,y\n,1\n");
    for (uint64_t i = 1; i < ROWS; i++)
        et_text_printf(&text, "%.3f,%d\n", exp(et_random_normal(3, i)), (int)(i % 2));
    et_text_puts(&yaml, "preprocessing: {sample_size: 2000}\ninput_features:\n");
    for (int i = 0; i < INPUTS; i++)
        et_text_printf(
            &yaml, "- {name: x%d, column: x, type: number, preprocessing: {normalization: quantile}}\n", i);
    f->bins = 100;
    assert_done(prepare(f, write_built(f, &text), yaml.data, "y"));
    et_text_free(&yaml);
    uint32_t rows[BATCH];
    float results[BATCH][4];
    for (uint32_t i = 0; i < BATCH; i++) rows[i] = i * 401;
    for (size_t last = 0; last < 2; last++) {
        const et_feature *feature = &f->features->inputs[last * (INPUTS - 1)];
        et_gather_values(f->source, feature, rows, BATCH, &results[0][last], 4);
        et_gather_positions(f->source, feature, rows, BATCH, &results[0][2 + last], 4);
    }
    for (int i = 0; i < BATCH; i++) {
        assert_true(results[i][0] == results[i][1] && results[i][2] == results[i][3]);
        double normal = log(f->table->columns[0].numbers[rows[i]]);
        if (!(fabs(normal) < 2)) continue;
        assert_near(results[i][1], normal, 0.15);
        assert_near(results[i][3], 50 * erfc(-normal / sqrt(2)), 4);
    }
}

DATA_TEST(categories_are_numbered_by_frequency) {
    assert_done(fit_cells(f, "b,007,007,a,007,b", INPUT("category", "")));
    expect_ids(f, f->features->inputs, LIST(2, 1, 1, 3));
    assert_string_equal(f->features->inputs[0].labels[1], "007");
    assert_done(bind_other(f, write_text(f, "x\nnew\nNA\nB\n7.0\na.\n"), false));
    expect_ids(f, f->features->inputs, LIST(0, 0, 2, 1, 3));
    assert_heard("took 'B' for 'b'");
    assert_heard("(1, such as 'new') count as unknown");

    assert_done(fit_cells(f, "ab,,?,Ab,ab,ab", INPUT("category", "")));
    expect_ids(f, f->features->inputs, LIST(1, 2, 2, 3));
    assert_heard(":5: column 'x': 'Ab' looks like 'ab'");
    assert_done(bind_other(f, write_text(f, "x\nAB\n"), false));
    expect_ids(f, f->features->inputs, LIST(0));

    assert_done(fit_cells(f, "É,é,b,c,b,é", INPUT("category", "lowercase: true, most_common: 2")));
    expect_ids(f, f->features->inputs, LIST(1, 1, 2, 0));
    assert_done(fit_cells(f, "a,,b,b", INPUT("category", "missing_value_strategy: fill_with_mode")));
    expect_ids(f, f->features->inputs, LIST(2, 1, 1));
    assert_done(fit_cells(f, "a,,b,b,", INPUT("category", "fill_value: a")));
    expect_ids(f, f->features->inputs, LIST(1, 1, 2));
    assert_done(fit_cells(f, "a,,b,b", INPUT("category", "missing_value_strategy: ffill")));
    expect_ids(f, f->features->inputs, LIST(2, 2, 1));
}

DATA_TEST(an_unseen_class_is_always_wrong) {
    assert_done(fit_cells(f, "a,b,b,c", OUTPUT("category", "")));
    assert_done(bind_other(f, write_text(f, "x,y\n1,b\n1,z\n1,C.\n1,\n"), true));
    expect_ids(f, f->features->outputs, LIST(0, -1, 2, 0));
    assert_done(fit_cells(f, "a,b,b,c", OUTPUT("category", "most_common: 1")));
    expect_ids(f, f->features->outputs, LIST(0, 1, 1, 0));
    assert_rejected(fit_cells(f, "a,a", OUTPUT("category", "")), "only one class");
}

DATA_TEST(two_words_are_two_classes) {
    assert_done(fit_cells(f, "keep,toss,Keep,keep", OUTPUT("binary", "")));
    expect_values(f, f->features->outputs, LIST(0, 1, 0, 0));
    assert_string_equal(f->features->outputs[0].labels[0], "keep");
    assert_heard("the positive class of 'y' is 'toss'");
    assert_rejected(bind_other(f, write_text(f, "x,y\n1,toss.\n1,maybe\n"), true),
                    ":3: column 'y': 'maybe' is a third value");
    assert_done(fit_cells(f, "keep,toss", OUTPUT("binary", "fallback_true_label: keep")));
    expect_ids(f, f->features->outputs, LIST(1, 0));
    assert_rejected(fit_cells(f, "keep,toss", OUTPUT("binary", "fallback_true_label: save")),
                    "neither of the values");
    assert_rejected(fit_cells(f, "keep,maybe,toss,keep,toss", OUTPUT("binary", "")),
                    ":3: column 'y': 'maybe' is a third value");
    assert_rejected(fit_cells(f, "keep,keep", OUTPUT("binary", "")), "only one class, 'keep'");
    assert_rejected(fit_cells(f, "0,0", OUTPUT("binary", "")), "only one class, '0'");
}

DATA_TEST(truth_has_many_spellings) {
    expect_input(f, "yes,No,TRUE,0,,-1,1.0", INPUT("binary", ""), LIST(1, 0, 1, 0, 0, 0, 1));
    expect_input(f, "y,,n", INPUT("binary", "missing_value_strategy: fill_with_true"), LIST(1, 1, 0));
    expect_input(f, "y,,n,y", INPUT("binary", "missing_value_strategy: fill_with_mode"), LIST(1, 1, 0));
    expect_input(f, "-1,0", INPUT("binary", ""), LIST(0, 1));
    expect_input(f, "1,0", INPUT("binary", "fallback_true_label: 'no'"), LIST(0, 1));
    expect_input(f, "x,,x", INPUT("binary", ""), LIST(1, 0, 1));
    expect_input(f, "no,no", INPUT("binary", ""), LIST(0, 0));
    assert_done(bind_other(f, write_text(f, "x\nY\n"), false));
    expect_values(f, f->features->inputs, LIST(1));
}

DATA_TEST(vectors_are_normalised) {
    const char *cells = "1 10,3 10,,5 10";
    expect_input(f, cells, INPUT("vector", ""), LIST(-1, 0, 0, 0, -1.5, -10, 1, 0));
    expect_input(f, cells, INPUT("vector", "normalization: range, fill_value: 1"),
                 LIST(0, 1, 2 / 9.0, 1, 0, 0));
    expect_input(f, cells, INPUT("vector", "normalization: null, missing_value_strategy: bfill"),
                 LIST(1, 10, 3, 10, 5, 10));
    expect_input(f, ",1 2,3 4,3 4",
                 INPUT("vector", "normalization: null, missing_value_strategy: fill_with_mode"), LIST(3, 4));
    assert_rejected(fit_cells(f, "1 2,1 2 3", INPUT("vector", "")),
                    ":3: column 'x': wrong length of vector: expected 2, found 3");
    assert_rejected(fit_cells(f, cells, INPUT("vector", "vector_size: 3")), "expected 3, found 2");

    assert_done(fit_cells(f, cells, OUTPUT("vector", "")));
    expect_values(f, f->features->outputs, LIST(-1, 0, 0, 0, 0, 0, 1, 0));
    double out[4];
    et_feature_restore(f->features->outputs, (float[]){0.5F, 1}, out);
    assert_true(out[0] == 4 && out[1] == 11);
    et_gather_targets(f->source, f->features->outputs, &first_rows[1], 2, out, 2);
    assert_true(out[0] == 3 && out[1] == 10 && out[2] == 0 && out[3] == 0);
}

DATA_TEST(no_target_is_invented) {
    et_text text = {0};
    et_text_puts(&text, "x,y,z\n");
    for (int i = 0; i < 100; i++)
        et_text_printf(&text, "%d,%s,%s\n", i % 7,
                       i % 5 == 0 ? ""
                       : i % 2    ? "2.5"
                                  : "4.5",
                       i == 0  ? ""
                       : i % 2 ? "a"
                               : "b");
    f->files.validation = true;
    assert_done(prepare(f, write_built(f, &text), OUTPUT("number", ""), "y"));
    assert_int_equal(f->splits[ET_TRAINING].count, 80);
    assert_heard("left out 20 of 100 training rows that have no target");

    assert_done(prepare(f, f->path.text, OUTPUT("number", ""), "z"));
    et_rows rows = f->splits[ET_TRAINING];
    assert_int_equal(rows.count, 99);
    assert_heard("20 of 100 training rows have no target 'y'");
    float present[99], values[99];
    assert_int_equal(et_gather_presence(f->source, &f->features->outputs[1], rows.items, 99, present, 1), 99);
    assert_int_equal(et_gather_presence(f->source, &f->features->outputs[0], rows.items, 99, present, 1), 80);
    et_gather_values(f->source, f->features->outputs, rows.items, 99, values, 1);
    for (int i = 0; i < 99; i++)
        assert_true(present[i] == (rows.items[i] % 5 != 0) && (values[i] != 0) == (present[i] != 0));
    assert_true(f->features->outputs[0].center.items[0] == 3.5);
}

DATA_TEST(other_files_bind_by_name_or_place) {
    f->files.validation = true;
    assert_done(prepare(f, write_text(f, "y,a,b\n0,1,u\n1,3,v\n0,5,v\n"), "", "y"));
    static const char *const files[] = {"key,B,extra,a\nk1,u,9,5\nk2,v,9,\n", "1,5,u\n0,,v\n", "5,u\n?,v\n"};
    for (size_t i = 0; i < ET_COUNT(files); i++) {
        assert_done(bind_other(f, write_text(f, files[i]), false));
        expect_values(f, &f->features->inputs[0], LIST(1, 0));
        expect_ids(f, &f->features->inputs[1], LIST(2, 1));
    }
    assert_rejected(bind_other(f, f->path.text, true), "has no column 'y'");
    assert_rejected(bind_other(f, write_text(f, "a,key\n1,k\n"), false), "has no column 'b'");
    assert_rejected(bind_other(f, write_text(f, "4,2,3,4\n"), false), "3 columns in order, or 2 without");
    assert_rejected(bind_other(f, write_text(f, "a,b\n1,u\n2,u\nx,u\n"), false),
                    ":4: column 'a': 'x' is not a number");
    assert_done(bind_other(f, write_text(f, "a,b\n"), false));
}

/* Held-out rows get other cells when `shift` is not 0. */
static json_t *fit_mixture(fixture *f, int shift) {
    et_text text = {0};
    et_text_puts(&text, "n,q,f,c,b,v,y,split\n");
    for (int i = 0; i < 90; i++) {
        int k = i + (i % 3 ? shift : 0);
        et_text_printf(&text, "%d.1,%d,%s,c%d,%d,%d 1,%d.7,%d\n", k, k * k, k % 4 ? k % 5 ? "3" : "8" : "",
                       k / 20, k % 2, k, k, i % 3);
    }
    f->bins = 4;
    assert_done(prepare(
        f, write_built(f, &text),
        "preprocessing: {split: {type: fixed}}\ninput_features:\n"
        "- {name: q, type: number, preprocessing: {normalization: quantile, outlier_strategy: drop_row}}\n"
        "- {name: f, type: number, preprocessing: {missing_value_strategy: ffill}}\n",
        "y"));
    json_t *json;
    assert_done(et_features_to_json(f->features, &json, &f->err));
    return json;
}

DATA_TEST(held_out_rows_teach_nothing) {
    json_t *first = fit_mixture(f, 0), *second = fit_mixture(f, 1001);
    assert_true(json_equal(first, second));
    json_decref(first);
    json_decref(second);
}

DATA_TEST(features_survive_json) {
    json_t *json = fit_mixture(f, 0), *again;
    char *text = json_dumps(json, 0);
    json_t *parsed = json_loads(text, 0, NULL);
    et_features *loaded;
    et_source *source;
    assert_done(et_features_from_json(&loaded, parsed, &f->err));
    assert_done(et_features_to_json(loaded, &again, &f->err));
    assert_true(json_equal(json, again));
    assert_done(et_source_new(&source, loaded, f->table, true, NULL, &f->err));
    for (int i = 0; i <= loaded->input_count; i++) {
        float before[24] = {0}, after[24] = {0};
        et_gather_values(f->source, &f->features->inputs[i], first_rows, 12, before, 2);
        et_gather_values(source, &loaded->inputs[i], first_rows, 12, after, 2);
        assert_memory_equal(before, after, sizeof before);
        assert_int_equal(loaded->inputs[i].bins, f->features->inputs[i].bins);
    }
    et_source_free(source);
    et_features_free(loaded);
    free(text);
    json_decref(parsed);
    json_decref(again);
    json_decref(json);
}

DATA_TEST(damaged_json_is_refused) {
    json_t *json = fit_mixture(f, 0), *item, *value, *wrong = json_pack("[n, i, s, [ii]]", -5, "?", 0, 0);
    et_features *loaded;
    size_t index;
    const char *key;
    json_array_foreach(et_get(json, "inputs"), index, item) {
        json_object_foreach(item, key, value) {
            json_incref(value);
            for (size_t i = 0; i < json_array_size(wrong); i++) {
                if (!strcmp(key, "name") && i == 2) continue;
                json_object_set(item, key, json_array_get(wrong, i));
                et_status status = et_features_from_json(&loaded, json, &f->err);
                et_features_free(loaded);
                bool is_valid =
                    i == 3 && (!strcmp(key, "fill") || !strcmp(key, "center")) && json_array_size(value) == 2;
                assert_int_equal(status, is_valid ? ET_OK : ET_INVALID);
            }
            json_object_set_new(item, key, value);
        }
    }
    json_object_set_new(json, "version", json_integer(2));
    assert_rejected(et_features_from_json(&loaded, json, &f->err), "newer Etude");
    json_decref(wrong);
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(numbers_are_normalised),
        data_test(predictions_are_mapped_back),
        data_test(missing_numbers_follow_the_strategy),
        data_test(outliers_follow_their_strategy),
        data_test(bins_are_quantiles),
        data_test(large_tables_gather_the_same_numbers),
        data_test(categories_are_numbered_by_frequency),
        data_test(an_unseen_class_is_always_wrong),
        data_test(two_words_are_two_classes),
        data_test(truth_has_many_spellings),
        data_test(vectors_are_normalised),
        data_test(no_target_is_invented),
        data_test(other_files_bind_by_name_or_place),
        data_test(held_out_rows_teach_nothing),
        data_test(features_survive_json),
        data_test(damaged_json_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
