/* Public data sets, as they were published. */
#include "data/fixture.h"

#include <stdio.h>

DATA_TEST(csv_spectrum_parses_to_its_json) {
    static const char *const cases[] = {"comma_in_quotes",
                                        "empty",
                                        "empty_crlf",
                                        "escaped_quotes",
                                        "json",
                                        "newlines",
                                        "newlines_crlf",
                                        "quotes_and_newlines",
                                        "simple",
                                        "simple_crlf",
                                        "utf8"};
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        char name[80];
        snprintf(name, sizeof name, "csv_spectrum/csvs/%s.csv", cases[i]);
        assert_done(open_table(f, real_data(f, name), ""));
        snprintf(name, sizeof name, "csv_spectrum/json/%s.json", cases[i]);
        json_t *rows = json_load_file(real_data(f, name), 0, NULL);
        assert_int_equal(f->table->rows, json_array_size(rows));
        for (uint32_t row = 0; row < f->table->rows; row++) {
            const json_t *cells = json_array_get(rows, row);
            assert_int_equal(f->table->column_count, json_object_size(cells));
            for (uint32_t j = 0; j < f->table->column_count; j++) {
                et_cell_buffer buffer;
                const et_column *column = &f->table->columns[j];
                assert_true(et_text_is(cells, column->name, et_cell_text(column, row, &buffer)));
            }
        }
        json_decref(rows);
    }
}

DATA_TEST(tables_need_only_a_target) {
    static const struct {
        const char *file, *target;
        uint32_t rows;
        int inputs;
        const char *features;
    } sets[] = {
        {"adult/adult.data", "column_15", 32561, 14,
         "column_13:number column_14:category > column_15:binary"},
        {"adult/adult.test", "column_15", 16281, 14, "column_1:number column_2:category column_3:number"},
        {"california_housing/housing.csv", "median_house_value", 20640, 9,
         "ocean_proximity:category > median_house_value:number"},
        {"titanic/train.csv", "Survived", 891, 7,
         "Pclass:number Sex:category Age:number SibSp:number Parch:number Fare:number Embarked:category"},
        {"wine_quality/winequality-red.csv", "quality", 1599, 11, "alcohol:number > quality:number"},
        {"wine_quality/winequality-white.csv", "quality", 4898, 11, "alcohol:number > quality:number"},
        {"telco_churn/Telco-Customer-Churn.csv", "Churn", 7043, 19, "TotalCharges:number > Churn:binary"},
        {"bike_sharing/hour.csv", "cnt", 17379, 15, "dteday:date season:number yr:binary"},
        {"penguins/penguins.csv", "species", 344, 7, "sex:category year:number > species:category"},
        {"penguins/penguins_raw.csv", "Species", 344, 13,
         "Clutch Completion:binary Date Egg:date Culmen Length (mm):number"},
        {"tecator/tecator.csv", "fat", 240, 124, "> fat:number"},
        {"etth1/ETTh1.csv", "OT", 17420, 7, "LULL:number > OT:number"},
    };
    f->bins = 128;
    for (size_t i = 0; i < ET_COUNT(sets); i++) {
        assert_done(prepare(f, real_data(f, sets[i].file), "", sets[i].target));
        assert_int_equal(f->table->rows, sets[i].rows);
        assert_int_equal(f->features->input_count, sets[i].inputs);
        assert_contains(show_features(f), sets[i].features);
    }
}

DATA_TEST(text_sets_are_read) {
    assert_done(prepare(f, real_data(f, "sst2/train.tsv"), "", "label"));
    assert_int_equal(f->table->rows, 67349);
    assert_string_equal(show_features(f), "text:text > label:binary");
    assert_done(prepare(f, real_data(f, "banking77/train.csv"), "", "category"));
    assert_int_equal(f->table->rows, 10003);
    assert_string_equal(show_features(f), "text:text > category:category");
    assert_done(prepare(f, real_data(f, "scitldr/dev.jsonl"), "", "target"));
    assert_int_equal(f->table->rows, 619);
    assert_string_equal(show_features(f), "source:text > target:text");
    assert_heard("left out as notes on each sentence of a text: source_labels, rouge_scores");
}

DATA_TEST(test_files_bind_to_their_training_files) {
    assert_done(prepare(f, real_data(f, "adult/adult.data"), "", "column_15"));
    assert_done(bind_other(f, real_data(f, "adult/adult.test"), true));
    int positives = 0;
    for (uint32_t row = 0; row < f->other_table->rows; row++) {
        int32_t id;
        et_gather_ids(f->source, f->features->outputs, &row, 1, &id, 1);
        positives += id;
    }
    assert_int_equal(positives, 3846); /* grep -c '>50K' */
    assert_done(prepare(f, real_data(f, "titanic/train.csv"), "", "Survived"));
    assert_done(bind_other(f, real_data(f, "titanic/test.csv"), false));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(csv_spectrum_parses_to_its_json),
        data_test(tables_need_only_a_target),
        data_test(text_sets_are_read),
        data_test(test_files_bind_to_their_training_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
