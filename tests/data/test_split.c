#include "data/fixture.h"

#define SPLIT(keys) "preprocessing: {split: {" keys "}}"

/* Every tenth row is rare, groups have four rows, and time runs backwards. */
static const char *write_rows(fixture *f, int count) {
    et_text text = {0};
    et_text_puts(&text, "class,group,when,split\n");
    for (int i = 0; i < count; i++)
        et_text_printf(&text, "%s,g%d,%d-01-01,%d\n", i % 10 ? "usual" : "rare", i / 4, 5000 - i, i % 3);
    return write_built(f, &text);
}

/* Returns the split of each row, or -1, having checked that the lists are sorted and disjoint. */
static const int *assignment(fixture *f) {
    int *splits = et_pool_alloc(&f->pool, f->table->rows, sizeof *splits);
    if (!splits) fail_now("out of memory");
    memset(splits, -1, f->table->rows * sizeof *splits);
    for (int split = 0; split < ET_SPLIT_COUNT; split++) {
        et_rows rows = f->splits[split];
        for (uint32_t i = 0; i < rows.count; i++) {
            assert_true(i == 0 || rows.items[i] > rows.items[i - 1]);
            assert_int_equal(splits[rows.items[i]], -1);
            splits[rows.items[i]] = split;
        }
    }
    return splits;
}

static const int *expect_sizes(fixture *f, int rows, const char *yaml, int training, int validation,
                               int test) {
    assert_done(split_table(f, write_rows(f, rows), yaml));
    assert_int_equal(f->splits[ET_TRAINING].count, training);
    assert_int_equal(f->splits[ET_VALIDATION].count, validation);
    assert_int_equal(f->splits[ET_TEST].count, test);
    return assignment(f);
}

DATA_TEST(random_sizes_are_ludwigs) {
    expect_sizes(f, 100, "", 70, 10, 20);
    expect_sizes(f, 891, "", 624, 89, 178);
    expect_sizes(f, 101, SPLIT("probabilities: [0.75, 0.25, 0]"), 76, 25, 0);
    expect_sizes(f, 12, "", 6, 3, 3);
    expect_sizes(f, 2, "", 2, 0, 0);
    expect_sizes(f, 200, "preprocessing: {sample_ratio: 0.5}", 70, 10, 20);
    expect_sizes(f, 200, "preprocessing: {sample_size: 50}", 35, 5, 10);
    assert_rejected(split_table(f, f->path.text, SPLIT("probabilities: [0.5, 0.1, 0.1]")),
                    "split.probabilities: expected three shares");
    assert_rejected(split_table(f, f->path.text, "preprocessing: {sample_size: 5, sample_ratio: 0.5}"),
                    "not both");
}

DATA_TEST(the_seed_decides) {
    const int *first = expect_sizes(f, 1000, "", 700, 100, 200);
    assert_memory_equal(first, expect_sizes(f, 1000, "", 700, 100, 200), 1000 * sizeof *first);
    f->seed++;
    const int *second = expect_sizes(f, 1000, "", 700, 100, 200);
    int both_train = 0, early_tests = 0;
    for (int i = 0; i < 1000; i++) {
        both_train += first[i] == ET_TRAINING && second[i] == ET_TRAINING;
        early_tests += first[i] == ET_TEST && i < 500;
    }
    assert_near(both_train, 490, 30);
    assert_near(early_tests, 100, 25);
}

DATA_TEST(files_of_their_own_replace_splits) {
    f->files.test = true;
    expect_sizes(f, 100, "", 90, 10, 0);
    expect_sizes(f, 99, SPLIT("type: fixed"), 33, 33, 0);
    f->files.validation = true;
    expect_sizes(f, 100, "", 100, 0, 0);
}

DATA_TEST(stratify_keeps_class_shares) {
    const int *splits = expect_sizes(f, 200, SPLIT("type: stratify, column: class"), 140, 20, 40);
    int rare[ET_SPLIT_COUNT] = {0};
    for (int i = 0; i < 200; i += 10) rare[splits[i]]++;
    assert_memory_equal(rare, ((int[]){14, 2, 4}), sizeof rare);
    assert_rejected(split_table(f, f->path.text, SPLIT("type: stratify, column: clas")),
                    "did you mean 'class'?");
}

DATA_TEST(fixed_reads_the_column) {
    const int *splits = expect_sizes(f, 30, SPLIT("type: fixed"), 10, 10, 10);
    for (int i = 0; i < 30; i++) assert_int_equal(splits[i], i % 3);
    assert_done(
        split_table(f, write_text(f, "x,s\n1,Test\n2,train\n3,val\n"), SPLIT("type: fixed, column: s")));
    assert_memory_equal(assignment(f), ((int[]){2, 0, 1}), 3 * sizeof(int));
    assert_rejected(split_table(f, write_text(f, "x,split\n1,0\n2,3\n"), SPLIT("type: fixed")),
                    ":3: column 'split': '3' names no split");
    assert_rejected(split_table(f, write_text(f, "x,split\n1,2\n"), SPLIT("type: fixed")),
                    "left for training");
}

DATA_TEST(hash_keeps_groups_together_as_the_file_grows) {
    assert_done(split_table(f, write_rows(f, 400), SPLIT("type: hash, column: group")));
    const int *before = assignment(f);
    f->seed++;
    assert_done(split_table(f, write_rows(f, 4000), SPLIT("type: hash, column: group")));
    const int *after = assignment(f);
    assert_memory_equal(before, after, 400 * sizeof *before);
    for (int i = 0; i < 4000; i++) assert_int_equal(after[i], after[i - i % 4]);
    assert_near(f->splits[ET_TRAINING].count, 2800, 200);
    assert_near(f->splits[ET_TEST].count, 800, 160);
}

DATA_TEST(datetime_trains_on_the_past) {
    const int *splits = expect_sizes(f, 100, SPLIT("type: datetime, column: when"), 70, 10, 20);
    for (int i = 0; i < 100; i++)
        assert_int_equal(splits[i], i < 20 ? ET_TEST : i < 30 ? ET_VALIDATION : ET_TRAINING);
#define HALVES "split: {type: datetime, column: d, probabilities: [0.5, 0, 0.5]}"
    write_text(f, "d,x\n01/02/2024,1\n02/01/2024,2\n");
    assert_rejected(split_table(f, f->path.text, "preprocessing: {" HALVES "}"),
                    "preprocessing.reader.day_first");
    assert_done(split_table(f, f->path.text, "preprocessing: {reader: {day_first: true}, " HALVES "}"));
    assert_int_equal(f->splits[ET_TRAINING].items[0], 1);
    assert_done(
        split_table(f, write_text(f, "d,x\n01/02/2024,1\n13/01/2024,2\n"), "preprocessing: {" HALVES "}"));
    assert_int_equal(f->splits[ET_TRAINING].items[0], 1);
    assert_rejected(
        split_table(f, write_text(f, "d,x\n2024-01-01,1\nsoon,2\n"), "preprocessing: {" HALVES "}"),
        ":3: column 'd': 'soon' is not a date");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(random_sizes_are_ludwigs),
        data_test(the_seed_decides),
        data_test(files_of_their_own_replace_splits),
        data_test(stratify_keeps_class_shares),
        data_test(fixed_reads_the_column),
        data_test(hash_keeps_groups_together_as_the_file_grows),
        data_test(datetime_trains_on_the_past),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
