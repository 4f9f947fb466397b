#include "data/fixture.h"

static const char *write_columns(fixture *f) {
    et_text text = {0};
    et_text_puts(&text, "n,userId,code,same,note,day,weight,amount,zip,flag,sex,point,split,grade,digit,y\n");
    for (int i = 0; i < 60; i++)
        et_text_printf(&text,
                       "%d,%d,k%d,x,note number %d,2024-01-%02d,%d kg,%d,0%d,%s,%s,%d 0.5,%d,%d,%d,%s\n",
                       i + 1, i * 37, i, i, i % 28 + 1, i, i * i, 100 + i % 4, i % 2 ? "TRUE" : "no",
                       i % 3 ? "m" : "f", i, i % 3, 3 + i % 5, i % 10, i % 4 ? "keep" : "toss");
    return write_built(f, &text);
}

DATA_TEST(columns_get_a_type_or_a_reason) {
    assert_done(prepare(f, write_columns(f), "preprocessing: {split: {type: fixed}}", "Y"));
    assert_string_equal(show_features(f),
                        "day:date amount:number zip:category flag:binary sex:category point:vector "
                        "grade:number digit:number > y:binary");
    assert_heard("left out as row numbers: n\n");
    assert_heard("left out as identifiers: userId, code\n");
    assert_heard("left out as constant or empty: same\n");
    assert_heard("left out as names or short phrases: note\n");
    assert_heard("units, which must be removed first: weight\n");
    assert_heard("splits the rows: split\n");
}

DATA_TEST(whole_targets_are_classes_or_amounts) {
    assert_done(prepare(f, write_columns(f), "", "grade"));
    assert_heard("taken as a number; --set 'grade.type=category'");
    assert_done(prepare(f, f->path.text, "", "digit"));
    assert_contains(show_features(f), "> digit:category");
    assert_done(prepare(f, f->path.text, "", "amount"));
    assert_contains(show_features(f), "> amount:number");
}

DATA_TEST(the_config_comes_first) {
    const char *path = write_columns(f);
    assert_done(prepare(f, path,
                        "input_features: [{name: id, column: code, type: category}, {name: sex}, {name: "
                        "amount, active: false}]",
                        "y"));
    assert_contains(show_features(f), "id:category sex:category day:date zip:category");
    assert_done(prepare(f, path,
                        "{input_features: [{name: n, type: number}, {name: gone, active: false}], "
                        "output_features: [{name: y}]}",
                        NULL));
    assert_string_equal(show_features(f), "n:number > y:binary");
}

DATA_TEST(hopeless_requests_are_refused) {
    const char *path = write_columns(f);
    assert_rejected(prepare(f, path, "", "grades"), "did you mean 'grade'?");
    assert_rejected(prepare(f, path, "", "same"), "only one class");
    assert_rejected(prepare(f, path, "", "note"), "seems to hold names or short phrases");
    assert_rejected(prepare(f, path, "", NULL), "--target");
    assert_rejected(prepare(f, path, "input_features: [{name: y}]", "y"), "cannot be an input too");
    assert_rejected(prepare(f, path, "input_features: [{name: sexx}]", "y"), "config.yaml:1");
    assert_rejected(prepare(f, write_text(f, "a,y\nx,1\nx,2\n"), "", "y"), "no column is left");
    assert_rejected(prepare(f, write_text(f, "a,y\n"), "", "y"), "no rows");
}

DATA_TEST(a_counter_is_an_input_when_nothing_else_is) {
    assert_done(prepare(f, write_text(f, "x,y\n0,0\n1,1\n2,4\n3,9\n4,16\n5,25\n6,36\n7,49\n"), "", "y"));
    assert_string_equal(show_features(f), "x:number > y:number");
}

DATA_TEST(sentences_are_text_and_names_are_not) {
    et_text text = {0};
    et_text_puts(&text, "name,address,review,headline,stock,y\n");
    for (int i = 0; i < 40; i++)
        et_text_printf(&text,
                       "\"Doe%d, Mr. John van Henry\",%d Long Street East Town,it was good %d times,"
                       "Market Falls For The %dth Day In A Row Again,the item is in aisle %d,%d.5\n",
                       i, i, i, i, i % 3, i % 7);
    assert_done(prepare(f, write_built(f, &text), "", "y"));
    assert_string_equal(show_features(f), "review:text headline:text stock:category > y:number");
    assert_heard("left out as names or short phrases: name, address\n");
    assert_done(prepare(f, f->path.text, "", "headline"));
    assert_contains(show_features(f), "> headline:text");
}

DATA_TEST(phrases_are_text_when_nothing_else_is_left) {
    et_text text = {0};
    et_text_puts(&text, "title,y\n");
    for (int i = 0; i < 40; i++) et_text_printf(&text, "Red Shoe %d,%d\n", i, i % 2);
    assert_done(prepare(f, write_built(f, &text), "", "y"));
    assert_string_equal(show_features(f), "title:text > y:binary");
}

DATA_TEST(long_nested_lists_are_signals) {
    et_text text = {0};
    for (int row = 0; row < 4; row++) {
        et_text_printf(&text, "{\"y\": %d.5, \"grid\": [[1, %d], [3, 4]], \"wave\": [[0, 0]", row, row);
        for (int step = 1; step < 300; step++) et_text_printf(&text, ", [%d, %d]", step, row);
        et_text_puts(&text, "]}\n");
    }
    assert_done(prepare(f, write_bytes(f, "data.jsonl", text.data, text.length), "", "y"));
    et_text_free(&text);
    assert_string_equal(show_features(f), "grid:vector wave:timeseries > y:number");
    assert_int_equal(f->features->inputs[1].shortest, 300);
    assert_int_equal(f->features->inputs[1].channels, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(columns_get_a_type_or_a_reason),
        data_test(whole_targets_are_classes_or_amounts),
        data_test(the_config_comes_first),
        data_test(hopeless_requests_are_refused),
        data_test(a_counter_is_an_input_when_nothing_else_is),
        data_test(sentences_are_text_and_names_are_not),
        data_test(phrases_are_text_when_nothing_else_is_left),
        data_test(long_nested_lists_are_signals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
